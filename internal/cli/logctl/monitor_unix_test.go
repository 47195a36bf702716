//go:build unix

package logctl

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// startMonitor returns the process, and a function that waits for words in its output.
func startMonitor(t *testing.T, args ...string) (*exec.Cmd, func(words string)) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "logctl", append([]string{"monitor", "--interval", "20ms"}, args...)...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	output, err := cmd.StdoutPipe()
	if cmd.Stderr = cmd.Stdout; err != nil || cmd.Start() != nil {
		t.Fatal("the monitor did not start", err)
	}
	lines := bufio.NewScanner(output)
	return cmd, func(words string) {
		t.Helper()
		for lines.Scan() {
			if t.Log(lines.Text()); strings.Contains(lines.Text(), words) {
				return
			}
		}
		t.Fatalf("the monitor ended without saying %q", words)
	}
}

func TestTheMonitorOutlivesAKillAndAnOutage(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	log := logtest.Start(t, logtest.Options{})
	grow := func(from, to int) {
		var entries []client.Entry
		for _, leaf := range naivetree.Range(from, to) {
			entries = append(entries, client.Entry{Leaf: leaf})
		}
		c, err := client.New(client.Config{URL: log.URL})
		if err == nil {
			_, err = c.AppendBatch(t.Context(), entries)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	var down atomic.Bool
	var firstTile atomic.Int64
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tile/0/000" {
			firstTile.Add(1)
		}
		if down.Load() {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		log.Handler.ServeHTTP(w, r)
	}))
	defer front.Close()
	args := []string{"--log-url", front.URL, "--mirror", t.TempDir()}

	grow(0, 300)
	killed, await := startMonitor(t, args...)
	await("holds 300 leaves")
	grow(300, 600)
	if killed.Process.Kill() != nil || killed.Wait() == nil {
		t.Fatal("the monitor was not killed")
	}

	down.Store(true)
	resumed, await := startMonitor(t, args...)
	await("Trying again")
	down.Store(false)
	await("holds 600 leaves")
	grow(600, 601)
	await("holds 601 leaves")
	if err := resumed.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := resumed.Wait(); err != nil || firstTile.Load() != 1 {
		t.Errorf("after SIGTERM: %v, with the first tile fetched %d times", err, firstTile.Load())
	}
}
