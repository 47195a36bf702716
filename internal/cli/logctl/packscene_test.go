package logctl

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
)

// packScene is a real log, with witnesses w0, w1 and so on, and an issuer of chains.
type packScene struct {
	t         *testing.T
	log       *logtest.Log
	witnesses []*witnesstest.Witness
	issuer    *chaintest.Key
	// issuerFlag and keyFlag name the issuer's and the log's key.
	issuerFlag, keyFlag string
	// clock is nil for the real one, by which witnesses have time to answer.
	clock clock.Clock
}

// newPackScene starts a log whose own quorum is any of its witnesses.
func newPackScene(t *testing.T, witnesses int) *packScene {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	s, options := &packScene{t: t, issuer: chaintest.NewKey()}, logtest.Options{Key: checkpoint.GenerateKey(), LogID: "acme"}
	vkey := options.Key.Public().VerifierKey(options.LogID)
	s.issuerFlag, s.keyFlag = "--issuer-key="+s.issuer.Write(t, t.TempDir(), "issuer.pub"), "--log-key="+vkey
	for range witnesses {
		s.witnesses = append(s.witnesses, witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{vkey}}))
	}
	if witnesses > 0 {
		var err error
		if options.Policy, err = checkpoint.ParsePolicy(s.policy("any", "")); err != nil {
			t.Fatal(err)
		}
	}
	s.log = logtest.Start(t, options)
	return s
}

// policy needs that many witnesses. If url is not empty, it stands for the log's and every witness's.
func (s *packScene) policy(needed, url string) []byte {
	text, names := fmt.Sprintln("log", strings.TrimPrefix(s.keyFlag, "--log-key="), url), ""
	for i, w := range s.witnesses {
		at := w.URL
		if url != "" {
			at = url
		}
		text, names = text+fmt.Sprintf("witness w%d %v %s\n", i, w.WitnessKey, at), names+fmt.Sprintf(" w%d", i)
	}
	return fmt.Appendf(nil, "%sgroup g %s%s\nquorum g\n", text, needed, names)
}

func (s *packScene) file(name string, content []byte) string {
	return chaintest.Write(s.t, s.t.TempDir(), name, content)
}

// run requires an exit code, and each of the phrases, which "|" separates, in the output.
func (s *packScene) run(code int, phrases string, args ...string) string {
	s.t.Helper()
	var output strings.Builder
	got := run(withClock(s.t.Context(), s.clock), args, &output, &output)
	for phrase := range strings.SplitSeq(phrases, "|") {
		if got != code || !strings.Contains(output.String(), phrase) {
			s.t.Fatalf("%q: want exit code %d and %q, got %d:\n%s", args, code, phrase, got, &output)
		}
	}
	return output.String()
}

// submit logs the chains, and returns a file that holds them.
func (s *packScene) submit(chains ...*chaintest.Chain) string {
	s.t.Helper()
	var lines []byte
	for _, chain := range chains {
		path := s.file("c.jsonl", chaintest.JSONL(chain.Receipts...))
		s.run(0, "", "submit", path, s.issuerFlag, "--log-url", s.log.URL)
		lines = append(lines, chaintest.JSONL(chain.Receipts...)...)
	}
	return s.file("chains.jsonl", lines)
}

// pack returns the path of the pack.
func (s *packScene) pack(code int, phrases string, args ...string) string {
	s.t.Helper()
	out := filepath.Join(s.t.TempDir(), "audit.pack")
	s.run(code, phrases, append([]string{"pack", s.issuerFlag, "--log-url", s.log.URL, "--out", out}, args...)...)
	return out
}

// verify gives the issuer's and the log's key.
func (s *packScene) verify(code int, phrases string, args ...string) string {
	s.t.Helper()
	args = append([]string{s.issuerFlag, s.keyFlag}, args...)
	defer s.askLibrary(args)
	return s.run(code, phrases, append([]string{"verify"}, args...)...)
}

// askLibrary holds it to logctl's verdict on a machine that, like the library, remembers nothing.
func (s *packScene) askLibrary(args []string) {
	s.t.Helper()
	defer s.t.Setenv("XDG_STATE_HOME", os.Getenv("XDG_STATE_HOME"))
	s.t.Setenv("XDG_STATE_HOME", s.t.TempDir())
	var stdout strings.Builder
	run(withClock(s.t.Context(), s.clock), append([]string{"verify", "--json"}, args...), &stdout, io.Discard)
	askLibrary(s.t, clock.OrSystem(s.clock).Now(), args, cmp.Or(outputs["--json"](stdout.String()), noVerdict))
}

func (s *packScene) content(path string) []byte {
	content, err := os.ReadFile(path)
	if err != nil {
		s.t.Fatal(err)
	}
	return content
}

func (s *packScene) unpack(path string) packtest.Entries {
	return packtest.Unpack(s.t, s.content(path))
}

func (s *packScene) repack(entries packtest.Entries) string {
	return s.file("altered.pack", entries.Pack(s.t))
}
