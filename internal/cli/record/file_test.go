//go:build unix

package record

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func TestTheChainGoesOnInAFileAsUsersSaveIt(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"BOM":         func(text string) string { return "\ufeff" + text },
		"CRLF":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"blank lines": func(text string) string { return strings.ReplaceAll(text, "\n", "\n \n") },
		"no line end": strings.TrimSpace,
		"torn":        func(text string) string { return text + text[:300] },
		"torn early":  func(text string) string { return text + text[:3] },
		"zeros":       func(text string) string { return text + text[:300] + strings.Repeat("\x00", 700) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.config.LogOptional = true
			s.down() // so that the backlog is read from the saved file
			s.before("a")
			s.before("b")
			s.write(save(s.text()))
			s.up()
			s.before("c")
			if s.wantReceipts("a pending", "b pending", "c pending"); s.receipts()[0].Chain != s.receipts()[2].Chain {
				t.Error("a new chain began")
			}
			s.wantVerified()
		})
	}
}

func TestNoSequenceIsSignedTwice(t *testing.T) {
	for _, optional := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			s := newScene(t)
			s.config.LogOptional = optional
			c := s.start()
			c.passes(call("1", "a", "{}"))
			short := s.text()
			s.before("b")
			whole := s.text()
			s.write(short)
			s.hook(hookInput("PreToolUse", "c", ""), hookBlock, "the log has more of its chain")
			c.refused(call("2", "c", "{}"), "2", "the log has more of its chain")
			if s.text() != short {
				t.Fatal("the cut file was written to")
			}
			s.write(whole)
			c.passes(call("2", "c", "{}"))
			whole = s.text()
			s.down()
			s.write(short)
			c.refused(call("3", "d", "{}"), "3", "no longer has it")
			s.write(whole)
			s.up()
			c.end()
			s.wantVerified()
		})
	}
}

func TestASecondHistoryStopsCallsUntilTheFileIsMoved(t *testing.T) {
	s := newScene(t)
	s.before("a")
	short := s.text()
	s.before("b")
	whole := s.text()
	s.write(short)
	s.config.LogOptional = true
	s.down()
	s.before("unknowing")
	s.before("unknowing")
	s.up()
	s.hook(hookInput("PreToolUse", "c", ""), hookBlock, "another receipt at sequence 2")
	s.write(whole)
	s.check(os.Rename(s.config.Path, s.config.Path+".1"))
	s.before("anew")
	s.wantVerified(s.config.Path + ".1")
}

func TestAFileMayBeMovedAwayDuringASession(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes(call("1", "t", "{}"))
	s.check(os.Rename(s.config.Path, s.config.Path+".1"))
	c.passes(result("1", "{}"))
	c.end()
	s.wantReceipts("t success")
	s.wantVerified(s.config.Path + ".1")
}

func TestTheBacklogOfAMovedFileIsLogged(t *testing.T) {
	s := newScene(t)
	s.config.LogOptional = true
	s.down()
	c := s.start()
	for _, name := range []string{"1", "2"} {
		c.passes(call(name, "t", "{}"))
		s.before("hooked")
		c.passes(call(name+"0", "t", "{}"))
		s.check(os.Rename(s.config.Path, s.config.Path+name))
	}
	c.passes(result("1", "{}"))
	s.up()
	c.end()
	s.wantVerified(s.config.Path+"1", s.config.Path+"2")
}

func TestABacklogWithAHoleIsNotLogged(t *testing.T) {
	s := newScene(t)
	s.config.LogOptional = true
	s.down()
	for _, tool := range []string{"a", "edited", "c"} {
		s.before(tool)
	}
	s.write(strings.ReplaceAll(s.text(), "edited", "b"))
	s.up()
	s.hook(hookInput("PreToolUse", "d", ""), hookBlock, "lacks sequence 2")
}

func TestAnotherFileIsLeftAsItIs(t *testing.T) {
	s := newScene(t)
	s.before("a")
	ours := s.text()
	for _, text := range []string{"notes", "{\"a\":1}\n", `{"a":`, strings.Repeat("x", 2*maxLine), strings.Replace(ours, "pending", "success", 1), ours + ours[:300] + "\n",
		strings.ReplaceAll(ours+ours, "\n", "\r"), strings.TrimSpace(ours) + "x", "notes\n" + ours[:300]} {
		s.write(text)
		if s.hook(hookInput("PreToolUse", "b", ""), hookBlock, "not a receipt that was recorded with this key"); s.text() != text {
			t.Errorf("%.50q was changed", text)
		}
	}
	s.write(ours)
	s.config.Key = checkpoint.GenerateKey()
	s.hook(hookInput("PreToolUse", "b", ""), hookBlock, "with this key")
	s.config.Path = os.DevNull
	s.hook(hookInput("PreToolUse", "b", ""), hookBlock, "not a regular file")
}

func TestALockedFileGetsARefusalInTime(t *testing.T) {
	s := newScene(t)
	s.before("a")
	defer errtest.Must(lockedfile.Edit(s.config.Path)).Close()
	s.config.Timeout = 50 * time.Millisecond
	s.hook(hookInput("PreToolUse", "b", ""), hookBlock, "locked")
}

func FuzzBackwardReadsTheLinesOfAFile(f *testing.F) {
	f.Add([]byte("a\n\n \r\nbc"), 1)
	f.Add([]byte("\ufeff\nline\n"), 20_000)
	f.Fuzz(func(t *testing.T, part []byte, repeats int) {
		text := bytes.Repeat(part, min(max(repeats, 0), maxLine/(len(part)+1)))
		want := slices.DeleteFunc(slices.Collect(bytes.Lines(text)), func(line []byte) bool { return len(bytes.TrimSpace(withoutBOM(line))) == 0 })
		lines := backward{file: bytes.NewReader(text), end: int64(len(text))}
		for _, line := range slices.Backward(want) {
			if got, err := lines.previous(); err != nil || !bytes.Equal(got, line) || !bytes.HasPrefix(text[lines.end:], line) {
				t.Fatalf("got %q (%v), want %q", got, err, line)
			}
		}
		if _, err := lines.previous(); !errors.Is(err, io.EOF) {
			t.Fatalf("the start gives %v", err)
		}
	})
}
