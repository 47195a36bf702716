package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/bench/internal/process"
	"github.com/receiptlog/receiptlog/bench/internal/report"
)

// harness runs servers under a scratch directory, and writes what it measures into a section.
type harness struct {
	options
	scratch  string
	progress io.Writer
	began    time.Time

	section  *report.Section
	verified int
}

func (h *harness) say(format string, args ...any) {
	fmt.Fprintf(h.progress, "%4.0fs  %s\n", time.Since(h.began).Seconds(), fmt.Sprintf(format, args...))
}

// build takes logd and logctl from their own module, so that they have the dependencies of a release.
func (h *harness) build(ctx context.Context) error {
	h.say("building the servers")
	logd := []string{"build", "-C", "..", "-o", h.program("logd"), "./cmd/logd"}
	if h.profiles != "" {
		logd = []string{"build", "-o", h.program("logd"), "./servers/profiled"}
	}
	logctl := []string{"build", "-C", "..", "-o", h.program("logctl"), "./cmd/logctl"}
	for _, args := range [][]string{logd, logctl, {"build", "-o", h.program("") + "/", "./servers/bare", "./servers/echo", "./servers/tessera"}} {
		if said, err := exec.CommandContext(ctx, "go", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("go build, which must run in the bench directory: %w\n%s", err, said)
		}
	}
	return nil
}

func (h *harness) program(name string) string { return filepath.Join(h.scratch, "bin", name) }

var directories atomic.Int64

// newDir names a directory that does not exist yet.
func (h *harness) newDir() string {
	return filepath.Join(h.scratch, fmt.Sprint("data-", directories.Add(1)))
}

// server is a process with its data directory.
type server struct {
	*process.Server
	dir string
}

func (h *harness) start(ctx context.Context, dir string, env []string, name string, args ...string) (server, error) {
	started, err := process.Start(ctx, h.scratch, env, h.program(name), args...)
	return server{Server: started, dir: dir}, err
}

// discard ends the server, and deletes its data.
func (s server) discard() {
	if s.Server != nil {
		s.Kill()
	}
	_ = os.RemoveAll(s.dir) // the scratch directory goes in the end anyway
}
