package jsjson

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

func (p *parser) string() string {
	p.pos++
	var unescaped []byte // stays nil, and nothing is copied, if there is no escape
	for {
		start, end := p.pos, p.pos
		for end < len(p.text) && p.text[end] >= ' ' && p.text[end] != '"' && p.text[end] != '\\' {
			end++
		}
		p.pos = end
		run := p.text[start:end]
		if p.err == nil && p.take('\\') {
			unescaped = appendRune(append(unescaped, run...), p.escape())
			continue
		}
		if !p.take('"') {
			p.expected("the end of the string")
		}
		if unescaped == nil {
			return run
		}
		return string(append(unescaped, run...))
	}
}

// Each letter, after a backslash, stands for the character below it.
const (
	escapeLetters = `"\bfnrt/`
	escapedChars  = "\"\\\b\f\n\r\t/"
)

// escape reads what follows a backslash.
func (p *parser) escape() rune {
	if i := strings.IndexByte(escapeLetters, p.peek()); i >= 0 {
		p.pos++
		return rune(escapedChars[i])
	}
	first, ok := codeUnit(p.text[p.pos-1:])
	if !ok {
		if len(p.text)-p.pos < len("u0000") && !strings.Contains(p.text[p.pos:], `"`) {
			p.pos = len(p.text)
		}
		p.expected(`an escape such as \n or \u00e9`)
		return utf8.RuneError
	}
	p.pos += len("u0000")
	second, _ := codeUnit(p.text[p.pos:])
	if pair := utf16.DecodeRune(first, second); pair != utf8.RuneError {
		p.pos += len(`\u0000`)
		return pair
	}
	return first
}

// codeUnit reads \uXXXX at the start of s.
func codeUnit(s string) (rune, bool) {
	if len(s) < len(`\u0000`) || !strings.HasPrefix(s, `\u`) {
		return 0, false
	}
	unit, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(unit), err == nil
}
