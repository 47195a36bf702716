package jsonl

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

func scan(name, content string, piece int) *format.Lines {
	s := newScanner(name)
	for part := range slices.Chunk([]byte(content), piece) {
		errtest.Must(s.Write(part))
		s.lines() // looking changes nothing
	}
	return s.lines()
}

func hashes(lines *format.Lines) (all []checkpoint.Hash) {
	for position := uint64(1); lines != nil && position <= lines.Count; position++ {
		all = append(all, lines.Hash(position))
	}
	return all
}

func inUTF16(order unicode.Endianness, text string) string {
	return errtest.Must(unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text))
}

func TestTheSpecifiedHashes(t *testing.T) {
	lines := scan("a.jsonl", `{"n":1}`, 100)
	if got := fmt.Sprint(lines.Hash(1), lines.Slot(2)); got != "e0304db889b9cfd7ce0bba49bc51ab1d4065fa21a578fe05b27a654d464bf052 c31c67fd9b0f2cd451ecce20ebc826d929780a09aa326d0cb095dd9ada06fbaf" {
		t.Error(got)
	}
}

func TestLineEndsDoNotMatter(t *testing.T) {
	const text = "{\"a\":\"\u010a😀\u0a00\uFFFD\"}\nnot JSON\n[2]\n"
	want, crlf := hashes(scan("a.jsonl", text, 100)), strings.ReplaceAll(text, "\n", "\r\n")
	for _, form := range []string{
		crlf, strings.ReplaceAll(text, "\n", "\r"), text[:len(text)-1], crlf[:len(crlf)-1], "\uFEFF" + text, "\n \t\r\n" + strings.ReplaceAll(text, "\n", "\r\r\n\n") + " ",
		inUTF16(unicode.LittleEndian, crlf), inUTF16(unicode.BigEndian, text),
	} {
		if lines := scan("a.jsonl", form, 1); lines.Finished != 3 || !slices.Equal(hashes(lines), want) {
			t.Errorf("%q gives %d finished lines, %.3v", form, lines.Finished, hashes(lines))
		}
	}
}

func TestDifferentLinesShareNoLeaf(t *testing.T) {
	seen := map[checkpoint.Hash]string{}
	for _, line := range []string{
		"\uFFFD", "\xFF", "\x80", "\uFEFF\x81", "\xFF\xFE\x00\xD8", "\xFF\xFE\x01\xD8", "\xFF\xFE\x00\xDC", "\xFF\xFE1", "1", "1 ", " 1", "\uFEFF\uFEFF1",
	} {
		leaf := scan("a.jsonl", line, 100).Hash(1)
		if other, taken := seen[leaf]; taken {
			t.Errorf("%q and %q share a leaf", line, other)
		}
		seen[leaf] = line
	}
}

func TestWhatIsLoggedByLines(t *testing.T) {
	for content, want := range map[string]int{ // finished lines, or -1 for a file that is logged whole
		"": 0, "\n": 0, `{"a":`: 0, "{}": 1, "{}\n12": 1, "{}\n12\n": 2, "{}\n{\"a\"": 1, "{}\n\x00\x00": 1, "\"a\"\n": 1, "{\"a\":NaN}\n": 1,
		"# heading\n{}\n": 2, "{\"torn\n{}\n": 2, "{\"torn\":\n{}\n": 2, "# one\n# two\n{}\n": 3,
		"{\n}\n": -1, "[\n{}\n]\n": -1, "{\"a\": 1,\n\"b\": 2}\n": -1, "some\nwords\n": -1, "\x1f\x8b": -1,
	} {
		got := -1
		if lines := scan("a.JSONL", content, 3); lines != nil && lines.Preferred {
			got = int(lines.Finished)
		}
		if other := scan("a.txt", content, 3); got != want || other != nil && other.Preferred {
			t.Errorf("%q: %d, want %d; under another name %+v", content, got, want, other)
		}
	}
}

