package tlog_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// trailEntry takes the numbers of a leaf, a slot and a trail. 0 is no slot, or no trail.
func trailEntry(leaf, slot, trail int) tlog.Entry {
	e := tlog.Entry{Leaf: naivetree.Leaf(leaf)}
	if slot != 0 {
		e.Slot = new(naivetree.Leaf(slot))
	}
	if trail != 0 {
		e.Trail = new(naivetree.Leaf(-trail))
	}
	return e
}

func markerOf(trail int, position uint64, slotted bool) checkpoint.Hash {
	return checkpoint.Marker{Trail: checkpoint.TrailOf(naivetree.Leaf(-trail)), Position: position, Slotted: slotted}.Hash()
}

func TestWhatAnEntryOfATrailWrites(t *testing.T) {
	t.Parallel()
	leaf := naivetree.Leaf
	steps := []struct {
		name            string
		entry           tlog.Entry
		index, position uint64
		adds            naivetree.Leaves
		costs           uint64
	}{
		{"a new leaf", trailEntry(1, 0, 1), 1, 1, naivetree.Leaves{markerOf(1, 1, false), leaf(1)}, 1},
		{"a new leaf and slot", trailEntry(2, 3, 1), 4, 2, naivetree.Leaves{markerOf(1, 2, true), leaf(3), leaf(2)}, 2},
		{"that leaf without its slot", trailEntry(2, 0, 1), 4, 2, nil, 0},
		{"an entered leaf in a new slot", trailEntry(1, 4, 1), 6, 1, naivetree.Leaves{leaf(4), leaf(1)}, 2},
		{"an entered leaf without a trail", trailEntry(1, 0, 0), 1, 0, nil, 0},
		{"a plain leaf", trailEntry(5, 0, 0), 7, 0, naivetree.Leaves{leaf(5)}, 1},
		{"that leaf in its first trail", trailEntry(5, 0, 1), 7, 3, naivetree.Leaves{markerOf(1, 3, false), leaf(5)}, 0},
		{"and in a second", trailEntry(5, 0, 2), 7, 1, naivetree.Leaves{markerOf(2, 1, false), leaf(5)}, 1},
		{"a plain leaf and slot", trailEntry(6, 7, 0), 13, 0, naivetree.Leaves{leaf(7), leaf(6)}, 2},
		{"those in a trail", trailEntry(6, 7, 2), 13, 2, naivetree.Leaves{markerOf(2, 2, true), leaf(7), leaf(6)}, 0},
		{"a slot's hash as a leaf", trailEntry(3, 0, 1), 3, 4, naivetree.Leaves{markerOf(1, 4, false), leaf(3)}, 0},
		{"a leaf that is to be a slot", trailEntry(8, 0, 0), 19, 0, naivetree.Leaves{leaf(8)}, 1},
		{"a slot that is the last leaf", trailEntry(9, 8, 1), 20, 5, naivetree.Leaves{leaf(9), markerOf(1, 5, true), leaf(8), leaf(9)}, 1},
	}
	var all []tlog.Entry
	var want tlog.Placed
	var leaves naivetree.Leaves
	var cost uint64
	f := newFixture(t)
	for _, step := range steps {
		all, leaves, cost = append(all, step.entry), append(leaves, step.adds...), cost+step.costs
		want.Indexes, want.Positions = append(want.Indexes, step.index), append(want.Positions, step.position)
		view := must(f.Place(t.Context(), step.entry))(t).View
		if used := must(view.AddedIn(t.Context(), view.Time))(t); !slices.Equal(f.leaves(), leaves) || used != cost {
			t.Fatalf("%s: the log has %v, want %v. It counts %d, want %d", step.name, f.leaves(), leaves, used, cost)
		}
	}
	f.mustOpen()
	for name, f := range map[string]*fixture{"again, after a restart": f, "twice in one batch": newFixture(t)} {
		got := must(f.Place(t.Context(), slices.Repeat(all, 2)...))(t)
		if !slices.Equal(got.Indexes, slices.Repeat(want.Indexes, 2)) || !slices.Equal(got.Positions, slices.Repeat(want.Positions, 2)) || !slices.Equal(f.leaves(), leaves) {
			t.Errorf("%s: got the indexes %v and the positions %v, in %d leaves", name, got.Indexes, got.Positions, got.View.Tree.Size)
		}
	}
}

