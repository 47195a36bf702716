// Package jstest runs the JavaScript library under Node.
package jstest

import (
	"cmp"
	"encoding/json"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// root is found through the go command, since a build with -trimpath does not know where its source lies.
var root = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/receiptlog/receiptlog").Output()
})

// Path returns that of a file under js/.
func Path(t testing.TB, name string) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(strings.TrimSpace(string(dir)), "js", name)
}

// Node returns the command, or skips the test if Node is not installed.
func Node(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("node is not installed")
	}
	return exec.CommandContext(t.Context(), "node", args...)
}

// verifier is one process for all of a package's tests, since Node takes longer to start than to verify.
var verifier struct {
	sync.Mutex
	requests io.Writer
	results  *json.Decoder
}

// Verify gives the library the arguments of logctl verify, and a clock that starts at now.
// It returns the verdict, which is empty if there is none, and the result or the refusal as text.
func Verify(t testing.TB, now time.Time, args ...string) (verdict, shown string) {
	t.Helper()
	verifier.Lock()
	defer verifier.Unlock()
	if verifier.requests == nil {
		command := exec.Command("node", Node(t, Path(t, "test/logctl.js")).Args[1:]...) // it ends when its input does
		verifier.requests, verifier.results = errtest.Must(command.StdinPipe()), json.NewDecoder(errtest.Must(command.StdoutPipe()))
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
	}
	request := struct {
		Now  int64    `json:"now"`
		Args []string `json:"args"`
	}{now.UnixMilli(), args}
	var text json.RawMessage
	var result struct{ Verdict, Crash string }
	if err := json.NewEncoder(verifier.requests).Encode(request); err != nil {
		t.Fatal(err)
	}
	if err := cmp.Or(verifier.results.Decode(&text), json.Unmarshal(text, &result)); err != nil || result.Crash != "" {
		t.Fatalf("the library, %q: %v\n%s", args, err, result.Crash)
	}
	return result.Verdict, string(text)
}
