package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"
)

// patience bounds a start or a stop, on however loaded a machine.
const patience = 2 * time.Minute

var (
	// The programs are built once, from the main module.
	logdProgram, logctlProgram string

	urlPattern         = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	verifierKeyPattern = regexp.MustCompile(`\S+\+[0-9a-f]{8}\+\S+`)
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == serverArgument {
		os.Exit(serveTools(os.Args[2], os.Args[3]))
	}
	dir, err := os.MkdirTemp("", "receiptlog-interop-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	logdProgram, logctlProgram = filepath.Join(dir, "logd"), filepath.Join(dir, "logctl")
	if output, err := exec.Command("go", "build", "-C", "..", "-buildvcs=false", "-o", dir, "./cmd/logd", "./cmd/logctl").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("building the programs: %v\n%s", err, output))
	}
	m.Run()
}

// logd is a running server, as it describes itself at its start.
type logd struct {
	url, verifierKey, dir string
}

// startLogd runs logd on a free port and a new directory until the test ends.
func startLogd(t *testing.T, args ...string) logd {
	t.Helper()
	dir := t.TempDir()
	args = slices.Concat(args, []string{"--data", dir, "--listen", "127.0.0.1:0"})
	printed := start(t, logdProgram, args, urlPattern, verifierKeyPattern)
	return logd{url: printed[0], verifierKey: printed[1], dir: dir}
}

// start runs a program until the test ends, when it must exit cleanly on
// SIGTERM. It returns what the program prints to match each pattern, in order.
func start(t *testing.T, program string, args []string, patterns ...*regexp.Regexp) []string {
	t.Helper()
	ctx, stop := context.WithCancel(context.WithoutCancel(t.Context()))
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stderr, cmd.WaitDelay = &stderr, patience
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	t.Cleanup(stop)
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait() // always the cancellation; the state has the outcome
		if !cmd.ProcessState.Success() || t.Failed() {
			t.Errorf("%s ended with %v, and logged:\n%s", filepath.Base(program), cmd.ProcessState, &stderr)
		}
	})

	defer time.AfterFunc(patience, stop).Stop()
	var found []string
	for lines := bufio.NewScanner(stdout); len(found) < len(patterns); {
		if !lines.Scan() {
			t.Fatalf("%s printed nothing like %v", filepath.Base(program), patterns[len(found)])
		}
		if match := patterns[len(found)].FindString(lines.Text()); match != "" {
			found = append(found, match)
		}
	}
	go func() { _, _ = io.Copy(io.Discard, stdout) }()
	return found
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for done. Any goroutine may call it.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("gave up waiting until %s", what)
			return
		}
	}
}
