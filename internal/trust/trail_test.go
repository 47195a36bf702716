package trust_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
)

var firstTrail, secondTrail = checkpoint.Trail{1}, checkpoint.Trail{2}

// trailModel is a log that remembers what it wrote.
type trailModel struct {
	leaves  []checkpoint.Hash
	first   map[checkpoint.Hash]uint64
	entries map[checkpoint.Trail][]checkpoint.TrailEntry
	lookups int
}

// newTrailModel gives the first trail these positions, among stray leaves and a sound second trail.
func newTrailModel(random *rand.Rand, positions []uint64) *trailModel {
	m := &trailModel{first: map[checkpoint.Hash]uint64{}, entries: map[checkpoint.Trail][]checkpoint.TrailEntry{}}
	for _, position := range positions {
		switch random.IntN(4) {
		case 0:
			m.add(naivetree.Leaf(len(m.leaves)))
		case 1:
			m.enter(checkpoint.Marker{Trail: secondTrail, Position: uint64(len(m.entries[secondTrail]) + 1), Slotted: random.IntN(2) == 0})
		}
		m.enter(checkpoint.Marker{Trail: firstTrail, Position: position, Slotted: random.IntN(2) == 0})
	}
	return m
}

func (m *trailModel) add(leaf checkpoint.Hash) {
	if _, seen := m.first[leaf]; !seen {
		m.first[leaf] = uint64(len(m.leaves))
	}
	m.leaves = append(m.leaves, leaf)
}

func (m *trailModel) enter(marker checkpoint.Marker) {
	if m.add(marker.Hash()); marker.Slotted {
		m.add(naivetree.Leaf(len(m.leaves)))
	}
	entry := checkpoint.TrailEntry{Marker: marker, Index: uint64(len(m.leaves)), Leaf: naivetree.Leaf(len(m.leaves))}
	m.add(entry.Leaf)
	m.entries[marker.Trail] = append(m.entries[marker.Trail], entry)
}

func (m *trailModel) lookup() trust.TrailLookup {
	return trust.TrailLookup{
		Find: func(_ context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error) {
			m.lookups++
			found := map[checkpoint.Hash]uint64{}
			for _, hash := range hashes {
				if index, ok := m.first[hash]; ok {
					found[hash] = index
				}
			}
			return found, nil
		},
		LeavesAt: func(_ context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
			leaves := map[uint64]checkpoint.Hash{}
			for _, index := range indexes {
				leaves[index] = m.leaves[index]
			}
			return leaves, nil
		},
	}
}

func (m *trailModel) read(t *testing.T, trail checkpoint.Trail, first, last uint64) (entries []checkpoint.TrailEntry, err error) {
	for run, failure := range m.lookup().Entries(t.Context(), trail, first, last) {
		entries, err = append(entries, run...), failure
	}
	return entries, err
}

// scan hands the leaves over in pieces, which also cut entries in two.
func (m *trailModel) scan(random *rand.Rand) (*trust.TrailScanner, map[checkpoint.Trail][]checkpoint.TrailEntry) {
	scanner, entries := new(trust.TrailScanner), map[checkpoint.Trail][]checkpoint.TrailEntry{}
	for piece := range slices.Chunk(m.leaves, 1+random.IntN(7)) {
		scanner.Add(piece, func(e checkpoint.TrailEntry) { entries[e.Trail] = append(entries[e.Trail], e) })
	}
	return scanner, entries
}

func positionsUpTo(last uint64) (positions []uint64) {
	for position := range last {
		positions = append(positions, position+1)
	}
	return positions
}

var trailLengths = []uint64{0, 1, 2, 15, 16, 17, 31, 32, 33, 255, 256, 257, 272, 511, 512, 4095, 4096, 4097, 4352, 8193}

