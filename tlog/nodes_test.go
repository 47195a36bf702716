package tlog_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

func appendAt(t *testing.T, node *tlog.Log, leaves ...checkpoint.Hash) *tlog.View {
	t.Helper()
	_, view, err := node.Append(t.Context(), entriesOf(leaves...)...)
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestALookupKnowsWhatAnotherNodeJustLogged(t *testing.T) {
	t.Parallel()
	config, leaves := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}, naivetree.Range(0, 1)
	writer, reader := openNode(t, config), openNode(t, config)
	appendAt(t, writer, leaves...)
	if found := must(reader.Lookup(t.Context(), leaves))(t); found.Indexes[0] == nil {
		t.Fatal("an acknowledged leaf is called absent")
	}
}

// hookedStore stands for a database whose commits take time, and whose server can be replaced.
type hookedStore struct {
	storage.Store
	beforeCommit, beforeFind func()
	promoted                 atomic.Pointer[sharedStore]
	// unconfirmed has each commit applied and then fail, as when no standby answers.
	unconfirmed atomic.Bool
	updates     atomic.Int64
}

func (s *hookedStore) server() storage.Store {
	if promoted := s.promoted.Load(); promoted != nil {
		return promoted
	}
	return s.Store
}

func (s *hookedStore) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	if s.updates.Add(1) > 1000 {
		return errInjected // a log that spins would keep a stopped clock from moving
	}
	err := s.server().Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		next, err := change(ctx, state)
		if next != nil && len(next.Leaves) > 0 && s.beforeCommit != nil {
			s.beforeCommit()
		}
		return next, err
	})
	if err == nil && s.unconfirmed.Load() {
		return errInjected
	}
	return err
}

func (s *hookedStore) Records(ctx context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	return s.server().Records(ctx, kind, from, limit)
}

func (s *hookedStore) State(ctx context.Context) (*storage.State, error) {
	return s.server().State(ctx)
}

func (s *hookedStore) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	return s.server().ReadTile(ctx, id)
}

func (s *hookedStore) Find(ctx context.Context, hashes []checkpoint.Hash) ([]uint64, error) {
	if s.beforeFind != nil {
		s.beforeFind()
	}
	return s.server().Find(ctx, hashes)
}

func TestNoNodeDatesASmallerTreeAfterALarger(t *testing.T) {
	t.Parallel()
	start, store, key := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), newSharedStore(t), checkpoint.GenerateKey()
	var readerAhead atomic.Int64
	slow := &hookedStore{Store: store}
	writer := openNode(t, tlog.Config{Store: slow, Key: key, Now: func() time.Time { return start }})
	reader := openNode(t, tlog.Config{Store: store, Key: key, Now: func() time.Time { return start.Add(time.Duration(readerAhead.Load())) }})

	var smaller *tlog.View
	slow.beforeCommit = func() {
		readerAhead.Add(int64(time.Millisecond))
		smaller = reader.Head()
	}
	if larger := appendAt(t, writer, naivetree.Leaf(0)); smaller.Time.After(larger.Time) {
		t.Errorf("during a commit of %v, another node signed the old tree at %v", larger.Time, smaller.Time)
	}

	// An idle log's head is still fresh, and a node with a slow clock does not go back behind it.
	slow.beforeCommit = nil
	for leaf := 1; leaf <= 2; leaf++ {
		succeed(t, errors.Join(reader.Refresh(t.Context()), writer.Refresh(t.Context())))
		now := start.Add(time.Duration(readerAhead.Add(int64(time.Minute))))
		eventually(t, "the idle log's head has the present time", func() bool { return reader.Head().Time.Equal(now) })
		if larger := appendAt(t, writer, naivetree.Leaf(leaf)); larger.Time.Before(now) {
			t.Errorf("after a head of %v, a larger one has %v", now, larger.Time)
		}
	}
}

func TestALookupThatAFailoverOvertakesCallsNothingAbsent(t *testing.T) {
	t.Parallel()
	key, replica, leaves := checkpoint.GenerateKey(), newSharedStore(t), naivetree.Range(0, 1)
	succeed(t, openNode(t, tlog.Config{Store: replica, Key: key}).Close(t.Context()))
	store := &hookedStore{Store: newSharedStore(t)}
	node := openNode(t, tlog.Config{Store: store, Key: key})
	appendAt(t, node, leaves...)
	store.beforeFind = func() { store.promoted.Store(&replica) }
	if found, err := node.Lookup(t.Context(), leaves); !errors.Is(err, tlog.ErrStopped) {
		t.Fatalf("got %v, %v", found.Indexes, err)
	}
}

func TestACommitThatAFailoverLosesLeavesNoTraceInTheHistory(t *testing.T) {
	t.Parallel()
	// After a pause, the lost commit also keeps its tree.
	for _, pause := range []time.Duration{0, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			key, replica, store := checkpoint.GenerateKey(), newSharedStore(t), &hookedStore{Store: newSharedStore(t)}
			node, replicator := openNode(t, tlog.Config{Store: store, Key: key}), openNode(t, tlog.Config{Store: replica, Key: key})
			acknowledged := appendAt(t, node, naivetree.Leaf(0)).Tree
			appendAt(t, replicator, naivetree.Leaf(0))
			succeed(t, replicator.Close(t.Context()))
			wantKept := func(when string, want checkpoint.Tree) {
				synctest.Wait()
				if kept, _ := node.LastKept(); kept.Tree != want {
					t.Fatalf("%s, with a pause of %v, the log publishes %v, want %v", when, pause, kept.Tree, want)
				}
			}
			time.Sleep(pause)
			store.unconfirmed.Store(true)
			for range 2 { // the retry builds on the first attempt
				_, _, err := node.Append(t.Context(), entriesOf(naivetree.Range(1, 9)...)...)
				wantError(t, err, errInjected.Error())
			}
			wantKept("before the commit is durable", acknowledged)

			store.promoted.Store(&replica)
			store.unconfirmed.Store(false)
			grown := appendAt(t, node, naivetree.Leaf(9)).Tree
			store.updates.Store(0)
			time.Sleep(time.Hour)
			if wantKept("after the failover", grown); store.updates.Load() > 1 {
				t.Errorf("an idle hour took %d commits", store.updates.Load())
			}
		})
	}
}

