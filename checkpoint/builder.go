package checkpoint

import (
	"fmt"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// TreeBuilder computes a tree's root from its leaves, and holds only one hash
// for each set bit of the size. The zero value has no leaves.
type TreeBuilder struct {
	size     uint64
	subtrees []Hash
}

// ResumeTree returns the builder that had the given size and [TreeBuilder.Subtrees].
func ResumeTree(size uint64, subtrees []Hash) (*TreeBuilder, error) {
	if want := bits.OnesCount64(size); len(subtrees) != want {
		return nil, fmt.Errorf("a tree of %d leaves has %d perfect subtrees, not %d", size, want, len(subtrees))
	}
	return &TreeBuilder{size: size, subtrees: slices.Clone(subtrees)}, nil
}

// Add appends leaves to the tree.
func (b *TreeBuilder) Add(leaves ...Hash) {
	for _, hash := range leaves {
		// Each trailing set bit of the size is a subtree that the new leaf completes.
		for range bits.TrailingZeros64(^b.size) {
			last := len(b.subtrees) - 1
			hash, b.subtrees = nodeHash(b.subtrees[last], hash), b.subtrees[:last]
		}
		b.size, b.subtrees = b.size+1, append(b.subtrees, hash)
	}
}

// Size returns the number of leaves so far.
func (b *TreeBuilder) Size() uint64 { return b.size }

// Subtrees returns the roots of the tree's perfect subtrees, largest first.
func (b *TreeBuilder) Subtrees() []Hash { return slices.Clone(b.subtrees) }

// Tree returns the tree of the leaves so far.
func (b *TreeBuilder) Tree() Tree {
	if b.size == 0 {
		return EmptyTree()
	}
	last := len(b.subtrees) - 1
	root := b.subtrees[last]
	for _, larger := range slices.Backward(b.subtrees[:last]) {
		root = nodeHash(larger, root)
	}
	return Tree{Size: b.size, Root: root}
}

func nodeHash(left, right Hash) Hash { return Hash(tlog.NodeHash(tlog.Hash(left), tlog.Hash(right))) }
