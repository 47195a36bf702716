package trust_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// tangledTrails has a sound trail, one with a gap, and one whose first marker is wrong and stands in a slot's place.
func tangledTrails() []checkpoint.Hash {
	marker := func(trail byte, position uint64, slotted bool) checkpoint.Hash {
		return checkpoint.Marker{Trail: checkpoint.Trail{trail}, Position: position, Slotted: slotted}.Hash()
	}
	leaf := naivetree.Leaf
	return []checkpoint.Hash{
		leaf(0), marker(1, 1, true), leaf(1), leaf(2), marker(2, 1, false), leaf(3), marker(2, 3, false), leaf(4),
		marker(1, 2, true), marker(3, 2, false), leaf(5), marker(2, 4, false), leaf(6), marker(1, 3, true), leaf(7),
	}
}

func TestAScannerResumesAtAnyLeaf(t *testing.T) {
	leaves := tangledTrails()
	var whole trust.TrailScanner
	var want []checkpoint.TrailEntry
	whole.Add(leaves, func(e checkpoint.TrailEntry) { want = append(want, e) })
	if last := whole.Last(checkpoint.Trail{2}); len(want) != 6 || len(whole.Breaks()) != 2 || last != 12 {
		t.Fatalf("got %d entries, breaks %v, and the broken trail's last at %d", len(want), whole.Breaks(), last)
	}
	for cut := range len(leaves) + 1 {
		var first trust.TrailScanner
		var got []checkpoint.TrailEntry
		collect := func(e checkpoint.TrailEntry) { got = append(got, e) }
		first.Add(leaves[:cut], collect)
		second, err := trust.ResumeTrailScanner(first.State())
		if err != nil {
			t.Fatal(err)
		}
		if second.Add(leaves[cut:], collect); !slices.Equal(got, want) || !bytes.Equal(second.State(), whole.State()) {
			t.Errorf("resumed at leaf %d, it found %v and breaks %v", cut, got, second.Breaks())
		}
	}
}

// A state that is accepted must be fit to go on from.
func FuzzResumeTrailScanner(f *testing.F) {
	var seed trust.TrailScanner
	seed.Add(tangledTrails(), nil)
	f.Add(seed.State())
	f.Fuzz(func(t *testing.T, state []byte) {
		scanner, err := trust.ResumeTrailScanner(state)
		if err != nil {
			return
		}
		scanner.Add(tangledTrails(), nil)
		if _, err := trust.ResumeTrailScanner(scanner.State()); err != nil {
			t.Errorf("%x leads to a state that is refused: %v", state, err)
		}
	})
}