func TestLimits(t *testing.T) {
	long, full := newScanner("a.jsonl"), newScanner("a.jsonl")
	errtest.Must(long.Write(append([]byte("{}\n\n"), make([]byte, maxLineBytes+1)...)))
	if lines := long.lines(); lines.Count != 1 || !strings.Contains(fmt.Sprint(lines.Limit), "line 3 is longer") {
		t.Errorf("%+v", lines)
	}
	full.hashes, full.shape = make([]checkpoint.Hash, maxLines), records
	for _, more := range []string{"{}", "\n"} {
		errtest.Must(full.Write([]byte(more)))
		if lines := full.lines(); lines.Count != maxLines || lines.Limit == nil {
			t.Errorf("%+v", lines)
		}
	}
}

func TestOnlyTheRestOfAFileIsRead(t *testing.T) {
	var files Files
	path := filepath.Join(t.TempDir(), "a.jsonl")
	add := func(text string) {
		file := errtest.Must(os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
		defer file.Close()
		errtest.Must(file.WriteString(text))
	}
	want := func(afresh bool, contents ...string) {
		t.Helper()
		file, recognised := errtest.Must(os.Open(path)), false
		defer file.Close()
		items := errtest.Must(files.Read(path, file, errtest.Must(file.Stat()), func(content io.Reader) ([]format.Item, error) {
			recognised = true
			return format.ReadPlain(format.NewSource(path, content))
		}))
		if recognised != afresh || !slices.EqualFunc(items, contents, func(item format.Item, content string) bool {
			whole := errtest.Must(format.ReadPlain(format.NewSource(path, strings.NewReader(content))))
			return item.ID == whole[0].ID && slices.Equal(hashes(item.Lines), hashes(scan(path, content, 100)))
		}) {
			t.Fatalf("read afresh: %t, %+v", recognised, items)
		}
	}
	add("[1]\n[2")
	want(true, "[1]\n[2")
	add("]\n")
	want(false, "[1]\n[2]\n")
	want(false, "[1]\n[2]\n")

	add("[3]\n")
	if err := os.Rename(path, path+".1"); err != nil {
		t.Fatal(err)
	}
	add("[4")
	want(true, "[4")
	add("]\n")
	want(true, "[1]\n[2]\n[3]\n", "[4]\n")

	if err := os.Truncate(path, 0); err != nil {
		t.Fatal(err)
	}
	add("[5]\n[6]\n")
	want(true, "[5]\n[6]\n")
}

func FuzzLines(f *testing.F) {
	for _, seed := range []string{"{}\r\n\n{\"a\":1}", "\uFEFF# a\n{}\n{", "\xFF\xFE{\x00}\x00\n\x00\x00\xD8\n", "\xFE\xFF\x00\n", "{\n}", "\xEF\xBB"} {
		f.Add(seed, uint8(0))
	}
	f.Fuzz(func(t *testing.T, content string, piece uint8) {
		whole := scan("a.jsonl", content, len(content)+1)
		got := hashes(whole)
		if !slices.Equal(hashes(scan("a.jsonl", content, int(piece)+1)), got) {
			t.Fatal("the pieces matter")
		}
		// A finished line stays as it is, unless it had no line end and more than that follows.
		if start := scan("a.jsonl", content[:int(piece)%(len(content)+1)], 100); start != nil && start.Finished > 1 && start.Hash(start.Finished-1) != got[start.Finished-2] {
			t.Fatal("a finished line changed")
		}
		if strings.HasPrefix(content, "\xFF\xFE") || strings.HasPrefix(content, "\xFE\xFF") {
			return
		}
		var want []checkpoint.Hash
		for i, line := range bytes.Split([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(content, "\uFEFF"))), []byte("\n")) {
			if len(bytes.Trim(line, " \t")) == 0 {
				continue
			}
			if want = append(want, leaf(line)); len(want) > len(got) || whole.Number(uint64(len(want))) != uint64(i+1) {
				t.Fatalf("line %d is lost or misnumbered", i+1)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%v, want %v", got, want)
		}
	})
}
