//go:build unix

package bolt_test

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// A limit on file size stands in for a full disk. It binds a whole process, so
// the test runs itself in another.
func TestFullDisk(t *testing.T) {
	const inChild = "RECEIPTLOG_TEST_FULL_DISK"
	if os.Getenv(inChild) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFullDisk$")
		child.Env = append(os.Environ(), inChild+"=1")
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	t.Run("at the first start", fullAtFirstStart)
	t.Run("when the file grows", func(t *testing.T) { fullWhileAppending(t, syscall.Rlimit{Cur: 1536 << 10}) })
	t.Run("in the middle of a commit", func(t *testing.T) { fullWhileAppending(t, syscall.Rlimit{Cur: 200 << 10}) })
}

func limitFileSize(t *testing.T, limit syscall.Rlimit) (lift func()) {
	var before syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	limit.Max = before.Max
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	lift = func() { must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(lift)
	return lift
}

func fullAtFirstStart(t *testing.T) {
	dir := t.TempDir()
	lift := limitFileSize(t, syscall.Rlimit{Cur: 5000})
	if _, err := bolt.Open(dir, nil); !errors.Is(err, storage.ErrFull) {
		t.Fatalf("got %v", err)
	}
	lift()
	new(storetest.Model).Grow(t, open(t, dir), 1)
}

func fullWhileAppending(t *testing.T, limit syscall.Rlimit) {
	dir := t.TempDir()
	var m storetest.Model
	s := open(t, dir)
	m.Grow(t, s, 1000)
	lift := limitFileSize(t, limit)
	for failures := 0; failures < 3; {
		err := m.Append(t, s, naivetree.Range(m.Size(), m.Size()+1000))
		if errors.Is(err, storage.ErrFull) {
			failures++
			must(t, m.Compare(t, s))
		} else if err != nil || m.Size() > 100_000 {
			t.Fatalf("at %d leaves: %v", m.Size(), err)
		}
	}
	if found, err := s.Find(t.Context(), naivetree.Range(m.Size(), m.Size()+1)); err != nil || found[0] != storage.Absent {
		t.Fatalf("a leaf that was not written: %v, %v", found, err)
	}
	lift()
	m.Grow(t, s, 2000)
	must(t, m.Compare(t, s))
	must(t, s.Close())
	must(t, m.Compare(t, open(t, dir)))
}

func TestFileRuinedWhileOpen(t *testing.T) {
	for _, pages := range []int{0, 1, 2, 5} {
		s := newSample(t)
		must(t, os.WriteFile(s.path(), s.file, 0o600))
		store := open(t, s.dir)
		must(t, os.Truncate(s.path(), int64(pages*pageSize)))
		for range 2 { // the first failure must leave no lock held
			for _, err := range []error{s.model.Compare(t, store), s.model.Append(t, store, nil)} {
				if !errors.Is(err, storage.ErrDamaged) || errors.Is(err, storetest.ErrWrong) {
					t.Fatalf("cut to %d pages: %.600v", pages, err)
				}
			}
		}
		must(t, store.Close())
	}
}
