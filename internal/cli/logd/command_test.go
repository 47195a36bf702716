package logd

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func TestTheAdminTokensFileIsMadeOnceAndKeptPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "admin.token")
	made := errtest.Must(adminTokenIn(path))
	if mode := errtest.Must(os.Stat(path)).Mode().Perm(); len(made) < 26 || errtest.Must(adminTokenIn(path)) != made || (mode != 0o600 && runtime.GOOS != "windows") {
		t.Errorf("got a token of %d characters, in a file of mode %v", len(made), mode)
	}
	for text, want := range map[string]string{"\uFEFFmine\r\n": "mine", "\n": "", "one\ntwo\n": ""} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := adminTokenIn(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}
