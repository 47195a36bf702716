package boltfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nothing(*bbolt.Tx) error { return nil }

func newFile(t testing.TB) (*File, string) {
	path := filepath.Join(t.TempDir(), "test.db")
	f, err := Open(path, "test 1", nothing)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	f.db.NoSync = true
	return f, path
}

// A false alarm would keep a sound log from starting.
func TestSoundFileIsNeverCalledDamaged(t *testing.T) {
	f, _ := newFile(t)
	random := rand.New(rand.NewPCG(5, 6))
	for round := range 600 {
		deleting := round/100%2 == 1
		must(t, f.Update(func(tx *bbolt.Tx) error {
			for range random.IntN(40) {
				kind := random.IntN(4)
				name, key := fmt.Appendf(nil, "bucket %d", kind), fmt.Appendf(nil, "%0200d", random.IntN(3<<(2*kind)))
				if b := tx.Bucket(name); deleting && b != nil {
					must(t, b.Delete(key))
				} else {
					must(t, Put(tx, name, key, make([]byte, random.IntN(1<<random.IntN(15)))))
				}
			}
			return Put(tx, fmt.Appendf(nil, "one of many %d", round/4), []byte("key"), nil)
		}))
		must(t, checkStructure(f.pages, []int{1, leavesRead}[round%2]))
	}
}

// structured is a file with one bucket of a branch page over leaves of several pages.
type structured struct {
	path                   string
	content                page
	size, branch, freelist uint64 // in bytes
}

func newStructured(t testing.TB) structured {
	f, path := newFile(t)
	s := structured{path: path, size: f.pages.size}
	for i := range byte(12) {
		must(t, f.Update(func(tx *bbolt.Tx) error { return Put(tx, []byte("b"), []byte{i}, make([]byte, 2*s.size)) }))
	}
	must(t, f.View(func(tx *bbolt.Tx) error {
		s.branch = uint64(tx.Bucket([]byte("b")).Root()) * s.size
		return nil
	}))
	meta, err := f.pages.newestMeta()
	must(t, err)
	must(t, f.Close())
	content, err := os.ReadFile(path)
	must(t, err)
	s.content, s.freelist = content[:meta.u64(metaPageCount)*s.size], meta.u64(metaFreelist)*s.size
	return s
}

func (s structured) check(t testing.TB, at uint64, patch []byte, leavesRead int) error {
	content := bytes.Clone(s.content)
	copy(content[at:], patch)
	must(t, os.WriteFile(s.path, content, 0o600))
	file, err := os.Open(s.path)
	must(t, err)
	defer file.Close()
	return checkStructure(pageReader{file, s.size}, leavesRead)
}

func TestDamageThatBboltWouldNotSurvive(t *testing.T) {
	s := newStructured(t)
	firstChild := s.branch + pageHeader + 8
	firstLeaf := s.content.u64(firstChild)
	lastLeaf := s.content.u64(firstChild+(s.content.u16(s.branch+pageCount)-1)*elementBytes) * s.size
	u64 := func(n uint64) []byte { return binary.NativeEndian.AppendUint64(nil, n) }
	for what, c := range map[string]struct {
		at    uint64
		patch []byte
	}{
		"a branch that is its own child":   {firstChild, u64(s.branch / s.size)},
		"a leaf listed as free":            {s.freelist + pageHeader, u64(firstLeaf)},
		"an overflow page listed as free":  {s.freelist + pageHeader, u64(firstLeaf + 1)},
		"a free page past the end":         {s.freelist + pageHeader, u64(1 << 40)},
		"a huge overflow":                  {lastLeaf + pageOverflow, binary.NativeEndian.AppendUint32(nil, 1<<31)},
		"a count that hides a key":         {lastLeaf + pageCount, binary.NativeEndian.AppendUint16(nil, 1)},
		"a count that hides a branch":      {s.branch + pageCount, binary.NativeEndian.AppendUint16(nil, 2)},
		"a value longer than its page":     {lastLeaf + pageHeader + 12, binary.NativeEndian.AppendUint32(nil, 1<<30)},
		"a free list that is another page": {s.freelist + pageFlags, binary.NativeEndian.AppendUint16(nil, leafPage)},
	} {
		for _, leaves := range []int{1, leavesRead} {
			must(t, s.check(t, 0, nil, leaves))
			if err := s.check(t, c.at, c.patch, leaves); !errors.Is(err, disk.ErrDamaged) {
				t.Errorf("%s, reading %d leaves: got %v", what, leaves, err)
			}
		}
	}
}

func FuzzCheckStructure(f *testing.F) {
	s := newStructured(f)
	f.Add(uint8(s.branch/s.size), uint8(pageCount), []byte{0xFF})
	f.Add(uint8(s.freelist/s.size), uint8(pageCount), []byte{0xFF, 0xFF})
	f.Fuzz(func(t *testing.T, number, offset uint8, patch []byte) {
		at := (uint64(number)*s.size + uint64(offset)) % uint64(len(s.content))
		if err := s.check(t, at, patch, 2); err != nil && !errors.Is(err, disk.ErrDamaged) {
			t.Fatal(err)
		}
	})
}

func TestSecondOpenerIsRefused(t *testing.T) {
	t.Parallel()
	_, path := newFile(t)
	if _, err := Open(path, "test 1", nothing); err == nil || !strings.Contains(err.Error(), "in use by another process") {
		t.Fatalf("got %v", err)
	}
}

func TestFailedCreationLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	_, err := Open(filepath.Join(dir, "test.db"), "test 1", func(*bbolt.Tx) error { return syscall.ENOSPC })
	if files, _ := os.ReadDir(dir); !errors.Is(err, disk.ErrFull) || len(files) != 0 {
		t.Errorf("got %v, and left %v", err, files)
	}
	if _, err := Open(filepath.Join(dir, "missing", "test.db"), "test 1", nothing); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing directory gave %v", err)
	}
}

func TestPanicInAWriteEndsWritesButNotReads(t *testing.T) {
	f, _ := newFile(t)
	for _, write := range []func(*bbolt.Tx) error{func(*bbolt.Tx) error { panic("bad page") }, nothing} {
		if err := f.Update(write); !errors.Is(err, disk.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
	must(t, f.View(nothing))
}
