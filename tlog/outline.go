package tlog

import (
	"fmt"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	spanHeight = storage.SpanHeight
	spanWidth  = storage.SpanWidth
	// An outline is a thirty-second of a tile's size.
	outlinesPerTile = 48
)

// outline is the 16 nodes halfway up a full tile of leaves, which was checked against
// the tree. With it a proof hashes 30 nodes of that tile instead of 255, and the 16 leaves
// that it reads from the store are checked all the same.
type outline [spanWidth]checkpoint.Hash

// tileCache holds what the tree's root has vouched for.
type tileCache struct {
	tiles    *lru.Cache[storage.TileID, *tile]
	outlines *lru.Cache[uint64, *outline]
}

func newTileCache(tiles int) (c *tileCache, err error) {
	c = new(tileCache)
	if c.tiles, err = lru.New[storage.TileID, *tile](tiles); err == nil {
		c.outlines, err = lru.New[uint64, *outline](tiles * outlinesPerTile)
	}
	return c, err
}

func (c *tileCache) add(id storage.TileID, full *tile) {
	c.tiles.Add(id, full)
	if id.Level == 0 {
		c.addOutline(id.Index, full)
	}
}

func (c *tileCache) addOutline(index uint64, full *tile) {
	o := new(outline)
	for i := range o {
		o[i] = *full.node(spanHeight, uint64(i))
	}
	c.outlines.Add(index, o)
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

// sketch stands for a tile of leaves of which only the outline is in memory.
type sketch struct {
	id      storage.TileID
	outline *outline // nil until the sketch is first used
	upper   span
	lower   span
	// whole is the tile, unchecked, from a store that reads no less.
	whole   []checkpoint.Hash
	lowerAt uint64 // which of the outline's nodes lower is under, or spanWidth for none
}

func (k *sketch) use(id storage.TileID, o *outline) {
	k.id, k.outline, k.lowerAt, k.whole = id, o, spanWidth, nil
	k.upper.fill(o[:])
}

// sketched returns the i-th node at a height of the reader's sketch.
func (r *reader) sketched(height uint, i uint64) (checkpoint.Hash, error) {
	k := &r.sketch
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
		if k.lower.fill(leaves); len(leaves) < spanWidth || k.lower.node(spanHeight, 0) != k.outline[at] {
			return checkpoint.Hash{}, mismatch(k.id)
		}
		k.lowerAt = at
	}
	return k.lower.node(height, i%perSpan), nil
}

func (r *reader) readSpan(first int) (_ []checkpoint.Hash, err error) {
	k := &r.sketch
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
