package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	sumdb "golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// A mirror of version 1 has no store. Its leaves are files in tileDir, laid out as in c2sp.org/tlog-tiles.
const tileDir = "tile"

func leavesOfVersion1(dir string) leafSource {
	return func(first, width uint64) ([]checkpoint.Hash, error) {
		path := filepath.Join(dir, filepath.FromSlash(wire.TilePath(sumdb.Tile{H: wire.TileHeight, N: int64(first / tiles.Width), W: int(width)})))
		if info, err := os.Stat(path); err == nil && uint64(info.Size()) != width*sumdb.HashSize {
			return nil, fmt.Errorf("%s has %d bytes, not %d hashes", path, info.Size(), width)
		}
		data, err := os.ReadFile(path)
		return storage.SplitHashes(data), err
	}
}

// migrate gives the directory to a store with the leaves of tree, from the version 1 mirror in from. It may be run again.
func migrate(ctx context.Context, from, to string, head checkpoint.SignedHead, tree checkpoint.Tree) (err error) {
	const perCommit = 256 * tiles.Width
	read := leavesOfVersion1(from)
	if err := read.check(ctx, tree); err != nil {
		return damaged(from, err)
	}
	store, err := openStore(ctx, to)
	if err != nil {
		return err
	}
	for first := uint64(0); err == nil && (first < tree.Size || first == 0); first += perCommit {
		var run []checkpoint.Hash
		err = read.each(ctx, first, min(first+perCommit, tree.Size), func(leaves []checkpoint.Hash) error {
			run = append(run, leaves...)
			return nil
		})
		if err == nil {
			err = tlog.CopyLeaves(ctx, store, head, first, run)
		}
	}
	return errors.Join(err, store.Close())
}
