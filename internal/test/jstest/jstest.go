// Package jstest runs the JavaScript library under Node.
package jstest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

var hasNode = sync.OnceValue(func() bool {
	_, err := exec.LookPath("npm")
	return err == nil && exec.Command("node", "-e", `process.exit(process.versions.node.localeCompare("20.12", "en", {numeric: true}) < 0 ? 1 : 0)`).Run() == nil
})

// Node returns the command, or skips the test if no Node that the library supports is installed.
func Node(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	if !hasNode() {
		t.Skip("Node 20.12 or later, with npm, is not installed")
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

// Run runs a script under js/test with input as JSON on its standard input, and requires it to succeed.
// It returns what the script printed.
func Run(t testing.TB, script string, input any) []byte {
	t.Helper()
	path := Path(t, "test/"+script)
	command := Node(t, path)
	errtest.Must(os.Stat(path)) // so that go test does not reuse a result from before it changed
	var complaints bytes.Buffer
	command.Stdin, command.Stderr = bytes.NewReader(errtest.Must(json.Marshal(input))), &complaints
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", script, err, Failures(printed), &complaints)
	}
	return printed
}

// Failures leaves the tests that passed out of what node:test printed.
func Failures(tap []byte) []byte {
	return regexp.MustCompile(`(?m)^ *(# Subtest: .*\n|ok \d+ .*\n(?: *---\n(?:.*\n)*? *\.\.\.\n)?)`).ReplaceAll(tap, nil)
}
