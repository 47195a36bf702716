package tlog_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// countingStore counts the records that are read.
type countingStore struct {
	storage.Store
	read atomic.Int64
}

func (s *countingStore) Records(ctx context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	records, err := s.Store.Records(ctx, kind, from, limit)
	s.read.Add(int64(max(len(records), 1)))
	return records, err
}

func sizesOf(heads []checkpoint.SignedHead) (sizes []uint64) {
	for _, head := range heads {
		sizes = append(sizes, head.Tree.Size)
	}
	return slices.Compact(sizes)
}

// These heads have one form each, as an earlier release or an import leaves them.
func TestATimeIsFoundAmongManyKeptHeadsWithFewReads(t *testing.T) {
	t.Parallel()
	const size = 9000
	start := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	store, key := &countingStore{Store: newSharedStore(t).Store}, checkpoint.GenerateKey()
	log := openNode(t, tlog.Config{Store: store, Key: key})
	view := appendAt(t, log, naivetree.Range(0, size)...)
	var kept []checkpoint.SignedHead
	for i := uint64(1); i < size; i++ {
		if i <= 2000 || i%1000 == 0 { // a dense stretch, and a sparse one
			tree := checkpoint.Tree{Size: i, Root: must(view.Root(t.Context(), i))(t)}
			kept = append(kept, must(key.Sign(checkpoint.Head{LogID: testLogID, Tree: tree, Time: start.Add(time.Duration(len(kept)) * time.Minute)}))(t))
		}
	}
	succeed(t, store.Update(t.Context(), func(_ context.Context, state *storage.State) (*storage.Change, error) {
		return &storage.Change{State: *state, Records: tlog.PastRecords(kept, nil)}, nil
	}))
	all := slices.Concat([]uint64{0}, sizesOf(kept), []uint64{size})
	for _, minute := range []int{1, 2, 3, 1000, 1999, 2000, 2001, 2002, 2005, 2006} {
		for _, limit := range []int{1, 3} {
			store.read.Store(0)
			split := must(view.SplitAt(t.Context(), start.Add(time.Duration(minute)*time.Minute)))(t)
			earlier, later := must(view.HeadsBelow(t.Context(), split, limit))(t), must(view.HeadsFrom(t.Context(), split, limit))(t)
			if at := minute + 1; !slices.Equal(sizesOf(earlier), all[max(at-limit, 0):at]) || !slices.Equal(sizesOf(later), all[at:min(at+limit, len(all))]) {
				t.Errorf("%d around minute %d: sizes %v and %v", limit, minute, sizesOf(earlier), sizesOf(later))
			}
			if read := store.read.Load(); read > 120 {
				t.Errorf("%d around minute %d: %d records were read", limit, minute, read)
			}
		}
	}
}

func TestAKeptTreeKeepsEachWitnesssEarliestAndLatestCosignature(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		_, view := f.add(naivetree.Leaf(0))
		offer := func(head checkpoint.SignedHead, names ...string) checkpoint.SignedHead {
			for _, name := range names {
				head = cosigned(t, head, name, time.Now())
				f.Cosigned(head, false)
			}
			return head
		}
		first := offer(view.SignedHead, "a", "b")
		time.Sleep(time.Hour)
		refreshed := offer(view.SignedHead, "a", "b")
		time.Sleep(time.Second)
		_, grown := f.add(naivetree.Leaf(1))
		// b is away when the tree is offered once more, and c is there for the first time.
		offer(f.Outgrown(1, 2)[0], "a", "c")
		f.mustOpen()
		forms := must(f.View().HeadsBelow(t.Context(), 2, 1))(t)
		if len(forms) != 2 || !forms[0].Time.Equal(view.Time) || !forms[1].Time.Equal(grown.Time) || forms[1].Superseded {
			t.Fatalf("kept %+v", forms)
		}
		if want := cosigned(t, first, "c", time.Now()); forms[0].Checkpoint != want.Checkpoint {
			t.Errorf("as first signed:\n%s\nwant\n%s", forms[0].Checkpoint, want.Checkpoint)
		}
		for name, want := range map[string]time.Time{"a": grown.Time, "b": grown.Time.Add(-time.Second), "c": grown.Time} {
			if got := forms[1].Checkpoint.WitnessedAt(must(witnessKey.Public().WitnessKey(name))(t)); !got.Equal(want) {
				t.Errorf("as last signed, %s cosigned at %v, want %v; the refresh was\n%s", name, got, want, refreshed.Checkpoint)
			}
		}
	})
}

func TestABusyLogKeepsTheLastTreeThatWasCosignedInItsMinute(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		for leaf := range 6 {
			if _, view := f.add(naivetree.Leaf(leaf)); leaf <= 3 {
				f.Cosigned(cosigned(t, view.SignedHead, "a", time.Now()), leaf <= 2)
			}
		}
		time.Sleep(time.Minute)
		if sizes, want := f.keptSizes(), []uint64{1, 3, 6}; !slices.Equal(sizes, want) {
			t.Errorf("kept sizes %v, want %v", sizes, want)
		}
	})
}

func TestReadersCannotMakeTheLogKeepEveryTree(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		for leaf := range 200 {
			f.add(naivetree.Leaf(leaf))
			f.KeepNewest(t.Context())
			if time.Sleep(time.Second / 4); leaf < 10 && f.KeepNewest(t.Context()) {
				t.Fatal("a tree was kept twice")
			}
		}
		if sizes := f.keptSizes(); len(sizes) != 1+30+4 {
			t.Errorf("in 50 seconds, these were kept: %v", sizes)
		}
	})
}

func TestBothFormsOfAKeptTreeAreCopiedAndChecked(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		f.add(naivetree.Leaf(0))
		before := *must(f.store.State(t.Context()))(t)
		time.Sleep(time.Hour)
		succeed(t, f.Overlap(t.Context(), checkpoint.GenerateKey()))
		succeed(t, f.HandOver(t.Context()))
		f.add(naivetree.Leaf(1))
		synctest.Wait()
		after := *must(f.store.State(t.Context()))(t)
		copied := func(state storage.State) (kept storage.Record) {
			succeed(t, must(tlog.ReadSnapshot(t.Context(), f.store, state))(t).Records(t.Context(), func(record storage.Record) error {
				if record.Kind == "checkpoint" && record.Key == 1 {
					kept = record
				}
				return nil
			}))
			return kept
		}
		record := copied(after)
		if bytes.Contains(copied(before).Value, []byte(`"last"`)) || !bytes.Contains(record.Value, []byte(`"last"`)) {
			t.Error("a copy must have the last form if, and only if, it has the larger tree")
		}
		for _, state := range []storage.State{before, after} {
			if faults := must(tlog.Check(t.Context(), f.store, state))(t); len(faults) > 0 {
				t.Errorf("at size %d: %q", state.Tree.Size, faults)
			}
		}

		forged := must(checkpoint.GenerateKey().Sign(checkpoint.Head{LogID: testLogID, Tree: before.Tree, Time: time.Now()}))(t)
		first, _, _ := bytes.Cut(record.Value, []byte(`"last":`))
		record.Value = fmt.Appendf(nil, `%s"last":%s}`, first, must(json.Marshal(wire.HeadOf(forged)))(t))
		succeed(t, f.store.Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) {
			return &storage.Change{State: after, Records: []storage.Record{record}}, nil
		}))
		if faults := must(tlog.Check(t.Context(), f.store, after))(t); !slices.Equal(faults, []string{"the kept head of size 1 does not bear the log's signatures"}) {
			t.Errorf("got %q", faults)
		}
	})
}
