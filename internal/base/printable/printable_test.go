package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`C:\reçus\"収据" 1.json`: `C:\reçus\"収据" 1.json`,
		"a\r\nVERIFIED":        `a\r\nVERIFIED`,
		"\x1b[2J\u009b":        `\x1b[2J\u009b`,
		"a\u202eb\u200b\u2028": `a\u202eb\u200b\u2028`,
		"\xff\ufffd":           `\xff` + "\ufffd",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestShort(t *testing.T) {
	for hex, want := range map[string]string{"": "", "abc": "abc", "0123456789abcdef": "0123456789ab"} {
		if got := Short(hex); got != want {
			t.Errorf("Short(%q) = %q, want %q", hex, got, want)
		}
	}
}

func TestShellWord(t *testing.T) {
	for text, want := range map[string]string{
		"https://log.example.com:8787/t/acme": "https://log.example.com:8787/t/acme",
		"http://[::1]/$(id) a":                `'http://[::1]/$(id) a'`,
		"it's\n":                              `'it'\''s\n'`,
		"":                                    `''`,
	} {
		if got := ShellWord(text); got != want {
			t.Errorf("ShellWord(%q) = %s, want %s", text, got, want)
		}
	}
}

func FuzzLine(f *testing.F) {
	f.Add("a\x1b[0m\u202e\xc3")
	f.Fuzz(func(t *testing.T, text string) {
		line := Line(text)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("Line(%q) = %q is not printable", text, line)
		}
		if again := Line(line); again != line {
			t.Errorf("printable text %q was changed to %q", line, again)
		}
	})
}
