// Package tiles reads a tree's hashes from its c2sp.org/tlog-tiles tiles, wherever those
// come from. All that it returns has been checked against the tree's root.
package tiles

import (
	"context"
	"iter"
	"slices"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	// Width is the number of hashes in a full tile.
	Width = 1 << wire.TileHeight
	// cachedTiles, of at most 8 KiB each, are 16 MiB.
	cachedTiles = 2048
	// perRead bounds the tiles in memory when every leaf has its own.
	perRead = 1024
	// leavesPerRun is 2 MiB of hashes.
	leavesPerRun = 256 * Width
)

// Source returns the hashes of a tile, end to end and unchecked. It is called concurrently.
type Source func(ctx context.Context, tile tlog.Tile) ([]byte, error)

// Reader reads the trees of one log. A tile that is not the tree's gives an error that
// matches [trust.ErrCheckFailed]; one that cannot be had gives the source's error.
// It is safe for concurrent use.
type Reader struct {
	height int
	fetch  Spans
	// spans, unless nil, reads scattered hashes, until the log turns out to serve none.
	spans   *Reader
	noSpans atomic.Bool

	cache *lru.Cache[tlog.Tile, []byte]
	// known has the tiles of leaves that LeavesAt has checked, which it need not hash again.
	known *lru.Cache[tlog.Tile, []byte]
}

// NewReader returns a reader that remembers the tiles which it has checked.
func NewReader(source Source) *Reader {
	return newReader(wire.TileHeight, cachedTiles, func(ctx context.Context, tiles []tlog.Tile) ([][]byte, error) {
		data := make([][]byte, len(tiles))
		return data, parallel.Each(ctx, len(tiles), func(ctx context.Context, i int) (err error) {
			data[i], err = source(ctx, tiles[i])
			return err
		})
	})
}

func newReader(height, cached int, fetch Spans) *Reader {
	cache, _ := lru.New[tlog.Tile, []byte](cached) // fails only for a size below 1
	known, _ := lru.New[tlog.Tile, []byte](cached)
	return &Reader{height: height, fetch: fetch, cache: cache, known: known}
}

// Leaves yields the leaves of tree from index from on, in runs of up to 65,536. An error comes last.
func (r *Reader) Leaves(ctx context.Context, tree checkpoint.Tree, from uint64) iter.Seq2[[]checkpoint.Hash, error] {
	return func(yield func([]checkpoint.Hash, error) bool) {
		for next := from; next < tree.Size; {
			first := next - next%Width
			end := min(first+leavesPerRun, tree.Size)
			leaves, err := r.wholeTiles(ctx, tree, first, end)
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(leaves[next-first:], nil) {
				return
			}
			next = end
		}
	}
}

// wholeTiles reads one hash of each tile, since that checks all of it.
func (r *Reader) wholeTiles(ctx context.Context, tree checkpoint.Tree, first, end uint64) ([]checkpoint.Hash, error) {
	var indexes []int64
	for index := first; index < end; index += Width {
		indexes = append(indexes, tlog.StoredHashIndex(0, int64(index)))
	}
	leaves := make([]checkpoint.Hash, end-first)
	call := &call{Reader: r, ctx: ctx, checked: func(tile tlog.Tile, data []byte) {
		index := uint64(tile.N) * Width
		if tile.L != 0 || index < first || index >= end {
			return
		}
		for hash := range slices.Chunk(data, tlog.HashSize) {
			leaves[index-first] = checkpoint.Hash(hash)
			index++
		}
	}}
	_, err := call.read(tree, indexes)
	return leaves, err
}

// LeavesAt returns the leaves at indexes. An index beyond tree is left out.
// The trees of all its calls must have been shown to be of one history.
func (r *Reader) LeavesAt(ctx context.Context, tree checkpoint.Tree, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
	return bySpansIfScattered(r, tree, indexes, func(r *Reader) (map[uint64]checkpoint.Hash, error) { return r.leavesAt(ctx, tree, indexes) })
}

