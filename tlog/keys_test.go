package tlog_test

import (
	"errors"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// signs reports whether key is on all that the log signs now, and fails the test if it is on only some.
func (f *fixture) signs(key *checkpoint.PrivateKey) bool {
	f.t.Helper()
	_, appended := f.add(naivetree.Leaf(int(f.View().Tree.Size)))
	f.clock.Add(1e9)
	lookup := must(f.Lookup(f.t.Context(), naivetree.Range(0, 1)))(f.t)
	_, _, lookupErr := lookup.Signature.Open(key.Public())
	for i, view := range []*tlog.View{appended, f.Head(), must(f.ViewAt(f.t.Context(), 0))(f.t)} {
		_, _, headErr := view.TreeHead.OpenHead(key.Public())
		_, _, noteErr := view.Checkpoint.Open(testLogID, key.Public())
		if (headErr == nil) != (lookupErr == nil) || (noteErr == nil) != (lookupErr == nil) {
			f.t.Fatalf("head %d: %v, %v; lookup: %v", i, headErr, noteErr, lookupErr)
		}
	}
	return lookupErr == nil
}

func TestARotationOverlapsAndThenRetiresTheKey(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	old, next := f.config.Key, checkpoint.GenerateKey()
	wantError(t, f.HandOver(t.Context()), "no next key")
	wantError(t, f.Overlap(t.Context(), old), "use a new one")
	for _, key := range []*checkpoint.PrivateKey{next, nil, next} {
		if err := f.Overlap(t.Context(), key); err != nil || !f.signs(old) || f.signs(next) != (key != nil) {
			t.Fatalf("the overlap with %v: %v", key, err)
		}
	}
	retiring := f.View().Tree
	if err := f.HandOver(t.Context()); err != nil || f.signs(old) || !f.signs(next) {
		t.Fatalf("after the handover: %v", err)
	}
	wantError(t, f.open(), "was retired", next.Public().ID())
	f.config.Key = next
	f.mustOpen()
	wantError(t, f.Overlap(t.Context(), old), "use a new one")
	keys := f.Keys()
	if len(keys.Handovers) != 1 || keys.Handovers[0].Tree != retiring || keys.Handovers[0].From != old.Public() || keys.Next != nil || f.Ready() != nil {
		t.Errorf("got %+v, ready: %v", keys, f.Ready())
	}
}

func TestAHandoverOfUnknownOutcomeHappensOnce(t *testing.T) {
	t.Parallel()
	for _, applied := range []bool{false, true} {
		f := newFixture(t)
		old, next := f.config.Key, checkpoint.GenerateKey()
		if err := f.Overlap(t.Context(), next); err != nil {
			t.Fatal(err)
		}
		f.store.onWrite(func(*storage.Change) fault { return fault{applied: applied, err: errInjected} })
		if err := f.HandOver(t.Context()); !errors.Is(err, tlog.ErrStore) {
			t.Fatal(err)
		}
		f.store.onWrite(nil)
		if f.signs(old) == applied {
			t.Errorf("applied: %v; the old key signs: %v", applied, applied)
		}
		if err := f.HandOver(t.Context()); (err != nil) != applied || len(f.Keys().Handovers) != 1 || f.Keys().Current != next.Public() {
			t.Errorf("applied: %v; a second try gave %v and %+v", applied, err, f.Keys())
		}
	}
}

func TestOnlyTheLogsOwnSignatureStopsIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	retired := f.config.Key
	f.add(naivetree.Range(0, 5)...)
	f.config.Key = checkpoint.GenerateKey()
	if err := errors.Join(f.Overlap(t.Context(), f.config.Key), f.HandOver(t.Context())); err != nil {
		t.Fatal(err)
	}
	signed := func(key *checkpoint.PrivateKey, id string, leaves naivetree.Leaves) checkpoint.Note {
		return must(key.Sign(checkpoint.Head{LogID: id, Tree: leaves.Tree()}))(t).Checkpoint
	}
	for i, harmless := range []checkpoint.Note{
		"garbage",
		signed(f.config.Key, testLogID, naivetree.Range(0, 3)),
		signed(f.config.Key, "example.com/other", naivetree.Range(0, 9)),
		signed(retired, testLogID, naivetree.Range(0, 9)),
	} {
		if err := f.CheckSeen(t.Context(), "a witness", harmless); err != nil {
			t.Fatalf("note %d: %v", i, err)
		}
	}
	wantError(t, f.CheckSeen(t.Context(), "a witness", signed(f.config.Key, testLogID, naivetree.Range(1, 4))), "a witness holds", "size 3")
	if f.mustOpen(); !errors.Is(f.Ready(), tlog.ErrStopped) {
		t.Errorf("after a restart: %v", f.Ready())
	}
}

func TestALogMakesNoHandoverThatVerifiersWouldNotFollow(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for range trust.MaxHandovers {
		succeed(t, f.Overlap(t.Context(), checkpoint.GenerateKey()))
		succeed(t, f.HandOver(t.Context()))
	}
	last := f.Keys().Current
	succeed(t, f.Overlap(t.Context(), checkpoint.GenerateKey()))
	wantError(t, f.HandOver(t.Context()), "more than are followed")
	if f.add(naivetree.Leaf(0)); f.Keys().Current != last {
		t.Error("the refused handover took place")
	}
}
