package installation

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzReadPlan(f *testing.F) {
	f.Add([]byte(`{"version":1,"keyid":"ab","keyFile":"next.key","handoverAt":"2026-01-02T03:04:05Z"}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, planName), text, 0o600); err != nil {
			t.Fatal(err)
		}
		// No plan and no error would cancel a rotation in silence.
		if plan, err := readPlan(dir); err == nil && (plan == nil || plan.HandoverAt.IsZero()) {
			t.Errorf("%q was read as %+v", text, plan)
		}
	})
}
