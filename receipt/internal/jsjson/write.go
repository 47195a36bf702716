package jsjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/gowebpki/jcs"
)

// Order is a rule for the order of an object's members. Nothing else differs
// between the forms that this package writes.
type Order uint8

const (
	// Custody is agent-custody's canonical form: array indexes in numeric order,
	// then the other names by UTF-16 code units.
	Custody Order = iota
	// RFC8785 orders all names by UTF-16 code units.
	RFC8785
	// AsWritten is JSON.stringify: array indexes, then the other names as written.
	AsWritten
)

// Canon returns v in agent-custody's canonical form.
func (v Value) Canon() []byte { return v.Append(make([]byte, 0, v.sizeHint()), Custody) }

// Digest returns the hex SHA-256 of salt, which may be nil, and then v's canonical form.
func (v Value) Digest(salt []byte) string {
	sum := sha256.Sum256(v.Append(slices.Grow(slices.Clip(salt), v.sizeHint()), Custody))
	return hex.EncodeToString(sum[:])
}

// Equal reports that both values have the same canonical form, or are both undefined.
func (v Value) Equal(other Value) bool {
	if v.kind == str && other.kind == str {
		return v.text == other.text
	}
	return bytes.Equal(v.Canon(), other.Canon())
}

// String returns what JSON.stringify does, and "" for undefined.
func (v Value) String() string { return string(v.Append(nil, AsWritten)) }

func (v Value) sizeHint() int {
	size := len(v.text) + len(`""`)
	for i := range v.children {
		size += len(v.children[i].Name) + len(`"":,`) + v.children[i].Value.sizeHint()
	}
	return size
}

// Append writes v with no white space. Undefined writes nothing.
func (v Value) Append(out []byte, order Order) []byte {
	switch v.kind {
	case str:
		return appendString(out, v.text)
	case number:
		return v.appendNumber(out)
	case array:
		out = append(out, '[')
		for i := range v.children {
			if i > 0 {
				out = append(out, ',')
			}
			out = v.children[i].Value.Append(out, order)
		}
		return append(out, ']')
	case object:
		out = append(out, '{')
		for i, m := range v.ordered(order) {
			if i > 0 {
				out = append(out, ',')
			}
			out = m.Value.Append(append(appendString(out, m.Name), ':'), order)
		}
		return append(out, '}')
	}
	return append(out, v.text...)
}

func (v Value) ordered(order Order) []Member {
	if order == AsWritten {
		return v.Members()
	}
	if order == RFC8785 || slices.IsSortedFunc(v.children, byArrayIndex) {
		return v.children
	}
	members := slices.Clone(v.children)
	slices.SortStableFunc(members, byArrayIndex)
	return members
}

func (v Value) appendNumber(out []byte) []byte {
	const exactDigits = 15 // every whole number this short is a double
	if len(v.text) <= exactDigits && !strings.ContainsAny(v.text, "-.eE") {
		return append(out, v.text...)
	}
	text, err := jcs.NumberToJSON(v.float())
	if err != nil { // infinity
		text = "null"
	}
	return append(out, text...)
}

func appendString(out []byte, s string) []byte {
	out = append(out, '"')
	written := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= ' ' && c != '"' && c != '\\' && c != 0xED { // a lone surrogate starts with 0xED
			continue
		}
		r, size := decodeRune(s[i:])
		if c == 0xED && !utf16.IsSurrogate(r) {
			continue
		}
		out = append(out, s[written:i]...)
		if short := strings.IndexByte(escapedChars, c); short >= 0 {
			out = append(out, '\\', escapeLetters[short])
		} else {
			out = fmt.Appendf(out, `\u%04x`, r)
		}
		i += size - 1
		written = i + 1
	}
	return append(append(out, s[written:]...), '"')
}
