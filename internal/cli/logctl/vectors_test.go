package logctl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
)

type receiptVectors struct {
	Keys  map[string]struct{ PublicKeyPem string }
	Cases []receiptCase
}

type receiptCase struct {
	Name, LogID                                      string
	Bundle                                           json.RawMessage
	IssuerKeys, PrincipalKeys, UpstreamKeys, LogKeys []string
	Expected                                         struct {
		OK      bool
		Failing []string
	}
}

func (v receiptVectors) keyFlags(t *testing.T, flag string, names []string) (args []string) {
	for _, name := range names {
		args = append(args, flag, write(t, t.TempDir(), "key.pub", []byte(v.Keys[name].PublicKeyPem)))
	}
	return args
}

// verifyArgs saves the bundle, and gives every key but the log's.
func (v receiptVectors) verifyArgs(t *testing.T, c receiptCase) []string {
	return slices.Concat([]string{"verify", write(t, t.TempDir(), "receipt.json", c.Bundle), "--json"},
		v.keyFlags(t, "--issuer-key", c.IssuerKeys), v.keyFlags(t, "--principal-key", c.PrincipalKeys), v.keyFlags(t, "--upstream-key", c.UpstreamKeys))
}

func wantFailing(t *testing.T, args, want []string) {
	t.Helper()
	code, stdout, stderr := logctl(t, args...)
	var report struct {
		OK     bool
		Checks []struct {
			Name string
			OK   bool
		}
	}
	if err := json.Unmarshal([]byte(stdout), &report); err != nil {
		t.Fatal(err, stderr)
	}
	var failing []string
	for _, check := range report.Checks {
		if !check.OK {
			failing = append(failing, check.Name)
		}
	}
	if !slices.Equal(failing, want) || report.OK != (len(want) == 0) || code != min(len(want), 1) {
		t.Errorf("exit code %d, ok %v, failing %q; want failing %q", code, report.OK, failing, want)
	}
}

func TestReceiptVectorsGiveTheirRecordedResults(t *testing.T) {
	v := vectors.Load[receiptVectors](t, "agent-custody/receipts.json")
	for _, c := range v.Cases {
		t.Run(c.Name, func(t *testing.T) {
			args := append(v.verifyArgs(t, c), v.keyFlags(t, "--log-key", c.LogKeys)...)
			if c.LogID != "" {
				args = append(args, "--log-id", c.LogID)
			}
			wantFailing(t, args, c.Expected.Failing)
		})
	}
}

func TestReceiptVectorsOnOurLog(t *testing.T) {
	v := vectors.Load[receiptVectors](t, "agent-custody/receipts.json")
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	log := logtest.Start(t, logtest.Options{})
	for _, c := range slices.DeleteFunc(v.Cases, func(c receiptCase) bool { return !c.Expected.OK }) {
		t.Run(c.Name, func(t *testing.T) {
			var bundle struct{ TreeHead checkpoint.Envelope }
			if err := json.Unmarshal(c.Bundle, &bundle); err != nil {
				t.Fatal(err)
			}
			head, err := bundle.TreeHead.UnverifiedHead()
			if err != nil {
				t.Fatal(err)
			}
			before, after := []string{"log holds the leaf"}, []string(nil)
			if head.LogID != "" { // another remote log's
				before, after = []string{"tree head signature"}, []string{"tree head signature"}
			}
			args := append(v.verifyArgs(t, c), "--log-url", log.URL, "--log-id", log.LogID)
			wantFailing(t, args, before)
			if code, _, stderr := logctl(t, "submit", args[1], "--log-url", log.URL); code != 0 {
				t.Fatal(stderr)
			}
			wantFailing(t, args, after)
		})
	}
}

func TestAnIssuersRealDirectoryVerifiesAsItIs(t *testing.T) {
	s, dir := newPackScene(t, 0), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(vectors.Path(t, "agent-receipts/real/obsigna-0.26-rotated"))); err != nil {
		t.Fatal(err)
	}
	s.issuerFlag = "--issuer-key=" + filepath.Join(dir, "signing.key.pub")
	s.run(0, "", "submit", dir, s.issuerFlag, "--log-url", s.log.URL)
	if text := s.verify(0, "RESULT: VERIFIED", dir, "--log-url", s.log.URL, "--complete"); strings.Count(text, "\nPASSED OVER ") != 3 {
		t.Errorf("want 3 paths passed over:\n%s", text)
	}
	s.verify(0, "RESULT: VERIFIED", s.pack(0, "", dir), "--complete")
}
