package client

import (
	"context"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	// A tile is at most 8 KiB.
	cachedTiles = 2048
	// perRead bounds the tiles in memory when every leaf has its own.
	perRead = 1024
)

// claim is the log's word, not yet checked, that a leaf is at an index.
type claim struct {
	leaf  checkpoint.Hash
	index uint64
}

func (c claim) refuted(tree checkpoint.Tree) error {
	return failedf("the log says that leaf %s is at index %d, but its signed tree (%v) does not have it there",
		printable.Short(c.leaf.String()), c.index, tree)
}

// checkClaims compares claims with the leaves in the tiles of tree.
func (s *session) checkClaims(ctx context.Context, tree checkpoint.Tree, claims []claim) error {
	for some := range slices.Chunk(claims, perRead) {
		ids := make([]compact.NodeID, len(some))
		for i, c := range some {
			if c.index >= tree.Size {
				return c.refuted(tree)
			}
			ids[i] = compact.NewNodeID(0, c.index)
		}
		nodes, err := s.readNodes(ctx, tree, ids)
		if err != nil {
			return err
		}
		for i, c := range some {
			if nodes[ids[i]] != c.leaf {
				return c.refuted(tree)
			}
		}
	}
	return nil
}

// proveClaims builds and checks an inclusion proof for each claim.
func (s *session) proveClaims(ctx context.Context, tree checkpoint.Tree, claims []claim, proved func(checkpoint.Hash, checkpoint.Inclusion)) error {
	for some := range slices.Chunk(claims, perRead) {
		var ids []compact.NodeID
		paths := make([]proof.Nodes, len(some))
		for i, c := range some {
			var err error
			if paths[i], err = proof.Inclusion(c.index, tree.Size); err != nil {
				return c.refuted(tree)
			}
			ids = append(ids, paths[i].IDs...)
		}
		nodes, err := s.readNodes(ctx, tree, ids)
		if err != nil {
			return err
		}
		for i, c := range some {
			inclusion := checkpoint.Inclusion{LeafIndex: c.index, TreeSize: tree.Size}
			if inclusion.Hashes, err = siblings(paths[i], nodes); err != nil {
				return err
			}
			if tree.VerifyInclusion(c.leaf, inclusion) != nil {
				return c.refuted(tree)
			}
			proved(c.leaf, inclusion)
		}
	}
	return nil
}

func siblings(path proof.Nodes, nodes map[compact.NodeID]checkpoint.Hash) ([]checkpoint.Hash, error) {
	stored := make([][]byte, len(path.IDs))
	for i, id := range path.IDs {
		node := nodes[id]
		stored[i] = node[:]
	}
	joined, err := path.Rehash(stored, rfc6962.DefaultHasher.HashChildren)
	hashes := make([]checkpoint.Hash, len(joined))
	for i, h := range joined {
		hashes[i] = checkpoint.Hash(h)
	}
	return hashes, err
}

// notPrefixes returns those of heads that the tiles do not show tree to begin with.
func (s *session) notPrefixes(ctx context.Context, tree checkpoint.Tree, heads []checkpoint.SignedHead) ([]checkpoint.SignedHead, error) {
	var rest []checkpoint.SignedHead
	for some := range slices.Chunk(heads, perRead) {
		ranges := make([][]compact.NodeID, len(some))
		for i, head := range some {
			if head.Tree.Size <= tree.Size {
				ranges[i] = compact.RangeNodes(0, head.Tree.Size, nil)
			}
		}
		nodes, err := s.readNodes(ctx, tree, slices.Concat(ranges...))
		if err != nil {
			return nil, err
		}
		for i, head := range some {
			if len(ranges[i]) == 0 || rootOver(ranges[i], nodes) != head.Tree.Root {
				rest = append(rest, head)
			}
		}
	}
	return rest, nil
}

// rootOver returns the root of the tree that the nodes of [compact.RangeNodes] cover.
func rootOver(covering []compact.NodeID, nodes map[compact.NodeID]checkpoint.Hash) checkpoint.Hash {
	var subtrees []checkpoint.Hash
	for _, id := range slices.Backward(covering) {
		subtrees = append(subtrees, nodes[id])
	}
	return rootOf(subtrees)
}

// readNodes returns nodes of tree, checked against its root. Reading many at
// once hashes each tile once, not once for each proof.
func (s *session) readNodes(ctx context.Context, tree checkpoint.Tree, ids []compact.NodeID) (map[compact.NodeID]checkpoint.Hash, error) {
	nodes := make(map[compact.NodeID]checkpoint.Hash)
	var distinct []compact.NodeID
	var indexes []int64
	for _, id := range ids {
		if _, seen := nodes[id]; !seen {
			nodes[id] = checkpoint.Hash{}
			distinct = append(distinct, id)
			indexes = append(indexes, tlog.StoredHashIndex(int(id.Level), int64(id.Index)))
		}
	}
	if len(indexes) == 0 {
		return nodes, nil
	}
	hashes, err := (&tileReader{ctx: ctx, session: s}).read(tree, indexes)
	if err != nil {
		return nil, err
	}
	for i, id := range distinct {
		nodes[id] = checkpoint.Hash(hashes[i])
	}
	return nodes, nil
}

// tileReader is a [tlog.TileReader] for one call.
type tileReader struct {
	ctx     context.Context
	session *session
	// fetchErr tells a tile that could not be had from one that is wrong.
	fetchErr error
	// checked, if not nil, is given each tile once it is known to be the tree's.
	checked func(tlog.Tile, []byte)
}

func (r *tileReader) read(tree checkpoint.Tree, indexes []int64) ([]tlog.Hash, error) {
	hashes, err := tlog.TileHashReader(tlog.Tree{N: int64(tree.Size), Hash: tlog.Hash(tree.Root)}, r).ReadHashes(indexes)
	if r.fetchErr != nil {
		return nil, r.fetchErr
	}
	if err != nil {
		return nil, failedf("the log's tiles are not those of its signed tree (%v): %w", tree, err)
	}
	return hashes, nil
}

func (r *tileReader) Height() int { return wire.TileHeight }

func (r *tileReader) ReadTiles(tiles []tlog.Tile) ([][]byte, error) {
	data := make([][]byte, len(tiles))
	r.fetchErr = inParallel(r.ctx, len(tiles), func(ctx context.Context, i int) (err error) {
		var cached bool
		if data[i], cached = r.session.tiles.Get(tiles[i]); cached {
			return nil
		}
		data[i], err = r.session.fetch(ctx, request{route: wire.TilePath(tiles[i])})
		if err == nil && len(data[i]) != tiles[i].W*tlog.HashSize {
			err = failedf("the log sent %d bytes for %s, a tile of %d hashes", len(data[i]), wire.TilePath(tiles[i]), tiles[i].W)
		}
		return err
	})
	return data, r.fetchErr
}

func (r *tileReader) SaveTiles(tiles []tlog.Tile, data [][]byte) {
	for i, tile := range tiles {
		r.session.tiles.Add(tile, data[i])
		if r.checked != nil {
			r.checked(tile, data[i])
		}
	}
}
