package e2e

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// fillDisk appends until the log has no room. It then wants refusals, reads, and a recovery once makeRoom has run.
func fillDisk(w *workspace, log *process, makeRoom func(*process) *process) {
	t, promises, issuer := w.t, judge.New(), &issuer{batch: 1000}
	for range 3 {
		if refusal, _ := errors.AsType[statusError](issuer.appendUntilRefused(log.url, promises)); refusal.code != 503 {
			t.Fatalf("got %v", refusal)
		}
	}
	log.wantRefusal("/append-batch", batchOf(naivetree.Range(1<<30, 1<<30+10_000)), 503, "disk is full")
	log.wantRefusal("/ready", "", 503, "disk is full")
	log.mustFetch("/head", "")
	log.mustFetch("/proof/"+naivetree.Leaf(0).String(), "")
	log.lookUp(naivetree.Range(max(0, issuer.next-1000), issuer.next+1000), promises)

	log = makeRoom(log)
	eventually(t, "the log is ready", func() bool { _, err := fetch(log.url+"/ready", ""); return err == nil })
	issuer.last = issuer.next + 5000
	check(t, issuer.appendUntilRefused(log.url, promises))
	log.kill()
	check(t, promises.Verdict(w.serve("logd --data d").leaves()))
	t.Logf("full after %d leaves", issuer.last-5000)
}

func TestFaultOfAFullDisk(t *testing.T) {
	w := newWorkspace(t)
	w.subtest("a limit on file size", func(w *workspace) {
		limit := func(log *process, size uint64) *process {
			check(w.t, unix.Prlimit(log.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
			return log
		}
		fillDisk(w, limit(w.serve("logd --data d"), 1536<<10), func(log *process) *process { return limit(log, unix.RLIM_INFINITY) })
	})
	if !judge.Long() {
		return
	}
	// With 10.5 MiB it is the index's first flush that finds no room.
	for _, size := range []string{"3m", "10500k"} {
		w.subtest("a tmpfs of "+size, func(w *workspace) {
			check(w.t, os.Mkdir(w.path("d"), 0o700))
			if err := unix.Mount("tmpfs", w.path("d"), "tmpfs", 0, "size="+size); err != nil {
				w.t.Skipf("cannot mount a tmpfs: %v", err)
			}
			w.t.Cleanup(func() { check(w.t, unix.Unmount(w.path("d"), 0)) })
			fillDisk(w, w.serve("logd --data d"), func(log *process) *process {
				log.kill()
				log = w.serve("logd --data d")
				log.mustFetch("/proof/"+naivetree.Leaf(0).String(), "")
				check(w.t, unix.Mount("tmpfs", w.path("d"), "tmpfs", unix.MS_REMOUNT, "size=32m"))
				return log
			})
		})
	}
}
