package disk_test

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKeysAsEditorsSaveThem(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for name, save := range map[string]func(string) string{
		"as written":       func(s string) string { return s },
		"BOM":              func(s string) string { return "\uFEFF" + s },
		"CRLF":             func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"blank lines":      func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n\n") },
		"trailing spaces":  func(s string) string { return strings.ReplaceAll(s, "\n", "  \n") },
		"indented":         func(s string) string { return "    " + strings.ReplaceAll(s, "\n", "\n    ") },
		"no final newline": strings.TrimSpace,
		"UTF-16":           func(s string) string { s, _ = utf16.NewEncoder().String(s); return s },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			key, err := disk.GenerateKey(dir, "log")
			must(t, err)
			privatePath, publicPath := disk.KeyPaths(dir, "log")
			for _, path := range []string{privatePath, publicPath} {
				text, err := os.ReadFile(path)
				must(t, err)
				must(t, os.WriteFile(path, []byte(save(string(text))), 0o600))
			}
			private, err := disk.ReadPrivateKey(privatePath)
			must(t, err)
			public, err := disk.ReadPublicKey(publicPath)
			must(t, err)
			if private.Public() != key.Public() || public != key.Public() {
				t.Error("another key was read")
			}
		})
	}
}

func TestGenerateKeepsTheKeyPrivateAndReplacesNothing(t *testing.T) {
	dir := t.TempDir() + "/new/keys"
	key, err := disk.GenerateKey(dir, "log")
	must(t, err)
	private, public := disk.KeyPaths(dir, "log")
	info, err := os.Stat(private)
	must(t, err)
	if runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	for _, existing := range []string{private, public} {
		if _, err := disk.GenerateKey(dir, "log"); err == nil || !strings.Contains(err.Error(), existing+" exists") {
			t.Errorf("got %v", err)
		}
		if got, err := disk.ReadPublicKey(public); err != nil || got != key.Public() {
			t.Errorf("the public key changed: %v", err)
		}
		must(t, os.Remove(existing))
	}
	must(t, os.Remove(dir)) // it is empty
}
