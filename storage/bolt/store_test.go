package bolt_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *bolt.Store {
	t.Helper()
	s, err := bolt.Open(dir, nil)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		dir := t.TempDir()
		var s *bolt.Store
		return func() storage.Store {
			if s != nil {
				must(t, s.Close())
			}
			s = open(t, dir)
			return s
		}
	})
}

func TestTheFirstMarkerRaisesTheFormat(t *testing.T) {
	dir := t.TempDir()
	var m storetest.Model
	for i, leaf := range []checkpoint.Hash{naivetree.Leaf(0), checkpoint.Marker{Position: 1}.Hash(), naivetree.Leaf(1)} {
		s, err := bolt.Open(dir, nil)
		must(t, err)
		must(t, errors.Join(m.Append(t, s, naivetree.Leaves{leaf}), s.Close()))
		older, err := boltfile.OpenReadOnly(filepath.Join(dir, bolt.FileName), "receiptlog log 1")
		if (err == nil) != (i == 0) {
			t.Fatalf("after %d leaves, a release that knows no trails gets %v", i+1, err)
		}
		if err == nil {
			must(t, older.Close())
		}
	}
}

func TestOnlyOneOpenerOfANewDirectoryWins(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	stores := make([]*bolt.Store, 4)
	var refused atomic.Int32
	var openers sync.WaitGroup
	for i := range stores {
		openers.Go(func() {
			var err error
			if stores[i], err = bolt.Open(dir, nil); err != nil && strings.Contains(err.Error(), "in use by another process") {
				refused.Add(1)
			}
		})
	}
	openers.Wait()
	var m storetest.Model
	for _, s := range stores {
		if s != nil {
			m.Grow(t, s, 3)
			must(t, s.Close())
		}
	}
	if refused.Load() != 3 || m.Size() != 3 {
		t.Fatalf("%d of 4 were refused, and %d leaves written", refused.Load(), m.Size())
	}
	must(t, m.Compare(t, open(t, dir)))
}

func TestLaterFormatIsNotCalledDamage(t *testing.T) {
	dir := t.TempDir()
	file, err := boltfile.Open(filepath.Join(dir, bolt.FileName), "receiptlog log 3", func(*bbolt.Tx) error { return nil })
	must(t, err)
	must(t, file.Close())
	_, err = bolt.Open(dir, nil)
	if err == nil || errors.Is(err, storage.ErrDamaged) || !strings.Contains(err.Error(), `"receiptlog log 3"`) {
		t.Fatalf("got %v", err)
	}
}

func TestClosedStoreGivesErrors(t *testing.T) {
	var m storetest.Model
	s := open(t, t.TempDir())
	m.Grow(t, s, 3)
	must(t, s.Close())
	_, findErr := s.Find(t.Context(), naivetree.Range(0, 1))
	_, readErr := s.ReadTile(t.Context(), storage.TileID{})
	for _, err := range []error{findErr, readErr, m.Append(t, s, nil), m.Append(t, s, nil)} {
		if err == nil || errors.Is(err, storage.ErrDamaged) {
			t.Errorf("got %v", err)
		}
	}
}

// The log is large enough for an index file at the real table size.
func TestIndexFollowsTheDatabase(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, bolt.FileName)
	var m storetest.Model
	s := open(t, dir)
	m.Grow(t, s, 1000)
	backup, err := os.ReadFile(path)
	must(t, err)
	early := m
	m.Grow(t, s, 400_000)
	must(t, s.Close())
	must(t, os.RemoveAll(filepath.Join(dir, "index")))
	s = open(t, dir)
	must(t, m.Compare(t, s))
	must(t, s.Close())
	if runs, _ := filepath.Glob(filepath.Join(dir, "index", "*.run")); len(runs) == 0 {
		t.Fatal("no index file was written")
	}

	must(t, os.WriteFile(path, backup, 0o600))
	s = open(t, dir)
	must(t, early.Compare(t, s))
	if found, err := s.Find(t.Context(), naivetree.Range(1000, 1001)); err != nil || found[0] != storage.Absent {
		t.Fatalf("a leaf that the backup lacks: %v, %v", found, err)
	}
}