func (r *Reader) leavesAt(ctx context.Context, tree checkpoint.Tree, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
	width := uint64(1) << r.height
	unread, leaves := map[tlog.Tile][]uint64{}, make(map[uint64]checkpoint.Hash, len(indexes))
	for _, index := range indexes {
		if index < tree.Size {
			tile := tlog.Tile{H: r.height, N: int64(index / width), W: int(min(tree.Size-index/width*width, width))}
			unread[tile] = append(unread[tile], index)
		}
	}
	take := func(tile tlog.Tile, data []byte) {
		if len(unread[tile]) > 0 {
			r.known.Add(tile, data)
		}
		for _, index := range unread[tile] {
			leaves[index] = checkpoint.Hash(data[index%width*tlog.HashSize:])
		}
	}
	var firsts []int64
	for tile := range unread {
		if data, ok := r.known.Get(tile); ok {
			take(tile, data)
		} else {
			firsts = append(firsts, tlog.StoredHashIndex(0, tile.N<<r.height))
		}
	}
	slices.Sort(firsts)
	for some := range slices.Chunk(firsts, perRead) {
		if _, err := (&call{Reader: r, ctx: ctx, checked: take}).read(tree, some); err != nil {
			return nil, err
		}
	}
	return leaves, nil
}

// Inclusions returns the proof for each of indexes, which must lie within tree.
// It is quickest if they are in order.
func (r *Reader) Inclusions(ctx context.Context, tree checkpoint.Tree, indexes []uint64) ([]checkpoint.Inclusion, error) {
	inclusions := make([]checkpoint.Inclusion, 0, len(indexes))
	for some := range slices.Chunk(indexes, perRead) {
		var ids []compact.NodeID
		paths := make([]proof.Nodes, len(some))
		for i, index := range some {
			var err error
			if paths[i], err = proof.Inclusion(index, tree.Size); err != nil {
				return nil, err
			}
			ids = append(ids, paths[i].IDs...)
		}
		nodes, err := r.nodes(ctx, tree, ids)
		if err != nil {
			return nil, err
		}
		for i, index := range some {
			hashes, err := nodes.along(paths[i])
			if err != nil {
				return nil, err
			}
			inclusions = append(inclusions, checkpoint.Inclusion{LeafIndex: index, TreeSize: tree.Size, Hashes: hashes})
		}
	}
	return inclusions, nil
}

// Prefixes returns the tree of the first leaves of tree, for each of sizes.
// A size beyond tree is left out.
func (r *Reader) Prefixes(ctx context.Context, tree checkpoint.Tree, sizes []uint64) (map[uint64]checkpoint.Tree, error) {
	prefixes := make(map[uint64]checkpoint.Tree, len(sizes))
	within := slices.DeleteFunc(slices.Clone(sizes), func(size uint64) bool { return size > tree.Size })
	for some := range slices.Chunk(within, perRead) {
		var ids []compact.NodeID
		for _, size := range some {
			ids = compact.RangeNodes(0, size, ids)
		}
		nodes, err := r.nodes(ctx, tree, ids)
		if err != nil {
			return nil, err
		}
		for _, size := range some {
			prefixes[size] = nodes.prefix(size)
		}
	}
	return prefixes, nil
}

// Prove returns the proof that larger begins with smaller. If it begins with
// other leaves, [trust.Compare] finds that in the proof.
func (r *Reader) Prove(ctx context.Context, smaller, larger checkpoint.Tree) ([]checkpoint.Hash, error) {
	path, err := proof.Consistency(smaller.Size, larger.Size)
	if err != nil {
		return nil, err
	}
	nodes, err := r.nodes(ctx, larger, compact.RangeNodes(0, smaller.Size, slices.Clone(path.IDs)))
	if err != nil {
		return nil, err
	}
	hashes, err := nodes.along(path)
	if prefix := nodes.prefix(smaller.Size); prefix != smaller {
		hashes = trust.WithOldRoot(prefix, hashes)
	}
	return hashes, err
}

// nodeSet holds checked nodes of one tree.
type nodeSet map[compact.NodeID]checkpoint.Hash

