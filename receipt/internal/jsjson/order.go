package jsjson

import (
	"cmp"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

func byPosition(a, b Member) int { return cmp.Compare(a.Value.position, b.Value.position) }

func byArrayIndex(a, b Member) int { return cmp.Compare(arrayIndex(a.Name), arrayIndex(b.Name)) }

// notAnIndex is one more than JavaScript's largest array index.
const notAnIndex = math.MaxUint32

func arrayIndex(name string) uint64 {
	if name == "" || !isDigit(name[0]) || name[0] == '0' && len(name) > 1 {
		return notAnIndex
	}
	index, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		return notAnIndex
	}
	return index
}

// compareUTF16 orders strings by their UTF-16 code units.
func compareUTF16(a, b string) int {
	i := 0
	for i < len(a) && i < len(b) && a[i] == b[i] {
		i++
	}
	if i == len(a) || i == len(b) {
		return cmp.Compare(len(a), len(b))
	}
	// The orders differ only when a character above U+FFFF, which starts with a
	// byte from 0xF0, meets one that is not.
	const astral = 0xF0
	switch {
	case a[i] >= astral && b[i] < astral:
		return compareAstral(a[i:], b[i:])
	case b[i] >= astral && a[i] < astral:
		return -compareAstral(b[i:], a[i:])
	}
	return cmp.Compare(a[i], b[i])
}

// compareAstral compares text that starts with a surrogate pair with text that does not.
func compareAstral(pair, other string) int {
	r, _ := utf8.DecodeRuneInString(pair)
	high, low := utf16.EncodeRune(r)
	first, size := decodeRune(other)
	second, _ := decodeRune(other[size:])
	if second > 0xFFFF {
		second, _ = utf16.EncodeRune(second)
	}
	if size == len(other) {
		second = -1
	}
	return cmp.Or(cmp.Compare(high, first), cmp.Compare(low, second))
}

// decodeRune is utf8.DecodeRuneInString that also reads a lone surrogate.
func decodeRune(s string) (r rune, size int) {
	if len(s) >= 3 && s[0] == 0xED && s[1] >= 0xA0 {
		return 0xD000 | rune(s[1]&0x3F)<<6 | rune(s[2]&0x3F), 3
	}
	return utf8.DecodeRuneInString(s)
}

// appendRune is utf8.AppendRune that also writes a lone surrogate.
func appendRune(out []byte, r rune) []byte {
	if utf16.IsSurrogate(r) {
		return append(out, 0xED, 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
	}
	return utf8.AppendRune(out, r)
}

// WellFormed replaces each lone surrogate with U+FFFD, as JavaScript does when
// it encodes a string as UTF-8.
func WellFormed(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	out := make([]byte, 0, len(s))
	for s != "" {
		r, size := decodeRune(s)
		out, s = utf8.AppendRune(out, r), s[size:]
	}
	return string(out)
}
