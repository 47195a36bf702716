package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// TrailLength returns how many entries a trail has in the log's newest tree. That the last one is
// there is proved; that no other follows is the log's signed word.
func (c *Client) TrailLength(ctx context.Context, trail checkpoint.Trail) (uint64, error) {
	head, err := c.Head(ctx)
	if err == nil {
		_, err = c.connectFor(ctx, "trails")
	}
	if err != nil {
		return 0, err
	}
	lengths, err := c.trails().Lengths(ctx, trust.TrailAt{Trail: trail, Size: head.Tree.Size})
	if err != nil {
		return 0, err
	}
	return lengths[0], nil
}

// TrailEntries yields, in runs, the entries of a trail from position first to last, which must lie from 1 to
// its [Client.TrailLength]. Each is proved to be in the tree. An error comes last. It matches [ErrCheckFailed]
// if a position is absent or out of order. Only [Client.Leaves] can show that a marker was written twice.
func (c *Client) TrailEntries(ctx context.Context, trail checkpoint.Trail, first, last uint64) iter.Seq2[[]checkpoint.TrailEntry, error] {
	return func(yield func([]checkpoint.TrailEntry, error) bool) {
		if first > last {
			return
		}
		// A position that the trail has yet to reach is the caller's mistake, and no gap of the log's.
		length, err := c.TrailLength(ctx, trail)
		if err == nil && (first == 0 || last > length) {
			err = fmt.Errorf("the trail has %d entries, numbered from 1, so it has no positions %d to %d", length, first, last)
		}
		if err != nil {
			yield(nil, err)
			return
		}
		c.trails().Entries(ctx, trail, first, last)(yield)
	}
}

func (c *Client) trails() trust.TrailLookup {
	find := func(ctx context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error) {
		found, err := c.Lookup(ctx, hashes)
		return found.Indexes, err
	}
	return trust.TrailLookup{Find: find, LeavesAt: c.LeavesAt}
}

// claimedEntry is the log's word that an entry with a trail, which it has at index, is at position.
func (s *session) claimedEntry(entry Entry, index, position uint64) (checkpoint.TrailEntry, error) {
	marker := checkpoint.Marker{Trail: checkpoint.TrailOf(*entry.Trail), Position: position, Slotted: entry.Slot != nil}
	claimed := checkpoint.TrailEntry{Marker: marker, Index: index, Leaf: entry.Leaf}
	switch {
	case position == 0:
		return claimed, remedy.Reword(errors.ErrUnsupported,
			"the log at %s is of a release that has no trails, so it logged the leaf but entered it in none: its operator must upgrade logd", s.server.Base)
	case position > checkpoint.MaxPosition:
		return claimed, notAtPosition(claimed)
	}
	return claimed, nil
}

func notAtPosition(claimed checkpoint.TrailEntry) error {
	return trust.Failedf("the log says that leaf %s has position %d in its trail, but its signed tree does not have it there",
		printable.Short(claimed.Leaf.String()), claimed.Position)
}

// provePosition checks the position that came with a proof.
func (s *session) provePosition(ctx context.Context, entry Entry, proof Proof) error {
	claimed, err := s.claimedEntry(entry, proof.Inclusion.LeafIndex, proof.Position)
	if err != nil {
		return err
	}
	if !claimed.Slotted && claimed.Index%2 == 1 && proof.Inclusion.Hashes[0] == claimed.Hash() {
		return nil // the marker is the first sibling
	}
	return s.checkPositions(ctx, proof.Head.Tree, []checkpoint.TrailEntry{claimed})
}

// checkPositions requires that tree has each leaf after the marker of its position. Each is known to be at its Index.
func (s *session) checkPositions(ctx context.Context, tree checkpoint.Tree, claimed []checkpoint.TrailEntry) error {
	indexes := make([]uint64, len(claimed))
	for i, entry := range claimed {
		indexes[i] = entry.MarkerIndex() // beyond any tree, if there is no room for it
	}
	before, err := s.tiles.LeavesAt(ctx, tree, indexes)
	if err != nil {
		return err
	}
	// A leaf that was logged before is entered at another index than its first, or with another slot.
	elsewhere := slices.DeleteFunc(claimed, func(e checkpoint.TrailEntry) bool { return before[e.MarkerIndex()] == e.Hash() })
	markers := make([]checkpoint.Hash, 0, 2*len(elsewhere))
	for _, entry := range elsewhere {
		other := entry.Marker
		other.Slotted = !other.Slotted
		markers = append(markers, entry.Hash(), other.Hash())
	}
	leafIndexes := map[checkpoint.Hash]uint64{}
	err = s.lookup(ctx, markers, func(head checkpoint.SignedHead, claims []claim) error {
		for _, c := range claims {
			marker, _ := checkpoint.ParseMarker(c.leaf)
			leafIndexes[c.leaf] = marker.LeafIndex(c.index)
		}
		return s.checkClaims(ctx, head.Tree, claims)
	})
	if err != nil {
		return err
	}
	leaves, err := s.tiles.LeavesAt(ctx, tree, slices.Collect(maps.Values(leafIndexes)))
	if err != nil {
		return err
	}
	for i, entry := range elsewhere {
		holds := func(marker checkpoint.Hash) bool {
			index, found := leafIndexes[marker]
			return found && index < tree.Size && leaves[index] == entry.Leaf
		}
		if !slices.ContainsFunc(markers[2*i:][:2], holds) {
			return notAtPosition(entry)
		}
	}
	return nil
}
