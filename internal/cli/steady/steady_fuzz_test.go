package steady_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/cli/steady"
)

func FuzzLastRun(f *testing.F) {
	f.Add([]byte("receiptlog last-run 1 2026-02-01T00:00:00Z\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		dir, m := t.TempDir(), boot(0)
		if err := os.WriteFile(filepath.Join(dir, steady.FileName), text, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := m.CheckStart(dir); (err != nil && !strings.Contains(err.Error(), "delete")) || !m.Now().Equal(start) {
			t.Errorf("%q set the time to %v: %v", text, m.Now(), err)
		}
	})
}
