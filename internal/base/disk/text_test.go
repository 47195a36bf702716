package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func TestReadText(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for saved, want := range map[string]string{
		"":                      "",
		"a":                     "a",
		"é\r\n":                 "é\r\n",
		"\uFEFFé\r\n":           "é\r\n",
		"\xff\xfe\xe9\x00a\x00": "éa",
		"\xfe\xff\x00\xe9\x00a": "éa",
		"a\xffb":                "a\xffb", // left for the parser to refuse
	} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := disk.ReadText(path, int64(len(want))); err != nil || string(got) != want {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
		if _, err := disk.ReadText(path, int64(len(want))-1); err == nil {
			t.Errorf("%q: the limit was not kept", saved)
		}
	}
}