// nodes reads many at once, which hashes each tile once and not once for each proof.
func (r *Reader) nodes(ctx context.Context, tree checkpoint.Tree, ids []compact.NodeID) (nodeSet, error) {
	nodes := nodeSet{}
	var distinct []compact.NodeID
	var indexes []int64
	var lowest []uint64 // the first leaf of each node that lies within a tile of leaves
	for _, id := range ids {
		if _, seen := nodes[id]; !seen {
			nodes[id] = checkpoint.Hash{}
			distinct = append(distinct, id)
			indexes = append(indexes, tlog.StoredHashIndex(int(id.Level), int64(id.Index)))
			if id.Level < wire.TileHeight {
				lowest = append(lowest, id.Index<<id.Level)
			}
		}
	}
	if len(indexes) == 0 {
		return nodes, nil
	}
	hashes, err := bySpansIfScattered(r, tree, lowest, func(r *Reader) ([]tlog.Hash, error) { return (&call{Reader: r, ctx: ctx}).read(tree, indexes) })
	if err != nil {
		return nil, err
	}
	for i, id := range distinct {
		nodes[id] = checkpoint.Hash(hashes[i])
	}
	return nodes, nil
}

// along returns the proof whose nodes path lists.
func (n nodeSet) along(path proof.Nodes) ([]checkpoint.Hash, error) {
	stored := make([][]byte, len(path.IDs))
	for i, id := range path.IDs {
		node := n[id]
		stored[i] = node[:]
	}
	joined, err := path.Rehash(stored, rfc6962.DefaultHasher.HashChildren)
	hashes := make([]checkpoint.Hash, len(joined))
	for i, h := range joined {
		hashes[i] = checkpoint.Hash(h)
	}
	return hashes, err
}

// prefix returns the tree of the first size leaves, whose perfect subtrees n must hold.
func (n nodeSet) prefix(size uint64) checkpoint.Tree {
	var subtrees []checkpoint.Hash
	for _, id := range compact.RangeNodes(0, size, nil) {
		subtrees = append(subtrees, n[id])
	}
	built, _ := checkpoint.ResumeTree(size, subtrees) // RangeNodes gives the right number
	return built.Tree()
}

// call is a [tlog.TileReader] for one read.
type call struct {
	*Reader
	ctx context.Context
	// sourceErr tells a tile that could not be had from one that is wrong.
	sourceErr error
	// checked, if not nil, is given each tile once it is known to be the tree's.
	checked func(tlog.Tile, []byte)
}

func (c *call) read(tree checkpoint.Tree, indexes []int64) ([]tlog.Hash, error) {
	hashes, err := tlog.TileHashReader(tlog.Tree{N: int64(tree.Size), Hash: tlog.Hash(tree.Root)}, c).ReadHashes(indexes)
	if c.sourceErr != nil {
		return nil, c.sourceErr
	}
	if err != nil {
		return nil, trust.Failedf("the log's tiles are not those of its signed tree (%v): %w", tree, err)
	}
	return hashes, nil
}

func (c *call) Height() int { return c.height }

func (c *call) ReadTiles(tiles []tlog.Tile) ([][]byte, error) {
	data := make([][]byte, len(tiles))
	var lacked []tlog.Tile
	for i, tile := range tiles {
		if data[i], _ = c.cache.Get(tile); data[i] == nil {
			lacked = append(lacked, tile)
		}
	}
	if len(lacked) == 0 {
		return data, nil
	}
	var fetched [][]byte
	fetched, c.sourceErr = c.fetch(c.ctx, lacked)
	for i := 0; i < len(tiles) && c.sourceErr == nil; i++ {
		if data[i] == nil {
			data[i], fetched = fetched[0], fetched[1:]
		}
		if len(data[i]) != tiles[i].W*tlog.HashSize {
			c.sourceErr = trust.Failedf("the log sent %d bytes for %s, a tile of %d hashes", len(data[i]), wire.TilePath(tiles[i]), tiles[i].W)
		}
	}
	return data, c.sourceErr
}

func (c *call) SaveTiles(tiles []tlog.Tile, data [][]byte) {
	for i, tile := range tiles {
		c.cache.Add(tile, data[i])
		if c.checked != nil {
			c.checked(tile, data[i])
		}
	}
}
