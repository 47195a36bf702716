package mirror

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

const parallelTiles = 8

// tileDir is a directory of leaf tiles, laid out as in c2sp.org/tlog-tiles.
type tileDir string

// check fails unless the first leaves give tree.
func (d tileDir) check(ctx context.Context, tree checkpoint.Tree) error {
	var read checkpoint.TreeBuilder
	err := d.each(0, tree.Size, func(leaves []checkpoint.Hash) error {
		read.Add(leaves...)
		return context.Cause(ctx)
	})
	if err == nil && read.Tree() != tree {
		err = fmt.Errorf("its tiles give %v, where %v is recorded", read.Tree(), tree)
	}
	return err
}

// each passes visit the leaves from index from up to size, unchecked, a tile at a time. from is where a tile begins.
func (d tileDir) each(from, size uint64, visit func([]checkpoint.Hash) error) error {
	for first := from; first < size; first += tiles.Width {
		leaves, err := d.read(first, min(size-first, tiles.Width))
		if err == nil {
			err = visit(leaves)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// path is that of the width leaves from index first on.
func (d tileDir) path(first, width uint64) string {
	return filepath.Join(string(d), filepath.FromSlash(wire.TilePath(tlog.Tile{H: wire.TileHeight, N: int64(first / tiles.Width), W: int(width)})))
}

func (d tileDir) read(first, width uint64) ([]checkpoint.Hash, error) {
	path := d.path(first, width)
	if info, err := os.Stat(path); err == nil && uint64(info.Size()) != width*tlog.HashSize {
		return nil, fmt.Errorf("%s has %d bytes, not %d hashes", path, info.Size(), width)
	}
	data, err := os.ReadFile(path)
	leaves := make([]checkpoint.Hash, len(data)/tlog.HashSize)
	for i := range leaves {
		leaves[i] = checkpoint.Hash(data[i*tlog.HashSize:])
	}
	return leaves, err
}

// write makes leaves durable. first is where a tile begins.
func (d tileDir) write(first uint64, leaves []checkpoint.Hash) error {
	var writing errgroup.Group
	writing.SetLimit(parallelTiles)
	parents := map[string]bool{}
	for tile := range slices.Chunk(leaves, tiles.Width) {
		path := d.path(first, uint64(len(tile)))
		first += tiles.Width
		for dir := filepath.Dir(path); dir != string(d); {
			dir = filepath.Dir(dir)
			parents[dir] = true
		}
		writing.Go(func() error { return writeTile(path, tile) })
	}
	err := writing.Wait()
	for dir := range parents { // each may have gained a directory
		if err == nil {
			err = disk.SyncDir(dir)
		}
	}
	return err
}

func writeTile(path string, leaves []checkpoint.Hash) error {
	data := make([]byte, 0, len(leaves)*tlog.HashSize)
	for i := range leaves {
		data = append(data, leaves[i][:]...)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return disk.WriteFile(path, data, 0o644)
}

// dropPartial removes the last tile of an earlier size. One that stays does no harm.
func (d tileDir) dropPartial(size uint64) {
	if width := size % tiles.Width; width != 0 {
		path := d.path(size-width, width)
		_ = os.Remove(path)
		_ = os.Remove(filepath.Dir(path)) // only if empty
	}
}
