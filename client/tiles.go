package client

import (
	"context"
	"iter"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// Leaves yields the leaf hashes of tree from index from on, in runs of up to
// 65,536 that are each checked against its root. An error comes last.
func (c *Client) Leaves(ctx context.Context, tree checkpoint.Tree, from uint64) iter.Seq2[[]checkpoint.Hash, error] {
	return func(yield func([]checkpoint.Hash, error) bool) {
		s, err := c.connectFor(ctx, "tiles")
		if err != nil {
			yield(nil, err)
			return
		}
		s.tiles.Leaves(ctx, tree, from)(yield)
	}
}

// LeavesAt returns the leaves at indexes, checked against the newest head that
// the client has seen. An index beyond that head is left out.
func (c *Client) LeavesAt(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
	s, err := c.connectFor(ctx, "tiles")
	if err != nil {
		return nil, err
	}
	return s.tiles.LeavesAt(ctx, s.seen.newest().Tree, indexes)
}

// claim is the log's word, not yet checked, that a leaf is at an index.
type claim struct {
	leaf  checkpoint.Hash
	index uint64
}

func (c claim) refuted(tree checkpoint.Tree) error {
	return trust.Failedf("the log says that leaf %s is at index %d, but its signed tree (%v) does not have it there",
		printable.Short(c.leaf.String()), c.index, tree)
}

// indexesIn returns the indexes of claims, all of which must lie within tree.
func indexesIn(tree checkpoint.Tree, claims []claim) ([]uint64, error) {
	indexes := make([]uint64, len(claims))
	for i, c := range claims {
		if indexes[i] = c.index; c.index >= tree.Size {
			return nil, c.refuted(tree)
		}
	}
	return indexes, nil
}

// checkClaims compares claims with the leaves in the tiles of tree.
func (s *session) checkClaims(ctx context.Context, tree checkpoint.Tree, claims []claim) error {
	indexes, err := indexesIn(tree, claims)
	if err != nil {
		return err
	}
	leaves, err := s.tiles.LeavesAt(ctx, tree, indexes)
	if err != nil {
		return err
	}
	for _, c := range claims {
		if leaves[c.index] != c.leaf {
			return c.refuted(tree)
		}
	}
	return nil
}

// proveClaims builds and checks a proof under head for each claim, and adds it to proofs.
func (s *session) proveClaims(ctx context.Context, head checkpoint.SignedHead, claims []claim, proofs map[checkpoint.Hash]Proof) error {
	indexes, err := indexesIn(head.Tree, claims)
	if err != nil {
		return err
	}
	inclusions, err := s.tiles.Inclusions(ctx, head.Tree, indexes)
	if err != nil {
		return err
	}
	for i, c := range claims {
		if head.Tree.VerifyInclusion(c.leaf, inclusions[i]) != nil {
			return c.refuted(head.Tree)
		}
		proofs[c.leaf] = Proof{Inclusion: inclusions[i], Head: head}
	}
	return nil
}
