package client_test

import (
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestHeadsAroundGoesOutwardUntilOneIsWanted(t *testing.T) {
	t.Parallel()
	s, clock := newSite(t, 1), clocktest.At(time.Date(2026, 3, 4, 0, 0, 30, 0, time.UTC))
	log := logtest.Start(t, logtest.Options{LogID: logID, Key: s.key, Now: clock.Now})
	at := clock.Now().Add(29*time.Minute + time.Second)
	for leaf := range 60 {
		_, _, err := logtest.Append(t.Context(), log.Log, tlog.Entry{Leaf: naivetree.Leaf(leaf)})
		check(t, err)
		clock.Advance(time.Minute)
	}
	var requests atomic.Int64
	s.serve(count(log.Handler, "heads", &requests))
	c := s.connect(t, client.Config{})
	within := func(least, most uint64) func(checkpoint.SignedHead) bool {
		return func(head checkpoint.SignedHead) bool { return least <= head.Tree.Size && head.Tree.Size <= most }
	}
	expect := func(early, late func(checkpoint.SignedHead) bool, wantRequests int64, want ...uint64) {
		t.Helper()
		requests.Store(0)
		heads, err := c.HeadsAround(t.Context(), at, early, late)
		var sizes []uint64
		for _, head := range heads {
			sizes = append(sizes, head.Tree.Size)
		}
		if sizes = slices.Compact(sizes); err != nil || !slices.Equal(sizes, want) || requests.Load() != wantRequests {
			t.Errorf("sizes %v in %d requests (%v), want %v in %d", sizes, requests.Load(), err, want, wantRequests)
		}
	}
	expect(nil, nil, 1, 29, 30, 31, 32)
	expect(within(0, 30), within(31, 60), 1, 29, 30, 31, 32)
	expect(within(0, 3), within(40, 60), 4, 3, 29, 30, 31, 32, 40)
	expect(within(99, 99), within(60, 60), 5, 29, 30, 31, 32, 60)

	replace := func(head checkpoint.SignedHead) {
		s.serve(count(alter(t, log.Handler, "heads", func(answer *wire.Heads) {
			answer.Heads = append(answer.Heads[2:], wire.KeptHead{Tree: head.Tree, Head: wire.HeadOf(head)})
		}), "heads", &requests))
	}
	other := checkpoint.Head{LogID: logID, Tree: naivetree.Range(1, 40).Tree(), Time: at}
	stranger, err := checkpoint.GenerateKey().Sign(other)
	check(t, err)
	replace(stranger)
	expect(nil, nil, 1, 30, 31, 32)
	replace(s.sign(t, other))
	if _, err := c.HeadsAround(t.Context(), at, nil, nil); !errors.Is(err, client.ErrCheckFailed) {
		t.Errorf("a head of another history: %v", err)
	}
	s.serve(count(divert(log.Handler, "heads", http.NotFound), "heads", &requests))
	expect(within(0, 3), within(40, 60), 1)
}
