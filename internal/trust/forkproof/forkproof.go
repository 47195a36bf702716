// Package forkproof makes the evidence of a fork convict the log offline. That a
// consistency proof fails shows nothing, since anyone can make one that does. It
// must lead from the larger head to another root than the smaller head's.
package forkproof

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Prefix returns the first size leaves of tree, if consistency proves their root.
func Prefix(size uint64, tree checkpoint.Tree, consistency []checkpoint.Hash) (checkpoint.Tree, bool) {
	prefix := checkpoint.Tree{Size: size}
	switch {
	case size == tree.Size:
		return tree, true
	case size == 0:
		return checkpoint.EmptyTree(), true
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

// WithOldRoot completes a proof that leaves out its old root, and so would convict nobody.
func WithOldRoot(prefix checkpoint.Tree, proof []checkpoint.Hash) []checkpoint.Hash {
	if OmitsOldRoot(prefix.Size) {
		return slices.Concat([]checkpoint.Hash{prefix.Root}, proof)
	}
	return proof
}
