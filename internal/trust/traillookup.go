package trust

import (
	"context"
	"iter"

	"github.com/receiptlog/receiptlog/checkpoint"
)

const (
	// searchWidth is how many positions of one trail a round of a search tries.
	searchWidth = 16
	// entriesAtOnce makes a lookup of both forms of each marker fit one request.
	entriesAtOnce = 4096
)

// TrailLookup reads trails by looking up their markers, at a cost that does not grow with the log.
// That a marker is absent, or occurs once, is then the word of whoever answers. See [TrailScanner].
type TrailLookup struct {
	// Find returns the first index of each of hashes that the log holds.
	Find func(ctx context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error)
	// LeavesAt returns the leaves at indexes.
	LeavesAt func(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error)
}

// TrailAt is a trail as it was when the log had Size leaves.
type TrailAt struct {
	Trail checkpoint.Trail
	Size  uint64
}

// lengthSearch finds a trail's length one digit at a time, from the highest.
type lengthSearch struct {
	TrailAt
	// known is the last position found. step is 0 before the first round.
	known, step uint64
	done        bool
}

func (s *lengthSearch) positions() (positions []uint64) {
	switch {
	case s.done:
	case s.step == 0:
		for position := uint64(1); position <= min(s.Size/2, checkpoint.MaxPosition); position *= searchWidth {
			positions = append(positions, position)
		}
	default:
		for i := range uint64(searchWidth) {
			positions = append(positions, s.known+(i+1)*s.step)
		}
	}
	return positions
}

// advance takes the last position that was found, not the first that was not, so that reading the entries meets a gap.
func (s *lengthSearch) advance(found map[checkpoint.Hash]uint64) {
	if s.done {
		return
	}
	before := s.known
	for _, position := range s.positions() {
		if entries := entriesAt(s.Trail, position, found); len(entries) > 0 && entries[0].Index < s.Size {
			s.known = position
		}
	}
	switch {
	case s.step == 0:
		s.step = s.known
	case s.known < before+searchWidth*s.step:
		s.step /= searchWidth
	}
	s.done = s.step == 0
}

// Lengths returns how many entries each of trails has. All share one lookup for each hex digit of the longest's length, and one more.
func (l TrailLookup) Lengths(ctx context.Context, trails ...TrailAt) ([]uint64, error) {
	searches := make([]lengthSearch, len(trails))
	for i, trail := range trails {
		searches[i].TrailAt = trail
	}
	for {
		var markers []checkpoint.Hash
		for _, search := range searches {
			for _, position := range search.positions() {
				markers = appendMarkers(markers, search.Trail, position)
			}
		}
		if len(markers) == 0 {
			break
		}
		found, err := l.Find(ctx, markers)
		if err != nil {
			return nil, err
		}
		for i := range searches {
			searches[i].advance(found)
		}
	}
	lengths := make([]uint64, len(trails))
	for i, search := range searches {
		lengths[i] = search.known
	}
	return lengths, nil
}

// Entries yields, in runs, the entries of a trail from position first to last, which must be within
// its length. An error comes last. It is a [*TrailBreak] if a position is absent, repeated or out of order.
func (l TrailLookup) Entries(ctx context.Context, trail checkpoint.Trail, first, last uint64) iter.Seq2[[]checkpoint.TrailEntry, error] {
	return func(yield func([]checkpoint.TrailEntry, error) bool) {
		var previous checkpoint.TrailEntry
		for from := first; from <= last; from += entriesAtOnce {
			entries, err := l.readRun(ctx, trail, from, min(from+entriesAtOnce-1, last), previous)
			if len(entries) > 0 && !yield(entries, nil) {
				return
			}
			if err != nil {
				yield(nil, err)
				return
			}
			previous = entries[len(entries)-1]
		}
	}
}

