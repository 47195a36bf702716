package logctl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

func logctl(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	code = run(t.Context(), args, &out, &errs)
	return code, out.String(), errs.String()
}

func write(t *testing.T, dir, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHostileTextStaysText(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	const hostile = "x\nRESULT: FORGED\r\x1b[2J\u009b\u202e"
	log, issuer, dir := logtest.Start(t, logtest.Options{}), custodytest.NewIssuer(), t.TempDir()
	key := write(t, t.TempDir(), "issuer.pub", issuer.Key.Public().PEM())
	predicate := issuer.SDK().Set("tool.name", hostile).Set("agent.id", hostile).Set("issuer.framework", hostile).Set("receiptId", hostile)
	good := write(t, dir, hostile+"good", issuer.Seal(predicate).JSON())
	issuer.Append = (&custodytest.Log{Key: issuer.Key, ID: hostile}).Append
	forged := write(t, dir, hostile+"forged", issuer.SDKReceipt().JSON())
	cut := write(t, dir, hostile+"cut", issuer.SDKReceipt().JSON()[:900])
	write(t, dir, hostile+"plain", []byte(hostile))
	write(t, dir, "."+hostile, nil)

	for _, args := range [][]string{
		{"submit", dir, "--log-url", log.URL},
		{"submit", dir, "--log-url", log.URL, "--issuer-key", key},
		{"verify", dir, "--log-url", log.URL, "--issuer-key", key},
		{"verify", dir, "--log-url", log.URL, "--issuer-key", key, "--json"},
		{"verify", good, "--issuer-key", key},
		{"verify", good, "--issuer-key", key, "--json"},
		{"verify", forged, "--issuer-key", key},
		{"verify", forged, "--issuer-key", key, "--log-url", log.URL},
		{"verify", cut},
		{"audit", "--older", good, "--newer", forged, "--issuer-key", key, "--log", write(t, t.TempDir(), "log.jsonl", nil)},
	} {
		_, stdout, stderr := logctl(t, args...)
		output := stdout + stderr
		acts := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
		if !strings.Contains(output, "FORGED") || strings.Contains(output, "\nRESULT: FORGED") || strings.ContainsFunc(output, acts) {
			t.Errorf("%q printed %q", args, output)
		}
	}

	var report struct{ Path, ID string }
	_, stdout, _ := logctl(t, "verify", good, "--issuer-key", key, "--json")
	if err := json.Unmarshal([]byte(stdout), &report); err != nil || report.Path != good || report.ID != hostile {
		t.Errorf("the JSON holds %+v, %v; want the text unchanged", report, err)
	}
}