func TestALeafOrSlotWithTheTagIsRefused(t *testing.T) {
	t.Parallel()
	f, forged := newFixture(t), markerOf(1, 1, false)
	for _, entry := range []tlog.Entry{{Leaf: forged}, {Leaf: naivetree.Leaf(1), Slot: &forged}} {
		if _, err := f.Place(t.Context(), trailEntry(2, 0, 1), entry); !errors.Is(err, tlog.ErrInvalid) || len(f.leaves()) > 0 {
			t.Errorf("got %v, and %d leaves", err, len(f.leaves()))
		}
	}
}

func TestARefusalUsesNoPositionAndMarkersNoQuota(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.config.MonthlyQuota = func() uint64 { return 5 }
	f.mustOpen()
	must(f.Place(t.Context(), trailEntry(1, 2, 1), trailEntry(3, 0, 0)))(t)
	_, err := f.Place(t.Context(), trailEntry(3, 0, 1), trailEntry(4, 0, 1), trailEntry(5, 2, 1))
	if conflict, ok := errors.AsType[*tlog.SlotConflictError](err); !ok || conflict.Entry != 2 {
		t.Fatalf("a taken slot: %v", err)
	}
	_, err = f.Place(t.Context(), trailEntry(3, 0, 1), trailEntry(4, 0, 1), trailEntry(5, 0, 1), trailEntry(6, 0, 1))
	wantError(t, err, "gained 3 of its 5", "would add 3")
	f.mustOpen()
	filling := must(f.Place(t.Context(), trailEntry(5, 0, 1), trailEntry(6, 0, 1)))(t)
	late := must(f.Place(t.Context(), trailEntry(3, 0, 1)))(t)
	if got := slices.Concat(filling.Positions, late.Positions); !slices.Equal(got, []uint64{2, 3, 4}) {
		t.Errorf("got the positions %v", got)
	}
	if _, err := f.Place(t.Context(), trailEntry(3, 0, 2)); !errors.Is(err, tlog.ErrQuota) {
		t.Errorf("a logged leaf grows the log for nothing: %v", err)
	}
}

// naiveLog places entries by searching all its leaves.
type naiveLog []checkpoint.Hash

func (l *naiveLog) position(leaf checkpoint.Hash, trail checkpoint.Trail) (position, length uint64) {
	for i, hash := range *l {
		if marker, ok := checkpoint.ParseMarker(hash); ok && marker.Trail == trail {
			if length++; (*l)[marker.LeafIndex(uint64(i))] == leaf {
				position = length
			}
		}
	}
	return position, length
}

func (l *naiveLog) place(e tlog.Entry) (index, position uint64, ok bool) {
	whole := []checkpoint.Hash{e.Leaf}
	if e.Slot != nil {
		whole = []checkpoint.Hash{*e.Slot, e.Leaf}
		if len(*l) > 0 && slices.Index(*l, *e.Slot) == len(*l)-1 {
			*l = append(*l, e.Leaf)
		}
	}
	if e.Trail != nil {
		var length uint64
		if position, length = l.position(e.Leaf, checkpoint.TrailOf(*e.Trail)); position == 0 {
			position = length + 1
			*l = append(append(*l, checkpoint.Marker{Trail: checkpoint.TrailOf(*e.Trail), Position: position, Slotted: e.Slot != nil}.Hash()), whole...)
		}
	}
	if !slices.Contains(*l, whole[0]) {
		*l = append(*l, whole...)
	}
	at := slices.Index(*l, whole[0]) + len(whole) - 1
	return uint64(at), position, (*l)[at] == e.Leaf
}

