package trust

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// scannerHeader begins a scanner's state. Three lists of records follow, of these lengths.
type scannerHeader struct{ Size, Trails, Breaks, Open uint64 }

type trailRecord struct {
	Trail        checkpoint.Trail
	Length, Last uint64
}

// State returns all that the scanner knows, for [ResumeTrailScanner]. Whoever stores it gives it a version.
func (s *TrailScanner) State() []byte {
	known := slices.AppendSeq(slices.Collect(maps.Keys(s.lengths)), maps.Keys(s.breaks))
	slices.SortFunc(known, func(a, b checkpoint.Trail) int { return bytes.Compare(a[:], b[:]) })
	var trails []trailRecord
	for _, trail := range slices.Compact(known) {
		trails = append(trails, trailRecord{trail, s.lengths[trail], s.lasts[trail]})
	}
	var breaks []TrailBreak
	for _, b := range s.Breaks() {
		breaks = append(breaks, *b)
	}
	var state []byte
	for _, part := range []any{scannerHeader{s.size, uint64(len(trails)), uint64(len(breaks)), uint64(len(s.open))}, trails, breaks, s.open} {
		state, _ = binary.Append(state, binary.BigEndian, part) // each has a fixed size
	}
	return state
}

// ResumeTrailScanner returns a scanner that goes on from a [TrailScanner.State].
func ResumeTrailScanner(state []byte) (*TrailScanner, error) {
	var header scannerHeader
	r := bytes.NewReader(state)
	headerErr := binary.Read(r, binary.BigEndian, &header)
	trails, trailsErr := readRecords[trailRecord](r, header.Trails)
	breaks, breaksErr := readRecords[TrailBreak](r, header.Breaks)
	open, openErr := readRecords[checkpoint.TrailEntry](r, header.Open)
	if errors.Join(headerErr, trailsErr, breaksErr, openErr) != nil || r.Len() > 0 {
		return nil, errors.New("the state of the trails has the wrong length")
	}
	s := NewTrailScanner(header.Size)
	for _, t := range trails {
		s.lengths[t.Trail], s.lasts[t.Trail] = t.Length, t.Last
	}
	for _, b := range breaks {
		s.breaks[b.Trail] = &b
	}
	s.open = open
	return s, nil
}

func readRecords[T any](r *bytes.Reader, count uint64) ([]T, error) {
	if count > uint64(r.Len()/binary.Size(new(T))) {
		return nil, errors.New("too short")
	}
	records := make([]T, count)
	return records, binary.Read(r, binary.BigEndian, records)
}
