package mirror

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// storeDir keeps the store from making a mirror look like a data directory.
const storeDir = "store"

// openStore waits for those who are reading the mirror.
func openStore(ctx context.Context, dir string) (*bolt.Store, error) {
	dir = filepath.Join(dir, storeDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for {
		store, err := bolt.Open(dir, slog.New(slog.DiscardHandler))
		if errors.Is(err, disk.ErrInUse) && ctx.Err() == nil {
			continue // each try waits a second
		}
		if err != nil {
			return nil, err
		}
		// Anyone may read a log's hashes, so others may verify from the mirror.
		if err := errors.Join(os.Chmod(filepath.Join(dir, bolt.FileName), 0o644), disk.SyncDir(filepath.Dir(dir))); err != nil {
			return nil, errors.Join(err, store.Close())
		}
		return store, nil
	}
}

// leafSource returns, unchecked, the width leaves from the start of a tile on.
type leafSource func(first, width uint64) ([]checkpoint.Hash, error)

func leavesIn(ctx context.Context, store storage.Store) leafSource {
	return func(first, width uint64) ([]checkpoint.Hash, error) {
		leaves, err := store.ReadTile(ctx, storage.TileID{Index: first / tiles.Width})
		if err == nil && uint64(len(leaves)) < width {
			err = fmt.Errorf("%w: it ends at leaf %d", storage.ErrDamaged, first+uint64(len(leaves)))
		}
		if err != nil {
			return nil, err
		}
		return leaves[:width], nil
	}
}

// each passes visit the leaves from index from up to size, a tile at a time. from is where a tile begins.
func (read leafSource) each(ctx context.Context, from, size uint64, visit func([]checkpoint.Hash) error) error {
	for first := from; first < size; first += tiles.Width {
		leaves, err := read(first, min(size-first, tiles.Width))
		if err == nil {
			err = visit(leaves)
		}
		if err != nil || ctx.Err() != nil {
			return errors.Join(err, context.Cause(ctx))
		}
	}
	return nil
}

// check fails unless the first leaves give tree.
func (read leafSource) check(ctx context.Context, tree checkpoint.Tree) error {
	var built checkpoint.TreeBuilder
	err := read.each(ctx, 0, tree.Size, func(leaves []checkpoint.Hash) error {
		built.Add(leaves...)
		return nil
	})
	if err == nil && built.Tree() != tree {
		err = fmt.Errorf("its leaves give %v, where %v is recorded", built.Tree(), tree)
	}
	return err
}

// damaged advises no repair: the mirror may be the only copy of a history that the log now denies.
func damaged(dir string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("the mirror in %s is damaged (%w): restore it, or move it aside to start afresh", dir, err)
}
