package tlog_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestTheHistoryKeepsOneHeadInFiveMinutes(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		if _, kept := f.LastKept(); kept {
			t.Error("an empty log published a checkpoint")
		}
		for minute := range 13 {
			f.clock.Store(int64(minute) * int64(time.Minute+time.Second))
			f.add(naivetree.Leaf(minute))
			synctest.Wait() // or the sequencer may see the next time before the next leaf
		}
		f.mustOpen()
		var sizes []uint64
		for _, head := range must(f.View().History(t.Context(), 0, 100))(t) {
			sizes = append(sizes, head.Tree.Size)
		}
		if want := []uint64{1, 6, 11, 13}; !slices.Equal(sizes, want) {
			t.Errorf("kept sizes %v, want %v", sizes, want)
		}
	})
}

func TestAKeptHeadKeepsItsFirstCosignatures(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	offer := func(view *tlog.View, lines checkpoint.Note) {
		head := view.SignedHead
		head.Checkpoint += lines
		f.Cosigned(head)
	}
	var views []*tlog.View
	for i := range 3 {
		_, view := f.add(naivetree.Leaf(i))
		offer(view, "— a first\n")
		offer(view, "— a first\n— b late\n")
		offer(view, "— a refreshed\n— b refreshed\n")
		views = append(views, view)
	}
	f.mustOpen()
	kept := must(f.View().History(t.Context(), 0, 100))(t)
	for i, view := range []*tlog.View{views[0], views[2]} {
		if want := view.Checkpoint + "— a first\n— b late\n"; len(kept) != 2 || kept[i].Checkpoint != want || !kept[i].Time.Equal(view.Time) {
			t.Fatalf("kept %+v", kept)
		}
	}
}

func TestLeavesAreCountedByMonth(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	year := time.Now().Year() + 1
	month := func(n time.Month) time.Time { return time.Date(year, n, 15, 0, 0, 0, 0, time.UTC) }
	f.clock.Store(int64(time.Until(month(1))))
	f.add(naivetree.Range(0, 3)...)
	f.add(naivetree.Range(2, 5)...)
	f.clock.Store(int64(time.Until(month(3))))
	f.add(naivetree.Range(5, 7)...)
	for i, want := range []uint64{5, 0, 2, 0} {
		if got := must(f.View().AddedIn(t.Context(), month(time.Month(i+1))))(t); got != want {
			t.Errorf("month %d has %d leaves, want %d", i+1, got, want)
		}
	}
}

func TestAShortMonthRecordIsDamage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	err := f.store.Update(t.Context(), func(_ context.Context, state *storage.State) (*storage.Change, error) {
		return &storage.Change{State: *state, Records: []storage.Record{{Kind: "month", Key: 202601, Value: []byte{1}}}}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	_, err = tlog.AddedIn(t.Context(), f.store, 1, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	wantError(t, err, "damaged", "202601")
	wantError(t, f.open(), "damaged", "202601")
}
