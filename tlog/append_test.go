package tlog_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestARepeatedLeafKeepsItsFirstIndex(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Range(0, 3)...)
	repeated := naivetree.Leaf(3)
	var senders sync.WaitGroup
	for range 50 {
		senders.Go(func() {
			if indexes, _, err := logtest.Append(t.Context(), f.Log, tlog.Entry{Leaf: repeated}); err != nil || indexes[0] != 3 {
				t.Errorf("got %v, %v", indexes, err)
			}
		})
	}
	senders.Wait()
	f.close()
	if err := os.RemoveAll(filepath.Join(f.dir, "index")); err != nil {
		t.Fatal(err)
	}
	f.mustOpen()
	if indexes, view := f.add(repeated, naivetree.Leaf(4), naivetree.Leaf(4)); !slices.Equal(indexes, []uint64{3, 4, 4}) || view.Tree.Size != 5 {
		t.Errorf("got indexes %v in %v", indexes, view.Tree)
	}
}

// placeInList is the slot rule, as plainly as it can be put.
func placeInList(list naivetree.Leaves, entries []tlog.Entry) (_ naivetree.Leaves, indexes []uint64, conflict int) {
	grown := slices.Clone(list)
	for i, e := range entries {
		first := e.Leaf
		if e.Slot != nil {
			first = *e.Slot
		}
		if !slices.Contains(grown, first) {
			grown = append(grown, first)
		}
		at := slices.Index(grown, first)
		if e.Slot != nil {
			if at++; at == len(grown) {
				grown = append(grown, e.Leaf)
			}
			if grown[at] != e.Leaf {
				return list, nil, i
			}
		}
		indexes = append(indexes, uint64(at))
	}
	return grown, indexes, -1
}

func TestSlotsFollowTheRuleOnRandomBatches(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	random := rand.New(rand.NewPCG(3, 4))
	var list naivetree.Leaves
	conflicts := 0
	for round := range 600 {
		// Leaves and slots come from one small, moving pool, so that they meet.
		entries := make([]tlog.Entry, 1+random.IntN(3))
		for i := range entries {
			pair := random.Perm(8)
			entries[i].Leaf = naivetree.Leaf(round + pair[0])
			if random.IntN(2) == 0 {
				entries[i].Slot = new(naivetree.Leaf(round + pair[1]))
			}
		}
		grown, want, wantConflict := placeInList(list, entries)
		list = grown
		got, _, err := f.Append(t.Context(), entries...)
		if conflict, ok := errors.AsType[*tlog.SlotConflictError](err); ok && conflict.Entry == wantConflict {
			conflicts++
		} else if err != nil || !slices.Equal(got, want) {
			t.Fatalf("round %d: got %v, %v; want %v, conflict at %d", round, got, err, want, wantConflict)
		}
	}
	if !slices.Equal(f.leaves(), list) || conflicts == 0 {
		t.Errorf("the log has %d leaves, the list %d, after %d conflicts", f.View().Tree.Size, len(list), conflicts)
	}
}

func TestInvalidBatchesChangeNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	leaf := naivetree.Leaf(0)
	for name, entries := range map[string][]tlog.Entry{
		"empty":    nil,
		"too many": entriesOf(naivetree.Range(0, 10_001)...),
		"own slot": {{Leaf: naivetree.Leaf(1)}, {Leaf: leaf, Slot: &leaf}},
	} {
		if _, _, err := f.Append(t.Context(), entries...); !errors.Is(err, tlog.ErrInvalid) || f.View().Tree.Size != 0 {
			t.Errorf("%s: %v, size %d", name, err, f.View().Tree.Size)
		}
	}
}

// stall holds a commit of leaf just before its write, until the returned function is called.
func (f *fixture) stall(leaf checkpoint.Hash, commits *atomic.Int32) (release func()) {
	entered, released, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	f.store.onWrite(func(change *storage.Change) fault {
		if len(change.Leaves) > 0 && commits.Add(1) == 1 {
			close(entered)
			<-released
		}
		return fault{}
	})
	log := f.Log
	go func() {
		defer close(answered)
		if _, _, err := log.Append(context.Background(), tlog.Entry{Leaf: leaf}); err != nil {
			f.t.Error(err)
		}
	}()
	<-entered
	return func() {
		select {
		case <-answered:
			f.t.Error("an append was answered before its write")
		default:
		}
		close(released)
		<-answered
	}
}

// enqueue leaves entries in the queue, as a caller that has given up does.
func (f *fixture) enqueue(leaves ...checkpoint.Hash) error {
	gone, cancel := context.WithCancel(context.Background())
	cancel()
	if _, _, err := f.Append(gone, entriesOf(leaves...)...); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func TestWhatQueuesDuringACommitSharesTheNext(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		var commits atomic.Int32
		release := f.stall(naivetree.Leaf(0), &commits)
		for _, leaf := range naivetree.Range(1, 100) {
			if err := f.enqueue(leaf); err != nil {
				t.Fatal(err)
			}
		}
		if size := f.Head().Tree.Size; size != 0 {
			t.Errorf("a head of size %d was signed before its commit", size)
		}
		release()
		f.mustOpen() // closing commits what was accepted
		if !slices.Equal(f.leaves(), naivetree.Range(0, 100)) || commits.Load() != 2 {
			t.Errorf("%d leaves took %d commits", f.View().Tree.Size, commits.Load())
		}
	})
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		release := f.stall(naivetree.Leaf(0), new(atomic.Int32))
		batch := slices.Repeat([]checkpoint.Hash{naivetree.Leaf(1)}, 10_000)
		for range 5 {
			if err := f.enqueue(batch...); err != nil {
				t.Error(err)
			}
		}
		if err := f.enqueue(naivetree.Leaf(2)); !errors.Is(err, tlog.ErrOverloaded) {
			t.Errorf("got %v", err)
		}
		release()
		closed := f.Log
		f.mustOpen()
		if _, _, err := closed.Append(t.Context(), tlog.Entry{}); !errors.Is(err, tlog.ErrClosed) || f.View().Tree.Size != 2 {
			t.Errorf("after closing: %v, size %d", err, f.View().Tree.Size)
		}
	})
}

func TestACallerThatGaveUpMayReuseItsEntries(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		release := f.stall(naivetree.Leaf(0), new(atomic.Int32))
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		entries := []tlog.Entry{{Leaf: naivetree.Leaf(1)}, {Slot: new(naivetree.Leaf(2)), Leaf: naivetree.Leaf(3)}}
		if _, _, err := f.Append(gone, entries...); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
		entries[0].Leaf, *entries[1].Slot = naivetree.Leaf(8), naivetree.Leaf(9)
		release()
		f.mustOpen()
		if got := f.leaves(); !slices.Equal(got, naivetree.Range(0, 4)) {
			t.Errorf("the log holds other leaves than were sent: %v", got)
		}
	})
}
