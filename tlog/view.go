package tlog

import (
	"context"
	"fmt"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// View is the log as of one signed head. It never changes.
type View struct {
	checkpoint.SignedHead
	log *Log
	// tree is at least as large as the head's.
	tree *tree
	keys *keyring
}

// counted returns how many of the log's leaves have cost quota.
func (v *View) counted() uint64 { return v.tree.Size - v.tree.free }

func (v *View) require(size uint64) error {
	if size > v.Tree.Size {
		return fmt.Errorf("%w: the log has %d leaves, not %d", ErrOutOfRange, v.Tree.Size, size)
	}
	return nil
}

// Past returns the view as of an earlier head of this log, such as a kept one.
func (v *View) Past(ctx context.Context, head checkpoint.SignedHead) (*View, error) {
	root, err := v.Root(ctx, head.Tree.Size)
	if err != nil {
		return nil, err
	}
	if root != head.Tree.Root {
		return nil, fmt.Errorf("%w: the log never had a tree of %v", ErrOutOfRange, head.Tree)
	}
	return &View{SignedHead: head, log: v.log, tree: v.tree, keys: v.keys}, nil
}

// Root returns the root of the first size leaves.
func (v *View) Root(ctx context.Context, size uint64) (checkpoint.Hash, error) {
	if err := v.require(size); err != nil {
		return checkpoint.Hash{}, err
	}
	root, err := v.tree.reader(ctx).root(size)
	return root, v.log.haltIfDamaged(err)
}

// Inclusions proves the leaves at the given indexes under the view's head.
func (v *View) Inclusions(ctx context.Context, indexes ...uint64) ([]checkpoint.Inclusion, error) {
	r := v.tree.reader(ctx)
	proofs := make([]checkpoint.Inclusion, len(indexes))
	for i, index := range indexes {
		nodes, err := proof.Inclusion(index, v.Tree.Size)
		if err != nil {
			return nil, fmt.Errorf("%w: leaf %d is not among the first %d", ErrOutOfRange, index, v.Tree.Size)
		}
		hashes, err := r.proof(nodes)
		if err != nil {
			return nil, v.log.haltIfDamaged(err)
		}
		proofs[i] = checkpoint.Inclusion{LeafIndex: index, TreeSize: v.Tree.Size, Hashes: hashes}
	}
	return proofs, nil
}

// Consistency proves that the first newSize leaves extend the first oldSize.
func (v *View) Consistency(ctx context.Context, oldSize, newSize uint64) ([]checkpoint.Hash, error) {
	if err := v.require(newSize); err != nil {
		return nil, err
	}
	nodes, err := proof.Consistency(oldSize, newSize)
	if err != nil {
		return nil, fmt.Errorf("%w: the old size %d is above the new size %d", ErrOutOfRange, oldSize, newSize)
	}
	hashes, err := v.tree.reader(ctx).proof(nodes)
	return hashes, v.log.haltIfDamaged(err)
}

// Hashes returns count hashes of a tile level, starting at from. Level 0 holds the leaves.
func (v *View) Hashes(ctx context.Context, level uint8, from, count uint64) ([]checkpoint.Hash, error) {
	have := v.Tree.Size >> (tileHeight * uint(level))
	if from > have || count > have-from {
		return nil, fmt.Errorf("%w: level %d has only %d hashes", ErrOutOfRange, level, have)
	}
	hashes := make([]checkpoint.Hash, 0, count)
	err := v.tree.reader(ctx).hashes(level, from, from+count, func(some []checkpoint.Hash) error {
		hashes = append(hashes, some...)
		return nil
	})
	if err != nil {
		return nil, v.log.haltIfDamaged(err)
	}
	return hashes, nil
}

// Span returns the first width hashes of a span, which is a tile of height [storage.SpanHeight].
func (v *View) Span(ctx context.Context, level, index, width uint64) ([]checkpoint.Hash, error) {
	height := uint(min(level, 64) * storage.SpanHeight)
	if have := v.Tree.Size >> height; width == 0 || width > storage.SpanWidth || index > have/storage.SpanWidth || index*storage.SpanWidth+width > have {
		return nil, fmt.Errorf("%w: a log of %d leaves has no span %d of level %d with %d hashes", ErrOutOfRange, v.Tree.Size, index, level, width)
	}
	r, hashes := v.tree.reader(ctx), make([]checkpoint.Hash, width)
	for i := range width {
		var err error
		if hashes[i], err = r.node(compact.NewNodeID(height, index*storage.SpanWidth+i)); err != nil {
			return nil, v.log.haltIfDamaged(err)
		}
	}
	return hashes, nil
}

// Find returns the index of each hash's first occurrence under the view's head,
// or [storage.Absent].
func (v *View) Find(ctx context.Context, hashes ...checkpoint.Hash) ([]uint64, error) {
	indexes, err := v.log.store.Find(ctx, hashes)
	if err != nil {
		return nil, v.log.haltIfDamaged(err)
	}
	for i, index := range indexes {
		if index >= v.Tree.Size {
			indexes[i] = storage.Absent
		}
	}
	// A stopped log may have lost leaves, so it calls none absent.
	if stop := v.log.stopped(); stop != nil && !v.log.IsCopy() && slices.Contains(indexes, storage.Absent) {
		return nil, stop
	}
	return indexes, nil
}
