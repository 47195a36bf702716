// Package sniff tells a damaged receipt from a file that is no receipt.
//
// The difference matters: a file that no format claims is logged as a plain file, and
// a damaged receipt must be an error instead. Text that is no longer JSON is taken for
// a receipt when it starts as one does, and enough of the format's marks are left in it.
// Damage in one place leaves most of them. A file that is cut short may have lost
// them, so there a format also judges what could be parsed.
package sniff

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Space is JSON's white space.
const Space = " \t\r\n"

// startBytes is read of every file, to see whether it can be JSON.
const startBytes = 4 << 10

// Parts of a pattern for [Start].
const (
	// Comment matches the start of a code fence or a comment.
	Comment = "```|//|/\\*"
	// Brackets matches what opens objects and lists.
	Brackets = `[\s\[{]*`
)

// Start returns the pattern for JSON whose start may be damaged: one character is
// wrong or gone, or a line that starts as heading does stands before it. opening
// matches what comes before the first name, and name what follows that name's quote.
func Start(heading, opening, name string) *regexp.Regexp {
	return regexp.MustCompile(`^\s*((` + heading + `).*\n)?` + opening + `\S?` + opening + `"` + name)
}

// Member returns the name, for [Start], that matches any of these members.
func Member(names ...string) string { return `(` + strings.Join(names, "|") + `)"\s*:` }

// File is the text of a file that may hold receipts.
type File struct {
	// Text is empty if the file is not worth parsing.
	Text string
	// Whole is false if the file is larger than its format allows.
	Whole bool
}

// Read returns up to limit bytes of a file whose start fits, and which has one of marks.
func Read(source *format.Source, fits func(start string) bool, marks []string, limit int) (File, error) {
	text, _, err := source.Text(startBytes)
	if err != nil || !fits(text) {
		return File{}, err
	}
	text, _, err = source.Text(format.MaxReceiptBytes)
	if err != nil || !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) }) {
		return File{}, err
	}
	text, whole, err := source.Text(limit)
	return File{Text: text, Whole: whole}, err
}

// JSON returns the text to parse. An editor ends a cut file with a newline, which
// inside a string would hide that it was cut.
func (f File) JSON() string { return strings.TrimRight(f.Text, Space) }

// Mentions reports that the text has a member of this name, wherever that is.
func (f File) Mentions(name string) bool {
	return strings.Contains(f.Text, `"`+name+`":`) || strings.Contains(f.Text, `"`+name+`" :`)
}

// Count returns how many of a format's marks are in a text.
func Count(text string, marks []string) (n int) {
	for _, mark := range marks {
		if strings.Contains(text, mark) {
			n++
		}
	}
	return n
}

// Cut reports that a text which gave parseErr has lost its end. A crash can leave
// zeros in its place.
func Cut(text string, parseErr error) bool {
	return errors.Is(parseErr, jsjson.ErrTruncated) || strings.HasSuffix(text, "\x00")
}
