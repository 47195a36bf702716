package agentreceipts

import (
	"bytes"
	"regexp"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// A writer that dies leaves a torn line, and its next receipt follows on the next
// line or on the same one. These functions find that receipt.

// receiptStart is how every known tool begins a receipt.
const receiptStart = `{"@context"`

var valueStart = regexp.MustCompile(`\n\x{feff}?[{\[]|` + regexp.QuoteMeta(receiptStart))

// awaitsValue reports JSON after which a value may come.
func awaitsValue(text []byte) bool {
	text = bytes.TrimRight(text, sniff.Space)
	return len(text) > 0 && strings.IndexByte(":,[", text[len(text)-1]) >= 0
}

// tornPart returns how many of n unread bytes, which do not close, belong to the value
// that they start. It gives back only the last receipt, so no byte is scanned more than twice.
func (s *scanner) tornPart(n int) int {
	text := s.unread[:n]
	if at := bytes.LastIndex(text, []byte("\n{\"")); at > 0 {
		return at
	}
	// At the very end this may be a credential inside a receipt that is still being written.
	if at := bytes.LastIndex(text, []byte(receiptStart)); at > 0 && n < len(s.unread) {
		return at
	}
	return n
}

// skipToNextValue passes over damage, and reports whether anything follows it.
func (s *scanner) skipToNextValue() bool {
	if c, _ := s.peek(); s.here.offset == s.here.lineStart && (c == '{' || c == '[') {
		return true
	}
	for {
		if at := valueStart.FindIndex(s.unread); at != nil {
			s.skip(at[0])
			return true
		}
		if s.skip(max(0, len(s.unread)-len(receiptStart))); !s.fill() {
			return false
		}
	}
}
