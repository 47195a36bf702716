package bolt

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const spanWidth = storage.SpanWidth

var _ storage.SpanReader = (*Store)(nil)

// span is leaves that are committed, and so never change.
type span struct {
	first  uint64
	leaves []checkpoint.Hash
}

// recentSpans keeps the neighbours of leaves that were just found, since their proofs are asked for next.
type recentSpans [64]atomic.Pointer[span]

func (r *recentSpans) place(first uint64) *atomic.Pointer[span] {
	return &r[first/spanWidth%uint64(len(r))]
}

// leaves returns the leaves from..to-1 that are in the same tile as the first.
func (s *Store) leaves(from, to uint64) ([]checkpoint.Hash, error) {
	id, first := storage.TileID{Index: from / storage.TileWidth}, from-from%spanWidth
	if to-from > 1 || first+spanWidth > s.size() {
		return s.readHashes(id, int(from%storage.TileWidth), int(min(to-from, storage.TileWidth)))
	}
	leaves, err := s.readHashes(id, int(first%storage.TileWidth), spanWidth)
	if err != nil || len(leaves) < spanWidth {
		return s.readHashes(id, int(from%storage.TileWidth), 1) // which names the damage, if it touches this leaf
	}
	s.recent.place(first).Store(&span{first, leaves})
	return leaves[from-first:][:1:1], nil
}

// ReadSpan returns up to count hashes of a tile from the first-th on, without copying the rest.
func (s *Store) ReadSpan(_ context.Context, id storage.TileID, first, count int) ([]checkpoint.Hash, error) {
	index := id.Index*storage.TileWidth + uint64(first)
	if recent := s.recent.place(index).Load(); id.Level == 0 && count == spanWidth && recent != nil && recent.first == index {
		return slices.Clone(recent.leaves), nil
	}
	return s.readHashes(id, first, count)
}