func TestSoundTrailsAreReadAsTheyWereWritten(t *testing.T) {
	for _, length := range trailLengths {
		random := rand.New(rand.NewPCG(1, length))
		m := newTrailModel(random, positionsUpTo(length))
		scanner, scanned := m.scan(random)
		for _, trail := range []checkpoint.Trail{firstTrail, secondTrail, {3}} {
			want := m.entries[trail]
			if !slices.Equal(scanned[trail], want) || scanner.Length(trail) != uint64(len(want)) || len(scanner.Breaks()) > 0 {
				t.Fatalf("a scan of %d entries gives %d, a length of %d and the breaks %v", len(want), len(scanned[trail]), scanner.Length(trail), scanner.Breaks())
			}
			for _, skip := range []int{0, random.IntN(len(want) + 1)} {
				if got, err := m.read(t, trail, uint64(skip+1), uint64(len(want))); err != nil || !slices.Equal(got, want[skip:]) {
					t.Fatalf("lookups of %d entries, less the first %d, give %d: %v", len(want), skip, len(got), err)
				}
			}
		}
	}
}

func TestALengthIsFoundAtAnySizeInFewLookups(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	m := newTrailModel(random, positionsUpTo(slices.Max(trailLengths)))
	var sizes []uint64
	for _, length := range trailLengths[1:] {
		end := m.entries[firstTrail][length-1].Index
		sizes = append(sizes, end-1, end, end+1, random.Uint64N(end))
	}
	var asked []trust.TrailAt
	var want []uint64
	for _, size := range sizes {
		for trail, entries := range m.entries {
			beyond := slices.IndexFunc(entries, func(e checkpoint.TrailEntry) bool { return e.Index >= size })
			if beyond < 0 {
				beyond = len(entries)
			}
			asked, want = append(asked, trust.TrailAt{Trail: trail, Size: size}), append(want, uint64(beyond))
		}
	}
	got, err := m.lookup().Lengths(t.Context(), asked...)
	if err != nil || !slices.Equal(got, want) || m.lookups > 5 {
		t.Errorf("%d lookups gave %v (%v), want %v", m.lookups, got, err, want)
	}
}

func TestABreakEndsItsOwnTrailOnly(t *testing.T) {
	for name, spoil := range map[string]func(positions []uint64, at int) []uint64{
		"a gap":    func(p []uint64, at int) []uint64 { return slices.Delete(p, at, at+1) },
		"a repeat": func(p []uint64, at int) []uint64 { return slices.Insert(p, at, uint64(at)) },
		"a swap":   func(p []uint64, at int) []uint64 { p[at], p[at+1] = p[at+1], p[at]; return p },
	} {
		for _, length := range trailLengths[3:] {
			random := rand.New(rand.NewPCG(3, length))
			for _, at := range []int{1, 1 + random.IntN(int(length)-2), int(length) - 2} {
				m := newTrailModel(random, spoil(positionsUpTo(length), at))
				wrong := m.entries[firstTrail][at]
				want := trust.TrailBreak{Trail: firstTrail, Index: wrong.MarkerIndex(), Due: uint64(at + 1), Found: wrong.Position}
				scanner, _ := m.scan(random)
				if breaks := scanner.Breaks(); len(breaks) != 1 || *breaks[0] != want || scanner.Length(firstTrail) != uint64(at) ||
					scanner.Break(secondTrail) != nil || scanner.Length(secondTrail) != uint64(len(m.entries[secondTrail])) {
					t.Fatalf("%s after %d of %d: the scan finds %v, want %v", name, at, length, breaks, &want)
				}
				// A lookup gives first occurrences, so it cannot see the very same marker again.
				visible := m.first[wrong.Hash()] == wrong.MarkerIndex()
				if got, err := m.read(t, firstTrail, 1, length); errors.Is(err, trust.ErrCheckFailed) != visible || visible && len(got) > at+1 {
					t.Fatalf("%s after %d of %d: lookups give %d entries, and %v", name, at, length, len(got), err)
				}
			}
		}
	}
}
