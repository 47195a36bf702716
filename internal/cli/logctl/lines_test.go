package logctl

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// jsonLines has a line for each word, and a blank one for a dash.
func jsonLines(words string) (content []byte) {
	for word := range strings.FieldsSeq(words) {
		if word != "-" {
			content = fmt.Appendf(content, `{"event":%q}`, word)
		}
		content = append(content, '\n')
	}
	return content
}

type linesScene struct {
	t   *testing.T
	log *logtest.Log
	dir string
}

func newLinesScene(t *testing.T) *linesScene {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	return &linesScene{t, logtest.Start(t, logtest.Options{}), t.TempDir()}
}

// want runs a command, with its flags, on a file with that content.
func (s *linesScene) want(command, name string, content []byte, code int, phrases ...string) {
	s.t.Helper()
	got, stdout, stderr := logctl(s.t, append(strings.Fields(command), write(s.t, s.dir, name, content), "--log-url", s.log.URL)...)
	if got != code || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(stdout+stderr, phrase) }) {
		s.t.Fatalf("%s %s: exit code %d, want %d and %q:\n%s%s", command, name, got, code, phrases, stdout, stderr)
	}
}

func (s *linesScene) wantSize(size uint64) {
	s.t.Helper()
	log := errtest.Must(client.New(client.Config{URL: s.log.URL}))
	if got := errtest.Must(log.Head(s.t.Context())).Tree.Size; got != size {
		s.t.Fatalf("the log has %d leaves, want %d", got, size)
	}
}

func TestOnlyNewLinesAreAdded(t *testing.T) {
	s := newLinesScene(t)
	s.want("submit", "a.jsonl", []byte(`{"event":`), exitUnchecked, "half written")
	s.want("submit", "a.jsonl", append(jsonLines("a - b"), `{"ev`...), exitOK, "(lines 1 to 3)", "line 4 is not logged")
	s.wantSize(4)
	s.want("submit", "a.jsonl", jsonLines("a - b b c"), exitOK, "logged ", "(lines 1 to 5, 2 new)")
	s.want("submit", "b.NDJSON", jsonLines("a b b c"), exitOK, "already ")
	s.wantSize(8)
	s.want("submit", "new.jsonl", nil, exitOK, "(leaf 8)")
	s.want("submit", "pretty.jsonl", []byte("{\n}\n"), exitOK, "logged whole, not by lines")
	for _, list := range []string{"list", "list --json", "list --csv"} {
		s.want(list, "a.jsonl", jsonLines("a b b c"), exitOK, "LOGGED", "no signature was checked")
	}
}

func TestLinesAreAsOldAsTheLastToBeLogged(t *testing.T) {
	s, clock := newLinesScene(t), clocktest.At(time.Date(2026, 1, 2, 3, 4, 0, 0, time.UTC))
	s.log = logtest.Start(t, logtest.Options{Now: clock.Now})
	s.want("submit", "a.jsonl", jsonLines("a"), exitOK)
	clock.Advance(time.Hour)
	s.want("submit", "a.jsonl", jsonLines("a b"), exitOK)
	s.want("verify --to 4", "a.jsonl", jsonLines("a b"), exitOK, "TIME: existed by 2026-01-02T04:04")
	s.want("verify --to 2", "a.jsonl", jsonLines("a"), exitOK, "TIME: existed by 2026-01-02T03:04")
}

func TestLinesUnderOneHeaderAreAllKept(t *testing.T) {
	s := newLinesScene(t)
	monday, tuesday := jsonLines("header a beat"), jsonLines("header - b beat c")
	write(t, s.dir, "monday.jsonl", monday)
	s.want("submit "+filepath.Join(s.dir, "monday.jsonl"), "tuesday.jsonl", tuesday, exitFailed, "line 3", "was changed", "a line of its own")
	s.wantSize(8)
	s.want("submit", "tuesday.jsonl", tuesday, exitFailed, "line 3")
	s.wantSize(8)
	s.want("verify", "monday.jsonl", monday, exitOK)
	s.want("verify", "tuesday.jsonl", tuesday, exitFailed, "line 3", "edited", "a line of its own")
	s.want("verify --slice", "tuesday.jsonl", tuesday, exitOK)

	tuesday = append([]byte("# Tuesday\n"), tuesday...)
	s.want("submit", "tuesday.jsonl", tuesday, exitOK, "lines 1 to 6")
	s.want("verify", "tuesday.jsonl", tuesday, exitOK, "RESULT: LOGGED")
}

func TestLinesBeyondOneRequest(t *testing.T) {
	s := newLinesScene(t)
	long := jsonLines("start" + strings.Repeat(" beat", wire.MaxAsked))
	s.want("submit", "a.jsonl", long, exitOK, "lines 1 to 10000")
	s.want("verify", "a.jsonl", long, exitOK)
	s.want("verify", "a.jsonl", bytes.TrimSuffix(long, jsonLines("beat")), exitFailed, "ends at line 9999")
}

func TestAnIssuersOwnLinesStayOneLeaf(t *testing.T) {
	s := newLinesScene(t)
	s.want("submit", "log.jsonl", errtest.Must(os.ReadFile("../../../examples/agent-custody/log.jsonl")), exitOK, "(leaf 0)")
	s.want("submit", "anchor.ndjson", []byte(`{"anchored_at":"2026-01-02T03:04:05Z","event_type":"checkpoint","payload":{}}`), exitOK, "(leaf 1)")
	s.want("submit", "log.jsonl", []byte(`{"hash":"00","event":"home-grown"}`), exitOK, "(line 1)")
}

func TestOtherProjectsLines(t *testing.T) {
	s := newLinesScene(t)
	for _, name := range []string{"pipelock-chain.jsonl", "acta-chain.jsonl"} {
		content := errtest.Must(os.ReadFile(vectors.Path(t, "others/"+name)))
		lines := slices.Collect(bytes.Lines(content))
		s.want("submit", name, content, exitOK, "lines 1 to")
		s.want("verify", name, content, exitOK, "RESULT: LOGGED (no signature was checked)")
		for i, line := range lines {
			s.want("verify", name, bytes.Join(slices.Delete(slices.Clone(lines), i, i+1), nil), exitFailed, "line ")
			s.want("verify --slice", name, line, exitOK)
		}
	}
}
