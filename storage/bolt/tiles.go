package bolt

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/storage"
)

func tileKey(id storage.TileID) []byte {
	return binary.BigEndian.AppendUint64([]byte{id.Level}, id.Index)
}

func partialBucket(id storage.TileID) []byte {
	if id.Level == 0 {
		return headBucket
	}
	return edgeBucket
}

func writeTile(tx *bbolt.Tx, tile storage.Tile) error {
	key, value := tileKey(tile.ID), storage.JoinHashes(tile.Hashes)
	if len(tile.Hashes) < storage.TileWidth {
		return boltfile.Put(tx, partialBucket(tile.ID), key, value)
	}
	if partial := tx.Bucket(partialBucket(tile.ID)); partial != nil {
		if err := partial.Delete(key); err != nil {
			return err
		}
	}
	return boltfile.Put(tx, tilesBucket, key, value)
}

// ReadTile implements [storage.Store].
func (s *Store) ReadTile(_ context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	return s.readHashes(id, 0, storage.TileWidth)
}

// readHashes returns between one and most hashes of a tile, starting at first.
func (s *Store) readHashes(id storage.TileID, first, most int) (hashes []checkpoint.Hash, err error) {
	err = s.file.View(func(tx *bbolt.Tx) error {
		key := tileKey(id)
		value, err := boltfile.Get(tx, tilesBucket, key)
		if err == nil && value == nil {
			value, err = boltfile.Get(tx, partialBucket(id), key)
		}
		if err == nil && len(value)/storage.HashBytes <= first {
			err = fmt.Errorf("%w: hashes are missing", storage.ErrDamaged)
		}
		if err != nil {
			return err
		}
		hashes = storage.SplitHashes(value[first*storage.HashBytes : min(len(value), (first+most)*storage.HashBytes)])
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("tile %d of level %d: %w", id.Index, id.Level, err)
	}
	return hashes, nil
}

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
