package checkpoint_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

const largestTree = 70

func flipped(h checkpoint.Hash) checkpoint.Hash {
	h[31] ^= 1
	return h
}

// tampered returns every proof that is one edit away.
func tampered(proof []checkpoint.Hash) [][]checkpoint.Hash {
	all := [][]checkpoint.Hash{append(slices.Clone(proof), checkpoint.Hash{})}
	if len(proof) > 0 {
		all = append(all, nil)
	}
	for i, h := range proof {
		all = append(all,
			slices.Replace(slices.Clone(proof), i, i+1, flipped(h)),
			slices.Delete(slices.Clone(proof), i, i+1),
			slices.Insert(slices.Clone(proof), i, h))
		if i > 0 {
			all = append(all, slices.Replace(slices.Clone(proof), i-1, i+1, h, proof[i-1]))
		}
	}
	return all
}

func TestInclusion(t *testing.T) {
	for size := 1; size <= largestTree; size++ {
		log := naivetree.Range(0, size)
		tree := log.Tree()
		for index, leaf := range log {
			proof, at := log.Inclusion(index), fmt.Sprintf("leaf %d of %d", index, size)
			must(t, tree.VerifyInclusion(leaf, proof))
			refused(t, at, tree.VerifyInclusion(flipped(leaf), proof), "not to the signed root")
			refused(t, at, checkpoint.Tree{Size: tree.Size, Root: flipped(tree.Root)}.VerifyInclusion(leaf, proof), "not to the signed root")
			refused(t, at, checkpoint.Tree{Size: tree.Size + 1, Root: tree.Root}.VerifyInclusion(leaf, proof), "but the head has")
			for _, hashes := range tampered(proof.Hashes) {
				wrong := proof
				wrong.Hashes = hashes
				refused(t, at, tree.VerifyInclusion(leaf, wrong), "the proof")
			}
			for _, other := range []uint64{proof.LeafIndex - 1, proof.LeafIndex + 1, proof.LeafIndex + 1<<32, tree.Size, math.MaxUint64} {
				wrong := proof
				wrong.LeafIndex = other
				refused(t, at, tree.VerifyInclusion(leaf, wrong), "the proof")
			}
		}
	}
	empty := checkpoint.EmptyTree()
	refused(t, "the empty tree", empty.VerifyInclusion(empty.Root, checkpoint.Inclusion{}), "only 0 leaves")
}

func TestConsistency(t *testing.T) {
	for size := range largestTree + 1 {
		log := naivetree.Range(0, size)
		newer := log.Tree()
		for old := range size + 1 {
			older, proof, at := log[:old].Tree(), log.Consistency(old), fmt.Sprintf("%d to %d", old, size)
			must(t, newer.VerifyExtends(older, proof))
			refused(t, at, newer.VerifyExtends(checkpoint.Tree{Size: older.Size, Root: flipped(older.Root)}, proof), "older tree")
			for _, wrong := range tampered(proof) {
				refused(t, at, newer.VerifyExtends(older, wrong), "the proof")
			}
			if old < size {
				refused(t, at, older.VerifyExtends(newer, proof), "cannot extend")
			}
			if old+1 < size {
				refused(t, at, newer.VerifyExtends(log[:old+1].Tree(), proof), "the proof")
			}
			if old > 0 {
				fork := slices.Clone(log)
				fork[old-1] = flipped(fork[old-1])
				refused(t, at, fork.Tree().VerifyExtends(older, fork.Consistency(old)), "does not join")
				refused(t, at, fork.Tree().VerifyExtends(older, proof), "does not join")
			}
		}
	}
	refused(t, "no leaves, but a root", checkpoint.Tree{Root: leaves[0]}.VerifyExtends(checkpoint.EmptyTree(), nil), "does not join")
}

func TestHashHasOneSpelling(t *testing.T) {
	text := leaves[0].String()
	got, err := checkpoint.ParseHash(text)
	must(t, err)
	equal(t, got, leaves[0])
	for _, wrong := range []string{"", text[1:], text + "0", strings.ToUpper(text), "0x" + text[2:], " " + text[1:]} {
		refused(t, wrong, new(checkpoint.Hash).UnmarshalText([]byte(wrong)), "64 lowercase hex")
	}
}
