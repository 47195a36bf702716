package tlog

import (
	"context"
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// reader reads the nodes of a tree for one caller. Neighbouring nodes share a
// tile, so it holds on to the last full tile of each level.
type reader struct {
	ctx  context.Context
	tree *tree
	last [64 / tileHeight]struct {
		index uint64
		tile  *tile
	}
	sparse sparseTile
}

func (t *tree) reader(ctx context.Context) *reader { return &reader{ctx: ctx, tree: t} }

// tile returns a tile that the tree's root vouches for.
func (r *reader) tile(id storage.TileID) (*tile, error) {
	if id.Index == r.tree.hashesAt(id.Level)/tileWidth {
		return r.tree.edge[id.Level], nil
	}
	last := &r.last[id.Level]
	if last.tile == nil || last.index != id.Index {
		full, err := r.fullTile(id)
		if err != nil {
			return nil, err
		}
		last.index, last.tile = id.Index, full
	}
	return last.tile, nil
}

func (r *reader) fullTile(id storage.TileID) (*tile, error) {
	cache := r.tree.cache
	if cache != nil {
		if full, ok := cache.tiles.Get(id); ok {
			return full, nil
		}
	}
	parent, err := r.node(compact.NewNodeID(tileHeight*uint(id.Level+1), id.Index))
	if err != nil {
		return nil, err
	}
	full, err := r.tree.readTile(r.ctx, id, tileWidth)
	if err != nil {
		return nil, err
	}
	if full.root() != parent {
		return nil, mismatch(id)
	}
	if cache != nil {
		cache.add(id, full)
	}
	return full, nil
}

// node returns the root of a perfect subtree, which must lie within the tree.
func (r *reader) node(id compact.NodeID) (checkpoint.Hash, error) {
	height := id.Level % tileHeight
	perTile := uint64(tileWidth >> height)
	tileID := storage.TileID{Level: uint8(id.Level / tileHeight), Index: id.Index / perTile}
	if r.useSparse(tileID) {
		return r.sparseNode(height, id.Index%perTile)
	}
	t, err := r.tile(tileID)
	if err != nil {
		return checkpoint.Hash{}, err
	}
	return *t.node(height, id.Index%perTile), nil
}

// useSparse readies the sparse tile for a full tile of leaves, if only its span roots are cached.
func (r *reader) useSparse(id storage.TileID) bool {
	switch last, cache := r.last[0], r.tree.cache; {
	case id.Level > 0, cache == nil, id.Index >= r.tree.Size/tileWidth, last.tile != nil && last.index == id.Index:
		return false
	case r.sparse.roots != nil && r.sparse.id == id:
		return true
	case cache.tiles.Contains(id):
		return false
	}
	o, ok := r.tree.cache.spanRoots.Peek(id.Index)
	if ok {
		r.sparse.use(id, o)
	}
	return ok
}

func (r *reader) leaf(index uint64) (checkpoint.Hash, error) {
	return r.node(compact.NewNodeID(0, index))
}

// hashes passes each the hashes from..end-1 of a level, a tile at a time. It must not change them.
func (r *reader) hashes(level uint8, from, end uint64, each func([]checkpoint.Hash) error) error {
	for from < end {
		t, err := r.tile(storage.TileID{Level: level, Index: from / tileWidth})
		if err != nil {
			return err
		}
		first := from % tileWidth
		some := t[first:min(tileWidth, first+end-from)]
		if err := each(some); err != nil {
			return err
		}
		from += uint64(len(some))
	}
	return nil
}

// root returns the root of the first size leaves.
func (r *reader) root(size uint64) (checkpoint.Hash, error) {
	root := checkpoint.EmptyTree().Root
	ids := compact.RangeNodes(0, size, nil)
	for i := len(ids) - 1; i >= 0; i-- {
		left, err := r.node(ids[i])
		if err != nil {
			return checkpoint.Hash{}, err
		}
		if i == len(ids)-1 {
			root = left
		} else {
			root = nodeHash(left, root)
		}
	}
	return root, nil
}

// proof reads a proof's nodes, and folds those that stand for one imperfect subtree.
func (r *reader) proof(nodes proof.Nodes) ([]checkpoint.Hash, error) {
	_, foldFrom, foldTo := nodes.Ephem()
	hashes := make([]checkpoint.Hash, 0, len(nodes.IDs))
	for i, id := range nodes.IDs {
		hash, err := r.node(id)
		if err != nil {
			return nil, err
		}
		if i > foldFrom && i < foldTo {
			hashes[foldFrom] = nodeHash(hash, hashes[foldFrom])
		} else {
			hashes = append(hashes, hash)
		}
	}
	return hashes, nil
}

const (
	spanHeight = storage.SpanHeight
	spanWidth  = storage.SpanWidth
	// A tile's span roots are a thirty-second of its size.
	spanRootsPerTile = 48
)

// spanRoots are the 16 nodes halfway up a full tile of leaves that was checked against
// the tree. With them a proof hashes 30 nodes of that tile instead of 255, and the 16 leaves
// that it reads from the store are checked all the same.
type spanRoots [spanWidth]checkpoint.Hash

// tileCache holds what the tree's root has vouched for.
type tileCache struct {
	tiles     *lru.Cache[storage.TileID, *tile]
	spanRoots *lru.Cache[uint64, *spanRoots]
}

func newTileCache(tiles int) (c *tileCache, err error) {
	c = new(tileCache)
	if c.tiles, err = lru.New[storage.TileID, *tile](tiles); err == nil {
		c.spanRoots, err = lru.New[uint64, *spanRoots](tiles * spanRootsPerTile)
	}
	return c, err
}

func (c *tileCache) add(id storage.TileID, full *tile) {
	c.tiles.Add(id, full)
	if id.Level == 0 {
		c.addSpanRoots(id.Index, full)
	}
}

func (c *tileCache) addSpanRoots(index uint64, full *tile) {
	o := new(spanRoots)
	for i := range o {
		o[i] = *full.node(spanHeight, uint64(i))
	}
	c.spanRoots.Add(index, o)
}

// span is 16 hashes with the nodes above them, laid out as a tile's are.
type span [2*spanWidth - 1]checkpoint.Hash

func (s *span) fill(hashes []checkpoint.Hash) {
	copy(s[:spanWidth], hashes)
	for i := spanWidth; i < len(s); i++ {
		s[i] = nodeHash(s[2*(i-spanWidth)], s[2*(i-spanWidth)+1])
	}
}

func (s *span) node(height uint, i uint64) checkpoint.Hash {
	return s[2*spanWidth-2*spanWidth>>height+i]
}

// sparseTile is a tile of leaves of which only the span roots are in memory.
type sparseTile struct {
	id    storage.TileID
	roots *spanRoots // nil until it is first used
	upper span
	lower span
	// whole is the tile, unchecked, from a store that reads no less.
	whole   []checkpoint.Hash
	lowerAt uint64 // which of the roots lower is under, or spanWidth for none
}

func (k *sparseTile) use(id storage.TileID, o *spanRoots) {
	k.id, k.roots, k.lowerAt, k.whole = id, o, spanWidth, nil
	k.upper.fill(o[:])
}

// sparseNode returns the i-th node at a height of the reader's sparse tile.
func (r *reader) sparseNode(height uint, i uint64) (checkpoint.Hash, error) {
	k := &r.sparse
	if height >= spanHeight {
		return k.upper.node(height-spanHeight, i), nil
	}
	perSpan := uint64(spanWidth >> height)
	if at := i / perSpan; k.lowerAt != at {
		leaves, err := r.readSpan(int(at) * spanWidth)
		if err != nil {
			return checkpoint.Hash{}, err
		}
		k.lowerAt = spanWidth
		if k.lower.fill(leaves); len(leaves) < spanWidth || k.lower.node(spanHeight, 0) != k.roots[at] {
			return checkpoint.Hash{}, mismatch(k.id)
		}
		k.lowerAt = at
	}
	return k.lower.node(height, i%perSpan), nil
}

func (r *reader) readSpan(first int) (_ []checkpoint.Hash, err error) {
	k := &r.sparse
	if store, ok := r.tree.store.(storage.SpanReader); ok {
		return store.ReadSpan(r.ctx, k.id, first, spanWidth)
	}
	if len(k.whole) < tileWidth {
		if k.whole, err = r.tree.readHashes(r.ctx, k.id, tileWidth); err != nil {
			return nil, err
		}
	}
	return k.whole[first:], nil
}

func mismatch(id storage.TileID) error {
	return fmt.Errorf("%w: tile %d of level %d does not match the signed tree", storage.ErrDamaged, id.Index, id.Level)
}
