package client_test

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

var issuerKey = checkpoint.GenerateKey().Public()

func inTrail(e client.Entry) client.Entry {
	e.Trail = new(issuerKey.TrailID())
	return e
}

// trailEntries, in a log of three leaves, are new, slotted, logged before, and entered before without that slot.
var trailEntries = []client.Entry{inTrail(entry(10)), inTrail(slotted(20, 11)), inTrail(entry(0)), inTrail(slotted(21, 10))}

func TestPositionsAreReturnedAndTrailsRead(t *testing.T) {
	c, ctx := newSite(t, 3).connect(t, client.Config{}), t.Context()
	want := []client.Placed{{Index: 4, Position: 1}, {Index: 7, Position: 2}, {Index: 0, Position: 3}, {Index: 11, Position: 1}, {Index: 1}}
	all := append(slices.Clone(trailEntries), entry(1))
	for i, e := range all {
		proof, err := c.Append(ctx, e)
		if check(t, err); proof.Inclusion.LeafIndex != want[i].Index || proof.Position != want[i].Position {
			t.Errorf("entry %d is at %d, with position %d", i, proof.Inclusion.LeafIndex, proof.Position)
		}
	}
	if got, err := c.PlaceBatch(ctx, all); err != nil || !slices.Equal(got, want) {
		t.Errorf("the batch gives %v (%v)", got, err)
	}
	read := func(first, last uint64) (leaves []checkpoint.Hash, err error) {
		for run, failure := range c.TrailEntries(ctx, issuerKey.Trail(), first, last) {
			for _, e := range run {
				leaves = append(leaves, e.Leaf)
			}
			err = failure
		}
		return leaves, err
	}
	if got, err := read(2, 3); err != nil || !slices.Equal(got, []checkpoint.Hash{naivetree.Leaf(11), naivetree.Leaf(0)}) {
		t.Errorf("the trail ends with %v (%v)", got, err)
	}
	wantUnchecked(t, errOf(read(1, 4)), "has 3 entries")
	wantUnchecked(t, errOf(read(0, 3)), "numbered from 1")
}

func TestFalsePositions(t *testing.T) {
	s, ctx := newSite(t, 3), t.Context()
	check(t, errOf(s.connect(t, client.Config{}).AppendBatch(ctx, trailEntries)))
	const words = "does not have it there"
	for i, e := range trailEntries {
		tell(t, s, "/append", func(c *client.Client) error { return errOf(c.Append(ctx, e)) }, map[string]lie[wire.Proof]{
			"another's position": {func(a *wire.Proof) { a.Position = a.Position%3 + 1 }, words},
			"an unused position": {func(a *wire.Proof) { a.Position = 4 }, words},
			"one that overflows": {func(a *wire.Proof) { a.Position += checkpoint.MaxPosition + 1 }, words},
		})
		tell(t, s, "/append-batch", func(c *client.Client) error { return errOf(c.AppendBatch(ctx, trailEntries)) }, map[string]lie[wire.Batch]{
			"another's position": {func(a *wire.Batch) { a.Positions[i] = a.Positions[i]%3 + 1 }, words},
			"too few positions":  {func(a *wire.Batch) { a.Positions = a.Positions[1:] }, "3 positions for 4"},
		})
	}
}

func TestALogThatIgnoresTrailsIsNotTakenForOneThatHasThem(t *testing.T) {
	s, ctx := newSite(t, 0), t.Context()
	c := s.connect(t, client.Config{})
	s.serve(alter(t, s.log, "/append", func(a *wire.Proof) { a.Position = 0 }))
	single := errOf(c.Append(ctx, trailEntries[0]))
	s.serve(alter(t, s.log, "/append-batch", func(a *wire.Batch) { a.Positions = nil }))
	for _, err := range []error{single, errOf(c.AppendBatch(ctx, trailEntries))} {
		if !errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "upgrade logd") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMarkerThatTheProofShowsCostsNoRequest(t *testing.T) {
	s := newSite(t, 0)
	c := s.connect(t, client.Config{})
	var tiles, lookups atomic.Int64
	s.serve(count(count(s.log, "/tile", &tiles), "/lookup", &lookups))
	for n := range 5 {
		check(t, errOf(c.Append(t.Context(), inTrail(entry(n)))))
	}
	if tiles.Load()+lookups.Load() > 0 {
		t.Errorf("%d tiles and %d lookups were asked for", tiles.Load(), lookups.Load())
	}
}

func TestAFewSlottedEntriesAreProvedByTheirAnswerAlone(t *testing.T) {
	s := newSite(t, 0)
	c := s.connect(t, client.Config{})
	check(t, errOf(c.Head(t.Context())))
	var requests atomic.Int64
	s.serve(count(s.log, "", &requests))
	const batches = 60 // every alignment, and past the first tile
	n := 0
	for i := range batches {
		var batch []client.Entry
		var want []client.Placed
		for range 1 + i%3 {
			batch, want = append(batch, inTrail(slotted(1000+n, n))), append(want, client.Placed{Index: uint64(3*n + 2), Position: uint64(n + 1)})
			n++
		}
		if placed, err := c.PlaceBatch(t.Context(), batch); err != nil || !slices.Equal(placed, want) {
			t.Fatalf("batch %d gives %v (%v), want %v", i, placed, err, want)
		}
	}
	if requests.Load() != batches {
		t.Errorf("%d batches took %d requests", batches, requests.Load())
	}
}

func TestAnEntryThatTheLogChangedIsNotTakenAsProved(t *testing.T) {
	sent := []client.Entry{inTrail(slotted(20, 10)), inTrail(slotted(21, 11))}
	sent[1].Trail = new(naivetree.Leaf(31))
	for size := range 4 {
		for _, changed := range []checkpoint.Hash{*sent[0].Trail, *sent[0].Slot, sent[0].Leaf, *sent[1].Trail, *sent[1].Slot, sent[1].Leaf} {
			s := newSite(t, size)
			s.serve(divert(s.log, "/append-batch", func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(strings.NewReader(strings.Replace(string(body), changed.String(), naivetree.Leaf(99).String(), 1)))
				s.log.ServeHTTP(w, r)
			}))
			if err := errOf(s.connect(t, client.Config{}).AppendBatch(t.Context(), sent)); !errors.Is(err, client.ErrCheckFailed) {
				t.Errorf("after %d leaves, with %v changed: got %v", size, changed, err)
			}
		}
	}
	s := newSite(t, 3)
	tell(t, s, "/append-batch", func(c *client.Client) error { return errOf(c.AppendBatch(t.Context(), sent)) }, map[string]lie[wire.Batch]{
		"another index":    {func(a *wire.Batch) { a.Indexes[0]++ }, "index"},
		"another position": {func(a *wire.Batch) { a.Positions[1]++ }, "does not have it there"},
	})
}
