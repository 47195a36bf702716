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

// witnessKey signs for every witness in these tests, under their names.
var witnessKey = checkpoint.GenerateKey()

func cosigned(t *testing.T, head checkpoint.SignedHead, name string, at time.Time) checkpoint.SignedHead {
	head.Checkpoint += checkpoint.Note(must(witnessKey.Cosign(name, head.Checkpoint, at))(t).Line)
	return head
}

func (f *fixture) keptSizes() (sizes []uint64) {
	synctest.Wait()
	for _, head := range must(f.View().History(f.t.Context(), 0, 1000))(f.t) {
		sizes = append(sizes, head.Tree.Size)
	}
	return sizes
}

func TestTheHistoryKeepsTheLastTreeOfEachMinuteAndTheFirstAfterAnIdleOne(t *testing.T) {
	withTimeStopped(t, func(t *testing.T, f *fixture) {
		if _, kept := f.LastKept(); kept {
			t.Error("an empty log published a checkpoint")
		}
		time.Sleep(time.Second)
		for leaf := range 13 {
			if leaf == 10 {
				time.Sleep(time.Hour)
			}
			f.add(naivetree.Leaf(leaf))
			time.Sleep(15 * time.Second)
		}
		f.mustOpen()
		if sizes, want := f.keptSizes(), []uint64{1, 4, 8, 10, 11, 12, 13}; !slices.Equal(sizes, want) {
			t.Errorf("kept sizes %v, want %v", sizes, want)
		}
	})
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
