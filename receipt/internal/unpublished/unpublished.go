// Package unpublished is what the formats with no published byte rules share:
// tolerant reading, and the leaf that binds a receipt's fields as they are held.
package unpublished

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// maxBytes bounds a file of these formats.
const maxBytes = 64 << 20

var (
	anyMemberStart = sniff.Start(sniff.Comment, sniff.Brackets, "")
	bareStart      = regexp.MustCompile(`^` + sniff.Brackets + `$|^\s*\{`)
)

// Read returns a file that starts as an object or a list of them does, and has one of marks.
func Read(source *format.Source, marks ...string) (sniff.File, error) {
	startsAsJSON := func(start string) bool { return bareStart.MatchString(start) || anyMemberStart.MatchString(start) }
	return sniff.Read(source, startsAsJSON, marks, maxBytes)
}

// Fault says why a recognised file cannot be used, given what parsing it found.
// It wraps [jsjson.ErrLimit] if the file is only too large. Text that two parsers
// could read differently is a fault, since one leaf would then stand for both readings.
func Fault(file sniff.File, parseErr error, repeats bool) error {
	switch {
	case !file.Whole:
		return fmt.Errorf("%w: it is larger than %d MiB", jsjson.ErrLimit, maxBytes>>20)
	case parseErr != nil:
		return parseErr
	case repeats:
		return errors.New("an object has two members of one name")
	case !utf8.ValidString(file.Text):
		return errors.New("it is not UTF-8")
	}
	return nil
}

// First returns the first of the named members that is neither absent nor null.
func First(object jsjson.Value, names ...string) jsjson.Value {
	for _, name := range names {
		if v := object.Get(name); v.IsSet() {
			return v
		}
	}
	return jsjson.Value{}
}

// ID returns an id that is text or a number, and "" for anything else.
func ID(v jsjson.Value) string { return jsjson.WellFormed(v.Text()) + v.Numeral() }

// SharedID is the failure of a file in which two different receipts have this id.
func SharedID(id string) error {
	return fmt.Errorf("two different receipts in this file have the id %s: one was altered or issued again, or the file mixes two issuers' receipts",
		format.Excerpt(id))
}

// ParseDigest reads 64 hex characters in any letter case, bare or after "sha256:" or "0x".
func ParseDigest(text string) (digest checkpoint.Hash, ok bool) {
	digest, err := checkpoint.ParseHash(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(text), format.DigestPrefix), "0x"))
	return digest, err == nil
}

// Show returns a value as one short line that is safe to print.
func Show(v jsjson.Value) string {
	if v.IsString() || v.IsNumber() {
		return format.Excerpt(v.Text() + v.Numeral())
	}
	return format.Excerpt(v.String())
}

// Python returns an object, less the named members, as Python's
// json.dumps(v, sort_keys=True, separators=(",", ":")) writes it.
func Python(object jsjson.Value, without ...string) []byte {
	return write(object, PythonNumber, without)
}

// Verbatim is [Python], but with each number as it was written.
func Verbatim(object jsjson.Value) []byte {
	return write(object, jsjson.Value.Numeral, nil)
}

// HeldLeaf binds every member of a receipt but the named ones. Logs hold these
// leaves for ever, so any change to the rule needs a new version in the text.
func HeldLeaf(formatName string, receipt jsjson.Value, without ...string) format.Leaf {
	digest := sha256.Sum256(write(receipt, jsjson.Value.Exact, without))
	return format.Leaf{Role: format.Held, Hash: checkpoint.LeafHash(fmt.Appendf(nil, "receiptlog-held/1 %s sha256:%x", formatName, digest))}
}

// write gives {} for anything but an object.
func write(object jsjson.Value, number func(jsjson.Value) string, without []string) []byte {
	if !object.IsObject() {
		return []byte("{}")
	}
	return object.Without(without...).Append(nil, jsjson.SortedASCII(number))
}

// PythonNumber spells a number as [Python] does.
func PythonNumber(number jsjson.Value) string {
	numeral := number.Numeral()
	if numeral == "-0" {
		return "0"
	}
	if !strings.ContainsAny(numeral, ".eE") {
		return numeral
	}
	f := number.Float()
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size >= 1e16 || size < 1e-4 && size != 0:
		return strconv.FormatFloat(f, 'e', -1, 64)
	case f == math.Trunc(f):
		return strconv.FormatFloat(f, 'f', -1, 64) + ".0"
	}
	return strconv.FormatFloat(f, 'f', -1, 64)
}