// rebuilt returns a store that was given only the log's leaves, a few at a time, and its head.
func rebuilt(t *testing.T, from storage.Store, leaves []checkpoint.Hash, atOnce int) sharedStore {
	store, grown, head := newSharedStore(t), storage.State{Tree: checkpoint.EmptyTree()}, must(from.State(t.Context()))(t)
	for some := range slices.Chunk(leaves, atOnce) {
		succeed(t, store.Update(t.Context(), func(ctx context.Context, _ *storage.State) (*storage.Change, error) {
			change := must(tlog.AddLeaves(ctx, store, grown, some))(t)
			if grown = change.State; grown.Tree == head.Tree {
				change.State = *head
			}
			return change, nil
		}))
	}
	if grown.Free != head.Free {
		t.Fatalf("%d leaves are free in the copy, and %d in the log", grown.Free, head.Free)
	}
	for _, store := range []storage.Store{from, store} {
		if !must(must(tlog.ReadSnapshot(t.Context(), store, *head))(t).HasLateEntries(t.Context()))(t) || grown.LateSum != head.LateSum {
			t.Fatal("the records of late entries do not have their checksum")
		}
	}
	return store
}

func TestTrailsAgreeWithANaiveLogOnAnyNodeAndInAnyCopy(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(5, 6))
	config := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}
	var model naiveLog
	for round := range 3 {
		nodes := []*tlog.Log{openNode(t, config), openNode(t, config)}
		for range 120 {
			next, accepted := slices.Clone(model), true
			var entries []tlog.Entry
			var want [][2]uint64
			for range 1 + random.IntN(6) {
				leaf := 1 + random.IntN(60*(round+1))
				entry := trailEntry(leaf, []int{0, 0, 0, 1000 + leaf, 1000 + leaf, 1000 + random.IntN(500), 0, leaf + 1}[random.IntN(8)], random.IntN(4))
				index, position, ok := next.place(entry)
				entries, want, accepted = append(entries, entry), append(want, [2]uint64{index, position}), accepted && ok
			}
			got, err := nodes[random.IntN(2)].Place(t.Context(), entries...)
			if _, conflict := errors.AsType[*tlog.SlotConflictError](err); conflict && !accepted {
				continue
			}
			if model = next; err != nil || !accepted || got.View.Tree != naivetree.Leaves(model).Tree() {
				t.Fatalf("round %d: got %+v (%v), want %v in %d leaves", round, got, err, want, len(model))
			}
			for i, position := range append(got.Positions, make([]uint64, len(want)-len(got.Positions))...) {
				if [2]uint64{got.Indexes[i], position} != want[i] {
					t.Fatalf("round %d: got %v and %v, want %v", round, got.Indexes, got.Positions, want)
				}
			}
		}
		config.Store = rebuilt(t, config.Store, model, []int{1, 7, 1000}[round])
	}
}

func TestANodeFindsTheNextPositionHoweverFarItIsBehind(t *testing.T) {
	t.Parallel()
	config := tlog.Config{Store: newSharedStore(t), Key: checkpoint.GenerateKey()}
	busy, idle, length := openNode(t, config), openNode(t, config), 0
	for _, meanwhile := range []int{1, 300, 5000} {
		var entries []tlog.Entry
		for range meanwhile {
			length++
			entries = append(entries, trailEntry(length, 0, 1))
		}
		must(busy.Place(t.Context(), entries...))(t)
		length++
		if got := must(idle.Place(t.Context(), trailEntry(length, 0, 1)))(t).Positions[0]; got != uint64(length) {
			t.Errorf("after %d entries on another node, the position is %d, want %d", meanwhile, got, length)
		}
	}
}

func TestManyLateEntriesAreFoundAgain(t *testing.T) {
	t.Parallel()
	f, leaves := newFixture(t), naivetree.Range(1, 1500)
	f.add(leaves...)
	var entries []tlog.Entry
	for i := range 2 * len(leaves) {
		entries = append(entries, trailEntry(1+i/2, 0, 1+i%2))
	}
	want := must(f.Place(t.Context(), entries...))(t)
	for _, stride := range []int{1, 7, 1001} {
		var some []tlog.Entry
		for i := 0; i < len(entries); i += stride {
			some = append(some, entries[i])
		}
		got := must(f.Place(t.Context(), some...))(t)
		if last := len(some) - 1; got.View.Tree != want.View.Tree || got.Positions[last] != want.Positions[last*stride] {
			t.Errorf("a repeat of one entry in %d left %v, want %v", stride, got.View.Tree, want.View.Tree)
		}
	}
}
