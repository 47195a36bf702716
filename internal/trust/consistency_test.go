package trust_test

import (
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
)

func TestBeginsWith(t *testing.T) {
	leaves := naivetree.Range(0, 34)
	trees := make([]checkpoint.Tree, len(leaves)+1)
	for size := range trees {
		trees[size] = leaves[:size].Tree()
	}
	for size := range trees {
		for index := range size {
			proof := leaves[:size].Inclusion(index)
			if index > 0 && !trust.BeginsWith(proof, trees[index]) {
				t.Errorf("leaf %d of %d does not show the tree before it", index, size)
			}
			for _, prefix := range trees {
				if prefix.Root[0] ^= 1; trust.BeginsWith(proof, prefix) {
					t.Errorf("leaf %d of %d shows a false tree of %d", index, size, prefix.Size)
				}
			}
		}
	}
}

func TestCompareAtEverySmallSize(t *testing.T) {
	leaves, others := naivetree.Range(0, 20), naivetree.Range(100, 120)
	for size := 1; size <= len(leaves); size++ {
		larger := leaves[:size].Tree()
		for old := 1; old <= size; old++ {
			honest, forked, proof := leaves[:old].Tree(), others[:old].Tree(), leaves[:size].Consistency(old)
			want := func(name string, a, b checkpoint.Tree, proof []checkpoint.Hash, relation trust.Relation) {
				t.Helper()
				got, prefix := trust.Compare(a, b, proof)
				if got != relation || (got != trust.Unproven && old < size && prefix != honest) {
					t.Errorf("%s, sizes %d and %d: got %v with %v, want %v", name, old, size, got, prefix, relation)
				}
			}
			want("one history", honest, larger, proof, trust.Consistent)
			want("the larger first", larger, honest, proof, trust.Consistent)
			want("with the old root", honest, larger, trust.WithOldRoot(honest, proof), trust.Consistent)
			want("a fork", forked, larger, trust.WithOldRoot(honest, proof), trust.Forked)
			if old < size {
				want("no proof", forked, larger, nil, trust.Unproven)
				want("another tree's proof", honest, larger, trust.WithOldRoot(forked, others[:size].Consistency(old)), trust.Unproven)
			}
		}
	}
}

func TestOnlyTheEmptyRootStartsEveryTree(t *testing.T) {
	empty, falseEmpty := checkpoint.EmptyTree(), checkpoint.Tree{Root: naivetree.Leaf(0)}
	for _, other := range []checkpoint.Tree{empty, naivetree.Range(0, 3).Tree()} {
		if got, _ := trust.Compare(empty, other, nil); got != trust.Consistent {
			t.Errorf("the empty tree and %v: %v", other, got)
		}
		for _, pair := range [][2]checkpoint.Tree{{falseEmpty, other}, {other, falseEmpty}} {
			if got, _ := trust.Compare(pair[0], pair[1], nil); got != trust.Forked {
				t.Errorf("%v and %v: %v", pair[0], pair[1], got)
			}
		}
	}
}