// Markers returns, by index, the marker of each leaf at indexes that is an entry's.
func (l TrailLookup) Markers(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Marker, error) {
	before := make([]uint64, 0, 2*len(indexes))
	for _, index := range indexes {
		before = append(before, max(index, 2)-2, max(index, 1)-1) // a slot may lie between
	}
	leaves, err := l.LeavesAt(ctx, before)
	markers := make(map[uint64]checkpoint.Marker, len(indexes))
	for index, leaf := range leaves {
		if marker, ok := checkpoint.ParseMarker(leaf); ok {
			markers[marker.LeafIndex(index)] = marker
		}
	}
	return markers, err
}

// readRun returns a break together with the entries before it.
func (l TrailLookup) readRun(ctx context.Context, trail checkpoint.Trail, first, last uint64, previous checkpoint.TrailEntry) ([]checkpoint.TrailEntry, error) {
	var markers []checkpoint.Hash
	for position := first; position <= last; position++ {
		markers = appendMarkers(markers, trail, position)
	}
	found, err := l.Find(ctx, markers)
	if err != nil {
		return nil, err
	}
	entries, broken := inOrder(trail, first, last, previous, found)
	indexes := make([]uint64, len(entries))
	for i, entry := range entries {
		indexes[i] = entry.Index
	}
	leaves, err := l.LeavesAt(ctx, indexes)
	if err != nil {
		return nil, err
	}
	for i := range entries {
		entries[i].Leaf = leaves[entries[i].Index]
	}
	return entries, broken
}

func inOrder(trail checkpoint.Trail, first, last uint64, previous checkpoint.TrailEntry, found map[checkpoint.Hash]uint64) (entries []checkpoint.TrailEntry, _ error) {
	for position := first; position <= last; position++ {
		switch at := entriesAt(trail, position, found); {
		case len(at) == 0:
			return entries, gapAt(trail, position, last, previous, found)
		case len(at) > 1:
			return entries, &TrailBreak{Trail: trail, Index: at[1].MarkerIndex(), Due: position + 1, Found: position}
		case at[0].Index <= previous.Index:
			return entries, &TrailBreak{Trail: trail, Index: at[0].MarkerIndex(), Due: previous.Position, Found: position}
		default:
			entries, previous = append(entries, at[0]), at[0]
		}
	}
	return entries, nil
}

// gapAt places a gap at the next marker that was found or, failing that, right after the entry before it.
func gapAt(trail checkpoint.Trail, due, last uint64, previous checkpoint.TrailEntry, found map[checkpoint.Hash]uint64) *TrailBreak {
	for position := due + 1; position <= last; position++ {
		if at := entriesAt(trail, position, found); len(at) > 0 {
			return &TrailBreak{Trail: trail, Index: at[0].MarkerIndex(), Due: due, Found: position}
		}
	}
	return &TrailBreak{Trail: trail, Index: previous.Index + 1, Due: due, Found: last + 1}
}

func markersOf(trail checkpoint.Trail, position uint64) [2]checkpoint.Marker {
	return [2]checkpoint.Marker{{Trail: trail, Position: position}, {Trail: trail, Position: position, Slotted: true}}
}

func appendMarkers(hashes []checkpoint.Hash, trail checkpoint.Trail, position uint64) []checkpoint.Hash {
	both := markersOf(trail, position)
	return append(hashes, both[0].Hash(), both[1].Hash())
}

// entriesAt returns the entries at a position, without their leaves, in the log's order. An honest log has one at most.
func entriesAt(trail checkpoint.Trail, position uint64, found map[checkpoint.Hash]uint64) (entries []checkpoint.TrailEntry) {
	for _, marker := range markersOf(trail, position) {
		if index, ok := found[marker.Hash()]; ok {
			entries = append(entries, checkpoint.TrailEntry{Marker: marker, Index: marker.LeafIndex(index)})
		}
	}
	if len(entries) > 1 && entries[1].Index < entries[0].Index {
		entries[0], entries[1] = entries[1], entries[0]
	}
	return entries
}