func TestANodeFollowsAHandoverThatItWasLateFor(t *testing.T) {
	t.Parallel()
	config, next := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}, checkpoint.GenerateKey()
	first, late := openNode(t, config), openNode(t, config)
	succeed(t, first.Overlap(t.Context(), next))
	succeed(t, first.HandOver(t.Context()))
	wantError(t, late.Refresh(t.Context()), "retired")
	wantError(t, late.Overlap(t.Context(), checkpoint.GenerateKey()), "retired")
	succeed(t, late.Overlap(t.Context(), next))
	if _, _, err := appendAt(t, late, naivetree.Leaf(0)).TreeHead.OpenHead(next.Public()); err != nil || late.Keys().Next != nil {
		t.Fatalf("the late node signs with %+v: %v", late.Keys(), err)
	}
}

func TestANodeThatOnlyReadsKeepsUpWithTheHistory(t *testing.T) {
	t.Parallel()
	for _, writerKeeps := range []bool{true, false} {
		var readerAhead atomic.Int64
		config := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}
		writer := openNode(t, config)
		config.Now = func() time.Time { return time.Now().Add(time.Duration(readerAhead.Load())) }
		reader := openNode(t, config)
		appendAt(t, writer, naivetree.Leaf(0))
		succeed(t, reader.Overlap(t.Context(), nil)) // after a commit its first maintenance is behind it
		newest := appendAt(t, writer, naivetree.Leaf(1)).SignedHead
		if writerKeeps {
			succeed(t, reader.Refresh(t.Context()))
			newest = cosigned(t, newest, "w", time.Now())
			writer.Cosigned(newest, true)
			succeed(t, writer.Close(t.Context()))
			succeed(t, reader.Close(t.Context()))
		} else {
			readerAhead.Store(int64(time.Hour))
			succeed(t, reader.Refresh(t.Context()))
		}
		eventually(t, "the reader has the newest kept head", func() bool {
			kept, _ := reader.LastKept()
			return kept.Tree == newest.Tree
		})
		if kept := must(reader.View().History(t.Context(), 2, 1))(t); len(kept) != 1 || kept[0].Checkpoint != newest.Checkpoint {
			t.Errorf("the store has %+v, not %s", kept, newest.Checkpoint)
		}
	}
}

// lockWatcher counts the tiles that are read as the log's only writer, and otherwise.
type lockWatcher struct {
	storage.Store
	writing      atomic.Bool
	locked, free atomic.Int64
}

func (s *lockWatcher) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	s.writing.Store(true)
	defer s.writing.Store(false)
	return s.Store.Update(ctx, change)
}

func (s *lockWatcher) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	if s.writing.Load() {
		s.locked.Add(1)
	} else {
		s.free.Add(1)
	}
	return s.Store.ReadTile(ctx, id)
}

func TestOpeningALogDoesNotHoldUpTheOtherNodes(t *testing.T) {
	t.Parallel()
	const tiles = 20
	config := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}
	appendAt(t, openNode(t, config), naivetree.Range(0, tiles*storage.TileWidth+1)...)
	watcher := &lockWatcher{Store: config.Store}
	config.Store = watcher
	openNode(t, config)
	if locked, free := watcher.locked.Load(), watcher.free.Load(); locked > 2 || free < tiles {
		t.Fatalf("%d tiles were read under the lock, and %d outside it", locked, free)
	}
}

func TestANodeRereadsOnlyTheTilesThatAnotherHasChanged(t *testing.T) {
	t.Parallel()
	const size = storage.TileWidth + 1
	config := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}
	writer, fork := openNode(t, config), newSharedStore(t)
	appendAt(t, writer, naivetree.Range(0, size)...)
	appendAt(t, openNode(t, tlog.Config{Store: fork, Key: config.Key}), naivetree.Range(1, size+3)...)
	store := &hookedStore{Store: config.Store}
	watcher := &lockWatcher{Store: store}
	config.Store = watcher
	reader := openNode(t, config)
	succeed(t, reader.Overlap(t.Context(), nil)) // after a commit its first maintenance is behind it
	appendAt(t, writer, naivetree.Leaf(size))
	before := watcher.locked.Load() + watcher.free.Load()
	succeed(t, reader.Refresh(t.Context()))
	if read := watcher.locked.Load() + watcher.free.Load() - before; read != 1 || reader.View().Tree != writer.View().Tree {
		t.Errorf("it read %d tiles, and has %v", read, reader.View().Tree)
	}
	store.promoted.Store(&fork)
	succeed(t, reader.Refresh(t.Context()))
	wantError(t, reader.Ready(), "differs from")
}
