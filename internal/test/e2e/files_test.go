package e2e

import (
	"os"
	"path/filepath"
)

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) read(name string) []byte {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	check(w.t, err)
	return data
}

func (w *workspace) write(name string, data []byte) {
	w.t.Helper()
	check(w.t, os.WriteFile(w.path(name), data, 0o600))
}

func (w *workspace) has(name string) bool {
	_, err := os.Stat(w.path(name))
	return err == nil
}
