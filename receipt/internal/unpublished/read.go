// Package unpublished is what the formats with no published byte rules share:
// tolerant reading, and the leaf that binds a receipt's fields as they are held.
package unpublished

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// maxBytes bounds a file of these formats.
const maxBytes = 64 << 20

const sniffBytes = 4 << 10

// jsonStart matches the start of an object or a list of objects, also with one
// character spoilt, or after a comment or a code fence.
var jsonStart = regexp.MustCompile("^\\s*((```|//|/\\*).*\n)?" + `[\s\[{]*(\S[\s\[{]*)?"|^[\s\[{]*$|^\s*\{`)

// File is the text of a file that may hold receipts.
type File struct {
	// Text is empty if the file is not worth parsing.
	Text  string
	whole bool
}

// Open reads a file that starts as JSON does and contains one of marks.
func Open(source *format.Source, marks ...string) (File, error) {
	text, _, err := source.Text(sniffBytes)
	if err != nil || !jsonStart.MatchString(text) {
		return File{}, err
	}
	text, _, err = source.Text(format.MaxReceiptBytes)
	if err != nil || !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) }) {
		return File{}, err
	}
	text, whole, err := source.Text(maxBytes)
	return File{strings.TrimRight(text, " \t\r\n"), whole}, err // an editor ends a cut file with a newline
}

// Mentions reports that the text has a member of this name, wherever that is.
// It serves to recognise a file that is no longer JSON.
func (f File) Mentions(name string) bool {
	return strings.Contains(f.Text, `"`+name+`":`) || strings.Contains(f.Text, `"`+name+`" :`)
}

// Fault says why a recognised file cannot be used, given what parsing it found.
// It wraps [jsjson.ErrLimit] if the file is only too large. Text that two parsers
// could read differently is a fault, since one leaf would then stand for both readings.
func (f File) Fault(parseErr error, repeats bool) error {
	switch {
	case !f.whole:
		return fmt.Errorf("%w: it is larger than %d MiB", jsjson.ErrLimit, maxBytes>>20)
	case parseErr != nil:
		return parseErr
	case repeats:
		return errors.New("an object has two members of one name")
	case !utf8.ValidString(f.Text):
		return errors.New("it is not UTF-8")
	}
	return nil
}

// First returns the first of the named members that is neither absent nor null.
func First(object jsjson.Value, names ...string) jsjson.Value {
	for _, name := range names {
		if v := object.Get(name); v.Exists() && !v.IsNull() {
			return v
		}
	}
	return jsjson.Value{}
}

// ParseDigest reads 64 hex characters in any letter case, bare or after "sha256:" or "0x".
func ParseDigest(text string) (digest checkpoint.Hash, ok bool) {
	digest, err := checkpoint.ParseHash(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(text), "sha256:"), "0x"))
	return digest, err == nil
}

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05", time.DateOnly}

// Time reads ISO 8601, in UTC if it names no zone, or seconds or milliseconds
// since 1970. It gives the zero time for anything else.
func Time(v jsjson.Value) time.Time {
	if v.IsNumber() {
		return epochTime(v.Numeral())
	}
	text := strings.Replace(strings.ToUpper(v.Text()), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t
		}
	}
	return time.Time{}
}

func epochTime(numeral string) time.Time {
	const latestSecond = 1e11 // in the year 5138; as milliseconds, in 1973
	switch n := float(numeral); {
	case n <= 0 || n >= latestSecond*1000:
		return time.Time{}
	case n < latestSecond:
		return time.UnixMilli(int64(n * 1000)).UTC()
	default:
		return time.UnixMilli(int64(n)).UTC()
	}
}

// Show returns a value as one short line that is safe to print.
func Show(v jsjson.Value) string {
	const longest = 200
	text := v.Text()
	switch {
	case v.IsNumber():
		text = v.Numeral()
	case !v.IsString():
		text = v.String()
	}
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return printable.Line(text)
}
