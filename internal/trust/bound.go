package trust

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Unbounded is the After of a [Bound] when no head shows a tree to be current after its time.
const Unbounded = math.MaxUint64

// Bound places a time among a log's leaves. The first Before were logged before it, those from
// After on were logged after it, and those between lie in the margin: they may be either.
type Bound struct {
	Time          time.Time
	Before, After uint64
	// BeforeTime and AfterTime are the signed times that show it. Either is zero if none does.
	BeforeTime, AfterTime time.Time
}

// Extent is the leaves that a question is about: surely those from SureFrom up to SureTo, and perhaps those from From up to To.
type Extent struct{ From, SureFrom, SureTo, To uint64 }

// Within returns e with each end replaced by its bound, unless that is the zero value.
func (e Extent) Within(since, until Bound) Extent {
	if !since.Time.IsZero() {
		e.From, e.SureFrom = since.Before, since.After
	}
	if !until.Time.IsZero() {
		e.SureTo, e.To = until.Before, until.After
	}
	return e
}

// MayHold reports whether a leaf is in the extent or in its margin.
func (e Extent) MayHold(index uint64) bool { return e.From <= index && index < e.To }

// Holds reports whether a leaf is surely in the extent.
func (e Extent) Holds(index uint64) bool { return e.SureFrom <= index && index < e.SureTo }

// BoundOf places at by opened heads of one history. quorum may be nil, for the log's word.
func BoundOf(at time.Time, heads []checkpoint.SignedHead, quorum *Quorum, now time.Time) Bound {
	b := Bound{Time: at, After: Unbounded}
	for _, head := range heads {
		if size := head.Tree.Size; signedBefore(head, at) && (size > b.Before || size == b.Before && head.Time.After(b.BeforeTime)) {
			b.Before, b.BeforeTime = size, head.Time
		}
		if size := head.Tree.Size; currentAfter(head, at, now) && (size < b.After || size == b.After && head.Time.Before(b.AfterTime)) {
			b.After, b.AfterTime = size, head.Time
		}
	}
	if quorum.NeedsWitnesses() {
		b.witnessedBy(quorum, heads)
	}
	// Signed times that contradict each other leave all between them in doubt.
	if b.Before > b.After {
		b.Before, b.After, b.BeforeTime, b.AfterTime = 0, Unbounded, time.Time{}, time.Time{}
	}
	return b
}

// witnessedBy replaces the log's word on what came before. On what came after it needs the log's
// word too, since a witness that is catching up cosigns a tree which is no longer the current one.
func (b *Bound) witnessedBy(quorum *Quorum, heads []checkpoint.SignedHead) {
	heads = slices.SortedFunc(slices.Values(heads), func(a, b checkpoint.SignedHead) int { return cmp.Compare(a.Tree.Size, b.Tree.Size) })
	byLog := b.After
	*b = Bound{Time: b.Time, After: Unbounded}
	var early, late Cosignatures
	for _, head := range slices.Backward(heads) {
		early = early.Earliest(quorum.On(head.Checkpoint))
		if met := quorum.FirstMet(early); cosignedBefore(met, b.Time) {
			b.Before, b.BeforeTime = head.Tree.Size, met
			break
		}
	}
	for _, head := range heads {
		if late = late.Earliest(quorum.On(head.Checkpoint).since(b.Time)); head.Tree.Size >= byLog && quorum.Met(late) {
			b.After, b.AfterTime = head.Tree.Size, quorum.FirstMet(late)
			break
		}
	}
}

// since returns those of c that are not from before at.
func (c Cosignatures) since(at time.Time) Cosignatures {
	later := slices.Clone(c)
	for i := range later {
		if later[i].Before(at) {
			later[i] = time.Time{}
		}
	}
	return later
}

// Precedes reports whether head by itself shows that its tree existed before at. A nil quorum takes the log's word.
func (q *Quorum) Precedes(head checkpoint.SignedHead, at time.Time) bool {
	if !q.NeedsWitnesses() {
		return signedBefore(head, at)
	}
	return cosignedBefore(q.FirstMet(q.On(head.Checkpoint)), at)
}

// Follows reports whether head by itself shows that its tree was still the current one after at.
func (q *Quorum) Follows(head checkpoint.SignedHead, at, now time.Time) bool {
	return currentAfter(head, at, now) && (!q.NeedsWitnesses() || q.Met(q.On(head.Checkpoint).since(at)))
}

func signedBefore(head checkpoint.SignedHead, at time.Time) bool {
	return !head.Time.IsZero() && head.Time.Before(at)
}

func currentAfter(head checkpoint.SignedHead, at, now time.Time) bool {
	return !head.Superseded && checkpoint.HasCome(head.Time, now) && !head.Time.Before(at)
}

// cosignedBefore allows for a cosignature's time being cut to the second.
func cosignedBefore(cosigned, at time.Time) bool {
	return !cosigned.IsZero() && !cosigned.Add(time.Second).After(at)
}
