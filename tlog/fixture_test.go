package tlog_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

const testLogID = "example.com/log"

// fixture is a log on a real store, with a clock and faults that the test controls.
type fixture struct {
	*tlog.Log
	t      testing.TB
	dir    string
	config tlog.Config
	store  *faultyStore
	clock  atomic.Int64 // added to the real time
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	f.config = tlog.Config{
		Key:            checkpoint.GenerateKey(),
		LogID:          testLogID,
		Create:         true,
		LastSignedFile: filepath.Join(t.TempDir(), "last-signed"),
		Logger:         slog.New(slog.DiscardHandler),
		Now:            func() time.Time { return time.Now().Add(time.Duration(f.clock.Load())) },
	}
	t.Cleanup(f.close)
	f.mustOpen()
	f.config.Create = false
	return f
}

// withTimeStopped runs test on synctest's clock, so that no request grows old in the queue on a slow machine.
func withTimeStopped(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t)) })
}

func (f *fixture) open() error {
	f.close()
	store, err := bolt.Open(f.dir, f.config.Logger)
	if err != nil {
		return err
	}
	f.store = &faultyStore{Store: store}
	f.config.Store = f.store
	f.Log, err = tlog.Open(context.Background(), f.config)
	return err
}

func (f *fixture) mustOpen() {
	f.t.Helper()
	if err := f.open(); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) close() {
	var err error
	if f.Log != nil {
		err = f.Close(context.Background())
	}
	if f.store != nil {
		err = errors.Join(err, f.store.Close())
	}
	if f.Log, f.store = nil, nil; err != nil {
		f.t.Error(err)
	}
}

// backup copies the store, and leaves the log open.
func (f *fixture) backup() string {
	f.t.Helper()
	f.close()
	dir := f.t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(f.dir)); err != nil {
		f.t.Fatal(err)
	}
	f.mustOpen()
	return dir
}

func entriesOf(leaves ...checkpoint.Hash) []tlog.Entry {
	entries := make([]tlog.Entry, len(leaves))
	for i, leaf := range leaves {
		entries[i].Leaf = leaf
	}
	return entries
}

func (f *fixture) add(leaves ...checkpoint.Hash) ([]uint64, *tlog.View) {
	f.t.Helper()
	indexes, view, err := f.Append(f.t.Context(), entriesOf(leaves...)...)
	if err != nil {
		f.t.Fatal(err)
	}
	return indexes, view
}

func (f *fixture) leaves() naivetree.Leaves {
	f.t.Helper()
	view := f.View()
	return must(view.Hashes(f.t.Context(), 0, 0, view.Tree.Size))(f.t)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want an error with %q", err, word)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// fault is what happens to one write.
type fault struct {
	applied bool
	err     error
}

type faultyStore struct {
	*bolt.Store

	mu         sync.Mutex
	beforeSave func(*storage.Change) fault
	damaged    *storage.TileID
}

func (s *faultyStore) onWrite(hook func(*storage.Change) fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.beforeSave = hook
}

func (s *faultyStore) damage(id storage.TileID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damaged = &id
}

func (s *faultyStore) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	var outcome fault
	err := s.Store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		proposed, err := change(ctx, state)
		s.mu.Lock()
		hook := s.beforeSave
		s.mu.Unlock()
		if proposed != nil && hook != nil {
			outcome = hook(proposed)
		}
		if outcome.err != nil && !outcome.applied {
			return nil, nil
		}
		return proposed, err
	})
	return errors.Join(err, outcome.err)
}

func (s *faultyStore) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	hashes, err := s.Store.ReadTile(ctx, id)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.damaged != nil && *s.damaged == id {
		hashes[0][0] ^= 1
	}
	return hashes, err
}

func (s *faultyStore) ReadSpan(ctx context.Context, id storage.TileID, first, count int) ([]checkpoint.Hash, error) {
	hashes, err := s.Store.ReadSpan(ctx, id, first, count)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && first == 0 && s.damaged != nil && *s.damaged == id {
		hashes[0][0] ^= 1
	}
	return hashes, err
}
