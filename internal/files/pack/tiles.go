package pack

import (
	"archive/zip"
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	tileWidth = 1 << wire.TileHeight
	tileBytes = tileWidth * tlog.HashSize
	// levels is how many a tree of MaxLeaves has.
	levels = 4
)

// levelName is the entry that holds all the tiles of a level, end to end.
func levelName(level int) string { return fmt.Sprintf("tiles/%d", level) }

func hashesAt(level int, size uint64) uint64 { return size >> (level * wire.TileHeight) }

// rootOf returns the root over hashes, laid end to end.
func rootOf(hashes []byte) checkpoint.Hash {
	var tree checkpoint.TreeBuilder
	for hash := range slices.Chunk(hashes, tlog.HashSize) {
		tree.Add(checkpoint.Hash(hash))
	}
	return tree.Tree().Root
}

// appendParents appends the root of each full tile in hashes, and returns the rest.
func appendParents(parents, hashes []byte) (_, rest []byte) {
	for ; len(hashes) >= tileBytes; hashes = hashes[tileBytes:] {
		root := rootOf(hashes[:tileBytes])
		parents = append(parents, root[:]...)
	}
	return parents, hashes
}

func (a *Archive) takeLevel(level int, entry *zip.File) error {
	offset, err := entry.DataOffset()
	if err != nil {
		return err
	}
	if entry.Method != zip.Store || entry.CompressedSize64 != entry.UncompressedSize64 {
		return fmt.Errorf("%s is compressed", entry.Name)
	}
	a.levels[level] = *io.NewSectionReader(a.content, offset, int64(entry.UncompressedSize64))
	return nil
}

// Tile returns the hashes of a tile, unchecked. It is a source for the tile reader.
func (a *Archive) Tile(_ context.Context, tile tlog.Tile) ([]byte, error) {
	return a.hashes(tile.L, uint64(tile.N)*tileWidth, uint64(tile.W))
}

// hashes reads count hashes of a level, from the first on.
func (a *Archive) hashes(level int, first, count uint64) ([]byte, error) {
	if level >= levels || first > MaxLeaves || int64(first+count)*tlog.HashSize > a.levels[level].Size() {
		return nil, fmt.Errorf("the pack has no hash %d in %s", first, levelName(level))
	}
	data := make([]byte, count*tlog.HashSize)
	if count == 0 {
		return data, nil
	}
	_, err := a.levels[level].ReadAt(data, int64(first)*tlog.HashSize)
	return data, err
}

// CheckTree says where the pack's hashes are not those of tree.
func (a *Archive) CheckTree(tree checkpoint.Tree) error {
	if tree.Size > MaxLeaves {
		return fmt.Errorf("the pack's head has %d leaves, and a pack holds at most %d", tree.Size, MaxLeaves)
	}
	for level := range levels {
		if have, want := uint64(a.levels[level].Size()), hashesAt(level, tree.Size); have%tlog.HashSize != 0 || have/tlog.HashSize != want {
			return fmt.Errorf("%s has %d hashes, where the pack's head of %d leaves needs %d: the pack was altered",
				levelName(level), have/tlog.HashSize, tree.Size, want)
		}
	}
	for level := levels - 2; level >= 0; level-- {
		if err := a.checkFullTiles(level, hashesAt(level+1, tree.Size)); err != nil {
			return err
		}
	}
	root, err := a.root(tree.Size)
	if err == nil && root != tree.Root {
		err = fmt.Errorf("the pack's hashes do not give the root of its head (%v): a leaf from %d on was altered, or a whole tile with those above it",
			tree, tree.Size-tree.Size%tileWidth)
	}
	return err
}

func (a *Archive) checkFullTiles(level int, tiles uint64) error {
	for n := range tiles {
		tile, err := a.hashes(level, n*tileWidth, tileWidth)
		if err != nil {
			return err
		}
		parent, err := a.hashes(level+1, n, 1)
		if err != nil {
			return err
		}
		if span := uint64(tileWidth) << (level * wire.TileHeight); rootOf(tile) != checkpoint.Hash(parent) {
			return fmt.Errorf("the hashes of leaves %d to %d in %s do not give the one above them: the pack was altered",
				n*span, (n+1)*span-1, levelName(level))
		}
	}
	return nil
}

// root joins the partial tiles of all levels.
func (a *Archive) root(size uint64) (checkpoint.Hash, error) {
	root := checkpoint.EmptyTree().Root
	var below []byte
	for level := range levels {
		count := hashesAt(level, size)
		edge, err := a.hashes(level, count-count%tileWidth, count%tileWidth)
		if err != nil {
			return root, err
		}
		if len(edge) > 0 {
			root = rootOf(slices.Concat(edge, below))
			below = root[:]
		}
	}
	return root, nil
}
