package logctl

import (
	"os"
	"path/filepath"
	"testing"
)

func TestRecoveryCommandsExplainALikelyMistake(t *testing.T) {
	dir := t.TempDir()
	data, file := filepath.Join(dir, "data"), write(t, dir, "log.jsonl", []byte("\"a\"\n\"b\"\n"))
	wantExit(t, 2, "keep it as leaf 1", "import", write(t, dir, "edited.jsonl", []byte("\"a\"\n\"b\"")), "--data", data)
	wantExit(t, 0, "size 2", "import", file, "--data", data)
	wantExit(t, 0, "RESULT: SOUND", "fsck", data)
	db := filepath.Join(data, "log.db")
	wantExit(t, 2, "name the data directory", "fsck", db)
	wantExit(t, 2, "name the data directory", "import", file, "--data", db)
	wantExit(t, 2, "name its directory", "import", db, "--data", filepath.Join(dir, "new"))
	wantExit(t, 2, "the source is the destination", "import", data, "--data", data, "--move")
	wantExit(t, 2, "--move takes a whole installation:", "import", file, "--data", data, "--move")

	wantExit(t, 0, "acme", "import", file, "--data", data, "--tenant", "acme")
	if err := os.RemoveAll(filepath.Join(data, "tenants")); err != nil {
		t.Fatal(err)
	}
	out := filepath.Join(dir, "backup")
	wantExit(t, 1, "MISSING   acme", "backup", "--data", data, "--out", out)
	wantExit(t, 1, "sound     default", "fsck", out)
}
