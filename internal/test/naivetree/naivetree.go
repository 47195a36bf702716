// Package naivetree is RFC 6962 section 2.1 written as the RFC defines it, for
// tests to compare the log against. It shares no code with the log.
package naivetree

import (
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Leaves is a whole log.
type Leaves []checkpoint.Hash

// Leaf returns a distinct leaf hash for each n.
func Leaf(n int) checkpoint.Hash {
	return sha256.Sum256(binary.BigEndian.AppendUint64(nil, uint64(n)))
}

// Range returns Leaf(from) up to but not including Leaf(to).
func Range(from, to int) Leaves {
	leaves := make(Leaves, to-from)
	for i := range leaves {
		leaves[i] = Leaf(from + i)
	}
	return leaves
}

// Tree returns the size and the root.
func (l Leaves) Tree() checkpoint.Tree {
	return checkpoint.Tree{Size: uint64(len(l)), Root: l.root()}
}

// Inclusion returns the proof for the leaf at index.
func (l Leaves) Inclusion(index int) checkpoint.Inclusion {
	return checkpoint.Inclusion{LeafIndex: uint64(index), TreeSize: uint64(len(l)), Hashes: l.path(index)}
}

// Consistency returns the proof that l extends its first old leaves.
func (l Leaves) Consistency(old int) []checkpoint.Hash {
	if old == 0 {
		return []checkpoint.Hash{}
	}
	return l.subproof(old, true)
}

// split returns the largest power of two below the size.
func (l Leaves) split() int { return 1 << (bits.Len(uint(len(l)-1)) - 1) }

func (l Leaves) root() checkpoint.Hash {
	switch len(l) {
	case 0:
		return sha256.Sum256(nil)
	case 1:
		return l[0]
	}
	left, right := l[:l.split()].root(), l[l.split():].root()
	return sha256.Sum256(slices.Concat([]byte{1}, left[:], right[:]))
}

func (l Leaves) path(index int) []checkpoint.Hash {
	if len(l) == 1 {
		return []checkpoint.Hash{}
	}
	k := l.split()
	if index < k {
		return append(l[:k].path(index), l[k:].root())
	}
	return append(l[k:].path(index-k), l[:k].root())
}

func (l Leaves) subproof(old int, rootKnown bool) []checkpoint.Hash {
	if old == len(l) {
		if rootKnown {
			return []checkpoint.Hash{}
		}
		return []checkpoint.Hash{l.root()}
	}
	k := l.split()
	if old <= k {
		return append(l[:k].subproof(old, rootKnown), l[k:].root())
	}
	return append(l[k:].subproof(old-k, false), l[:k].root())
}
