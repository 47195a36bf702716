package trust

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// TrailBreak is where a log first numbered a trail wrongly. The trail shows nothing from there on.
type TrailBreak struct {
	Trail checkpoint.Trail
	// Index is that of the marker which has position Found, where Due was next.
	Index, Due, Found uint64
}

func (b *TrailBreak) Error() string {
	what := "skips"
	if b.Found < b.Due {
		what = "repeats"
	}
	return fmt.Sprintf("trail %s %s a position: leaf %d has position %d, where %d was due", printable.Short(b.Trail.String()), what, b.Index, b.Found, b.Due)
}

// Is makes a break a failed check.
func (b *TrailBreak) Is(target error) bool { return target == ErrCheckFailed }

// TrailScanner rebuilds trails from a log's leaves, which it must be given in order
// from the first. It checks that each trail's positions run 1, 2, 3. The zero value is ready to use.
type TrailScanner struct {
	size    uint64
	lengths map[checkpoint.Trail]uint64
	breaks  map[checkpoint.Trail]*TrailBreak
	// open are the entries whose leaf has yet to come: one at most, unless the log put a marker in its place.
	open []checkpoint.TrailEntry
}

// Add takes the next leaves. It calls each, unless that is nil, for every entry that they complete, of a broken trail too.
func (s *TrailScanner) Add(leaves []checkpoint.Hash, each func(checkpoint.TrailEntry)) {
	for _, leaf := range leaves {
		s.open = slices.DeleteFunc(s.open, func(entry checkpoint.TrailEntry) bool {
			if entry.Leaf = leaf; entry.Index == s.size && each != nil {
				each(entry)
			}
			return entry.Index == s.size
		})
		if marker, ok := checkpoint.ParseMarker(leaf); ok {
			s.count(marker)
			s.open = append(s.open, checkpoint.TrailEntry{Marker: marker, Index: marker.LeafIndex(s.size)})
		}
		s.size++
	}
}

func (s *TrailScanner) count(marker checkpoint.Marker) {
	if s.lengths == nil {
		s.lengths, s.breaks = map[checkpoint.Trail]uint64{}, map[checkpoint.Trail]*TrailBreak{}
	}
	switch due := s.lengths[marker.Trail] + 1; {
	case s.breaks[marker.Trail] != nil:
	case marker.Position == due:
		s.lengths[marker.Trail] = due
	default:
		s.breaks[marker.Trail] = &TrailBreak{Trail: marker.Trail, Index: s.size, Due: due, Found: marker.Position}
	}
}

// Length returns how many markers a trail has, up to its break if there is one.
func (s *TrailScanner) Length(trail checkpoint.Trail) uint64 { return s.lengths[trail] }

// Break returns where a trail broke, or nil.
func (s *TrailScanner) Break(trail checkpoint.Trail) *TrailBreak { return s.breaks[trail] }

// Breaks returns where each broken trail broke, in the log's order.
func (s *TrailScanner) Breaks() []*TrailBreak {
	return slices.SortedFunc(maps.Values(s.breaks), func(a, b *TrailBreak) int { return cmp.Compare(a.Index, b.Index) })
}
