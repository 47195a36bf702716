package agentreceipts

import (
	"fmt"
)

// maxRanges bounds how many ranges of sequence numbers a message names.
const maxRanges = 5

// finding is one kind of thing that a walk noticed, with the sequence numbers that it
// concerns. Those are added in ascending order.
type finding struct {
	kind        findingKind
	ranges      [maxRanges][2]uint64
	used        int
	count, last uint64
	// leaf is the index of the first leaf concerned, and cause is what was wrong there.
	leaf  int
	cause string
}

func (f *finding) add(from, to uint64) {
	if from = max(from, f.last+1); from > to {
		return
	}
	switch {
	case f.used > 0 && f.ranges[f.used-1][1]+1 == from:
		f.ranges[f.used-1][1] = to
	case f.used < maxRanges:
		f.ranges[f.used] = [2]uint64{from, to}
		f.used++
	}
	f.count, f.last = f.count+to-from+1, to
}

// String gives "sequence 3" or "sequences 3, 7 to 9 and 12 more".
func (f finding) String() string {
	var parts []string
	unnamed := f.count
	for _, r := range f.ranges[:f.used] {
		if unnamed -= r[1] - r[0] + 1; r[0] == r[1] {
			parts = append(parts, fmt.Sprint(r[0]))
		} else {
			parts = append(parts, fmt.Sprintf("%d to %d", r[0], r[1]))
		}
	}
	if unnamed > 0 {
		parts = append(parts, fmt.Sprintf("%d more", unnamed))
	}
	if f.count == 1 {
		return "sequence " + parts[0]
	}
	return "sequences " + listed(parts, len(parts))
}

type findingKind int

const (
	malformed findingKind = iota
	badProof
	badSignature
	wrongKey
	untrustedKey
	afterRetirement
	lateStart
	gap
	conflict
	reusedID
	brokenLink
	misplacedNull
	otherIssuer
	afterEnd
	badRotation
	contradicted
	contradictedAround
	// These leave a check open.
	uncovered
	uncoveredAround
	undated
	// The rest change no verdict.
	rotated
	legacyBytes
	repeatedKey
	responseHash
)

func (k findingKind) fails() bool { return k < uncovered }

func (k findingKind) isAbsence() bool { return k == lateStart || k == gap }

// findings has an entry for each kind found. Most chains have one or none.
type findings []finding

// of returns nil if there is no such finding.
func (all findings) of(kind findingKind) *finding {
	for i := range all {
		if all[i].kind == kind {
			return &all[i]
		}
	}
	return nil
}

func (all *findings) add(kind findingKind, from, to uint64, leaf int, cause string) {
	if all.of(kind) == nil {
		*all = append(*all, finding{kind: kind, leaf: leaf, cause: cause})
	}
	all.of(kind).add(from, to)
}
