package bolt

import (
	"context"
	"encoding/binary"
	"fmt"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/storage"
)

const hashBytes = len(checkpoint.Hash{})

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
	value := make([]byte, 0, len(tile.Hashes)*hashBytes)
	for i := range tile.Hashes {
		value = append(value, tile.Hashes[i][:]...)
	}
	key := tileKey(tile.ID)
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
		if err == nil && len(value)/hashBytes <= first {
			err = fmt.Errorf("%w: hashes are missing", storage.ErrDamaged)
		}
		if err != nil {
			return err
		}
		hashes = make([]checkpoint.Hash, min(most, len(value)/hashBytes-first))
		for i := range hashes {
			hashes[i] = checkpoint.Hash(value[(first+i)*hashBytes:])
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("tile %d of level %d: %w", id.Index, id.Level, err)
	}
	return hashes, nil
}
