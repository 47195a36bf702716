package trust

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Relation is what a consistency proof shows of two trees.
type Relation int

const (
	// Unproven means that the proof shows nothing. Anyone can make one that fails.
	Unproven Relation = iota
	// Consistent means that the larger tree begins with the smaller.
	Consistent
	// Forked means that the larger tree begins with other leaves than the smaller's.
	Forked
)

// MayExtend reports whether tree begins with older, for all that shows without a proof.
func MayExtend(tree, older checkpoint.Tree) bool { return tree.Size > older.Size || tree == older }

// needsProof reports whether it takes a proof to compare two trees.
func needsProof(a, b checkpoint.Tree) bool { return a.Size != b.Size && a.Size > 0 && b.Size > 0 }

// Compare says what consistency shows of two trees, given in either order. Unless that
// is [Unproven], prefix is what the larger tree really holds at the smaller's size.
// The proof is RFC 9162's, or that of [WithOldRoot].
func Compare(a, b checkpoint.Tree, consistency []checkpoint.Hash) (_ Relation, prefix checkpoint.Tree) {
	smaller, larger := a, b
	if smaller.Size > larger.Size {
		smaller, larger = larger, smaller
	}
	prefix, proved := smaller, larger.VerifyExtends(smaller, consistency) == nil
	if !proved {
		prefix, proved = provedPrefix(smaller.Size, larger, consistency)
	}
	switch {
	case !proved:
		return Unproven, checkpoint.Tree{}
	case prefix == smaller && MayExtend(larger, smaller):
		return Consistent, prefix
	}
	return Forked, prefix
}

// provedPrefix returns the first size leaves of tree, if consistency proves their root.
func provedPrefix(size uint64, tree checkpoint.Tree, consistency []checkpoint.Hash) (checkpoint.Tree, bool) {
	prefix := checkpoint.Tree{Size: size}
	switch {
	case size == 0:
		return checkpoint.EmptyTree(), true
	case size == tree.Size:
		return tree, true
	case len(consistency) == 0:
		return prefix, false
	case OmitsOldRoot(size):
		prefix.Root, consistency = consistency[0], consistency[1:] // WithOldRoot puts it there
	default:
		hashes := make([][]byte, len(consistency))
		for i := range hashes {
			hashes[i] = consistency[i][:]
		}
		// The library gives the old root that it computed only in this error.
		err := proof.VerifyConsistency(rfc6962.DefaultHasher, size, tree.Size, hashes, nil, tree.Root[:])
		if mismatch, ok := errors.AsType[proof.RootMismatchError](err); ok {
			copy(prefix.Root[:], slices.Concat(mismatch.ExpectedRoot, mismatch.CalculatedRoot)) // one of them is nil
		}
	}
	return prefix, tree.VerifyExtends(prefix, consistency) == nil
}

// OmitsOldRoot reports whether a consistency proof from size leaves out the old root (RFC 9162 2.1.4).
func OmitsOldRoot(size uint64) bool { return bits.OnesCount64(size) == 1 }

// WithOldRoot completes a proof from prefix that leaves out its root. Without
// that, the proof could not show a fork.
func WithOldRoot(prefix checkpoint.Tree, consistency []checkpoint.Hash) []checkpoint.Hash {
	if OmitsOldRoot(prefix.Size) {
		return slices.Concat([]checkpoint.Hash{prefix.Root}, consistency)
	}
	return consistency
}

// subtreesBefore returns the siblings to the left of a leaf, which are the perfect subtrees that make up all before it.
func subtreesBefore(p checkpoint.Inclusion) (left []checkpoint.Hash) {
	// Below this level a sibling lies on either side; above it, always on the left.
	inner := bits.Len64(p.LeafIndex ^ (p.TreeSize - 1))
	for level, sibling := range slices.Backward(p.Hashes) {
		if level >= inner || p.LeafIndex>>level&1 == 1 {
			left = append(left, sibling)
		}
	}
	return left
}

// HasRun reports whether the proofs of the first and the last of leaves show that tree has them all, in a row.
func HasRun(tree checkpoint.Tree, leaves []checkpoint.Hash, first, last checkpoint.Inclusion) bool {
	end := len(leaves) - 1
	if tree.VerifyInclusion(leaves[0], first) != nil || tree.VerifyInclusion(leaves[end], last) != nil || last.LeafIndex != first.LeafIndex+uint64(end) {
		return false
	}
	before, err := checkpoint.ResumeTree(first.LeafIndex, subtreesBefore(first))
	if err != nil {
		return false
	}
	before.Add(leaves[:end]...)
	return slices.Equal(before.Subtrees(), subtreesBefore(last))
}

// BeginsWith reports whether a verified inclusion proof shows that its tree starts
// with prefix. So an issuer that appends alone needs no consistency proof.
func BeginsWith(p checkpoint.Inclusion, prefix checkpoint.Tree) bool {
	left := subtreesBefore(p)
	// Dropping the smallest subtree clears the lowest set bit of the size.
	for size := p.LeafIndex; size > 0; size, left = size&(size-1), left[:len(left)-1] {
		if size == prefix.Size {
			before, err := checkpoint.ResumeTree(size, left)
			return err == nil && before.Tree() == prefix
		}
	}
	return false
}
