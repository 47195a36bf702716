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
	// lasts has the Index of each trail's last entry, past a break too.
	lasts map[checkpoint.Trail]uint64
	// open are the entries whose leaf has yet to come: one at most, unless the log put a marker in its place.
	open []checkpoint.TrailEntry
}

// NewTrailScanner returns a scanner whose first leaf has index from. Unless that
// is 0 it only finds entries: its lengths and breaks mean nothing.
func NewTrailScanner(from uint64) *TrailScanner {
	return &TrailScanner{size: from, lengths: map[checkpoint.Trail]uint64{}, breaks: map[checkpoint.Trail]*TrailBreak{}, lasts: map[checkpoint.Trail]uint64{}}
}

// Size returns the index of the next leaf.
func (s *TrailScanner) Size() uint64 { return s.size }

// Last returns the Index of a trail's last entry, past a break too, or 0 if it has none.
func (s *TrailScanner) Last(trail checkpoint.Trail) uint64 { return s.lasts[trail] }

// Add takes the next leaves. It calls each, unless that is nil, for every entry that they complete, of a broken trail too.
func (s *TrailScanner) Add(leaves []checkpoint.Hash, each func(checkpoint.TrailEntry)) {
	for _, leaf := range leaves {
		s.open = slices.DeleteFunc(s.open, func(entry checkpoint.TrailEntry) bool {
			if entry.Index != s.size {
				return false
			}
			if entry.Leaf, s.lasts[entry.Trail] = leaf, entry.Index; each != nil {
				each(entry)
			}
			return true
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
		*s = *NewTrailScanner(s.size)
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
