package tlog_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestEveryProofToSize600AgreesWithTheNaiveTree(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	all := naivetree.Range(0, 600)
	var views []*tlog.View
	for _, leaf := range all {
		_, view := f.add(leaf)
		views = append(views, view)
	}
	// The oracle's subtree roots are remembered, or 360,000 proofs would take minutes.
	oracle := subtrees{all, map[[2]int]checkpoint.Hash{}}
	for i, view := range views {
		size := i + 1
		checkSize(t, view, all[:size], size/2)
		for at := range size {
			inclusion := must(view.Inclusions(t.Context(), uint64(at)))(t)[0]
			if !slices.Equal(inclusion.Hashes, oracle.path(at, 0, size)) {
				t.Fatalf("wrong proof of leaf %d in %d", at, size)
			}
			consistency := must(f.View().Consistency(t.Context(), uint64(at+1), uint64(size)))(t)
			if !slices.Equal(consistency, oracle.subproof(at+1, 0, size)) {
				t.Fatalf("wrong proof from size %d to %d", at+1, size)
			}
		}
	}
}

// subtrees follows RFC 6962, sections 2.1.1 and 2.1.2, over leaves[from:to].
type subtrees struct {
	leaves naivetree.Leaves
	roots  map[[2]int]checkpoint.Hash
}

func (s subtrees) root(from, to int) checkpoint.Hash {
	root, known := s.roots[[2]int{from, to}]
	if !known {
		root = s.leaves[from:to].Tree().Root
		s.roots[[2]int{from, to}] = root
	}
	return root
}

func split(from, to int) int {
	half := 1
	for 2*half < to-from {
		half *= 2
	}
	return from + half
}

func (s subtrees) path(at, from, to int) []checkpoint.Hash {
	switch middle := split(from, to); {
	case to-from == 1:
		return nil
	case at < middle:
		return append(s.path(at, from, middle), s.root(middle, to))
	default:
		return append(s.path(at, middle, to), s.root(from, middle))
	}
}

func (s subtrees) subproof(old, from, to int) []checkpoint.Hash {
	switch middle := split(from, to); {
	case old == to && from == 0:
		return nil
	case old == to:
		return []checkpoint.Hash{s.root(from, to)}
	case old <= middle:
		return append(s.subproof(old, from, middle), s.root(middle, to))
	default:
		return append(s.subproof(old, middle, to), s.root(from, middle))
	}
}

func checkSize(t *testing.T, view *tlog.View, leaves naivetree.Leaves, at int) {
	t.Helper()
	if view.Tree != leaves.Tree() {
		t.Fatalf("the head is %v, want %v", view.Tree, leaves.Tree())
	}
	if got := must(view.Inclusions(t.Context(), uint64(at)))(t)[0]; !slices.Equal(got.Hashes, leaves.Inclusion(at).Hashes) {
		t.Fatalf("wrong proof of leaf %d in %d", at, len(leaves))
	}
	if got := must(view.Consistency(t.Context(), uint64(at), view.Tree.Size))(t); !slices.Equal(got, leaves.Consistency(at)) {
		t.Fatalf("wrong proof from size %d to %d", at, len(leaves))
	}
}

func TestProofsOverThreeTileLevelsAfterARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	random := rand.New(rand.NewPCG(1, 2))
	all := naivetree.Range(0, 1<<16+300)
	for rest := all; len(rest) > 0; {
		count := min(len(rest), 1+random.IntN(10_000))
		f.add(rest[:count]...)
		rest = rest[count:]
	}
	f.mustOpen()
	for _, size := range []int{256, 1<<16 - 1, 1 << 16, len(all)} {
		view := must(f.ViewAt(t.Context(), uint64(size)))(t)
		checkSize(t, view, all[:size], random.IntN(size))
		if view.Superseded != (size < len(all)) {
			t.Errorf("the head of size %d has superseded = %v", size, view.Superseded)
		}
	}
}

func TestSizesThatTheLogLacksAreOutOfRange(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, view := f.add(naivetree.Range(0, 3)...)
	f.add(naivetree.Leaf(3))
	_, root := view.Root(t.Context(), 4)
	_, inclusion := view.Inclusions(t.Context(), 3)
	_, ahead := view.Consistency(t.Context(), 1, 4)
	_, backwards := view.Consistency(t.Context(), 3, 2)
	_, hashes := view.Hashes(t.Context(), 0, 1, 3)
	_, future := f.ViewAt(t.Context(), 5)
	for i, err := range []error{root, inclusion, ahead, backwards, hashes, future} {
		if !errors.Is(err, tlog.ErrOutOfRange) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}
