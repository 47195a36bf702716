package trust

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

const (
	// QuorumWait is how long a run waits for a quorum that is not there yet.
	QuorumWait = 5 * time.Second

	quorumPause       = 250 * time.Millisecond
	recentCheckpoints = 256
)

// Quorum decides which cosignatures count, and whether they are enough. One counts if
// it is by a listed witness, its time has come, and its key is not an excluded one:
// a key of the log, whether retired, current or next, or of an issuer.
//
// It never changes, and is safe for concurrent use.
type Quorum struct {
	witnesses []checkpoint.PolicyWitness
	enough    func(cosigned func(witness int) bool) bool
	excluded  []bool
	now       func() time.Time
	// verified spares checking one checkpoint for each of its thousands of proofs.
	verified *lru.Cache[checkpoint.Note, Cosignatures]
}

// NewQuorum returns policy's quorum. It fails if the excluded keys leave none that could be met.
func NewQuorum(policy *checkpoint.Policy, excluded []checkpoint.PublicKey, now func() time.Time) (*Quorum, error) {
	q := newQuorum(policy.Witnesses, policy.Met, now).Excluding(excluded...)
	if err := q.CheckPossible(); err != nil {
		return nil, err
	}
	return q, nil
}

// AnyOf returns the quorum that a cosignature by one of the log's own witnesses meets.
// It is for a user with no policy, who takes the log's word for what a quorum is.
func AnyOf(listed []checkpoint.WitnessKey, excluded []checkpoint.PublicKey, now func() time.Time) *Quorum {
	witnesses := make([]checkpoint.PolicyWitness, len(listed))
	for i, key := range listed {
		witnesses[i].Key = key
		witnesses[i].Name, _, _ = strings.Cut(key.String(), "+")
	}
	return newQuorum(witnesses, func(cosigned func(int) bool) bool {
		for i := range witnesses {
			if cosigned(i) {
				return true
			}
		}
		return false
	}, now).Excluding(excluded...)
}

func newQuorum(witnesses []checkpoint.PolicyWitness, enough func(func(int) bool) bool, now func() time.Time) *Quorum {
	verified, _ := lru.New[checkpoint.Note, Cosignatures](recentCheckpoints) // fails only for a size below 1
	return &Quorum{witnesses: witnesses, enough: enough, excluded: make([]bool, len(witnesses)), now: now, verified: verified}
}

// Excluding returns q with more excluded keys. Call it whenever the log turns out
// to have another key. It is cheap, and a nil quorum stays nil.
func (q *Quorum) Excluding(keys ...checkpoint.PublicKey) *Quorum {
	if q == nil {
		return nil
	}
	next := *q
	next.excluded = slices.Clone(q.excluded)
	for i, witness := range q.witnesses {
		next.excluded[i] = q.excluded[i] || slices.ContainsFunc(keys, witness.Key.Is)
	}
	return &next
}

// CheckPossible fails if all the witnesses that are not excluded make no quorum.
func (q *Quorum) CheckPossible() error {
	switch {
	case q.enough(func(i int) bool { return !q.excluded[i] }):
		return nil
	case q.ExcludedNames() == "":
		return errors.New("the policy has no quorum that could be met")
	}
	return fmt.Errorf("the policy needs %s, whose key is the log's or an issuer's and so does not count: "+
		"name witnesses with keys of their own", q.ExcludedNames())
}

// NeedsWitnesses is false for a nil quorum, and for a policy's "quorum none".
func (q *Quorum) NeedsWitnesses() bool { return q != nil && !q.enough(func(int) bool { return false }) }

// ExcludedNames lists the witnesses that do not count, in words that are safe to print.
func (q *Quorum) ExcludedNames() string { return q.names(func(i int) bool { return q.excluded[i] }) }

// Keys returns the keys of the witnesses that are not excluded. A nil quorum has none.
func (q *Quorum) Keys() (keys []checkpoint.WitnessKey) {
	if q == nil {
		return nil
	}
	for i, witness := range q.witnesses {
		if !q.excluded[i] {
			keys = append(keys, witness.Key)
		}
	}
	return keys
}

// Cosignatures holds, for each of a quorum's witnesses, when it validly cosigned, or
// zero. Only the [Quorum] can say which of them count. Nil holds none.
type Cosignatures []time.Time

// Earliest returns each witness's earlier cosignature.
func (c Cosignatures) Earliest(other Cosignatures) Cosignatures {
	if c == nil {
		return other
	}
	both := slices.Clone(c)
	for i, at := range other {
		both[i] = Earlier(both[i], at)
	}
	return both
}

// Earlier returns the earlier of two times, of which zero is none.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// On returns the cosignatures on a checkpoint. The caller checks the log's signature.
func (q *Quorum) On(signed checkpoint.Note) Cosignatures {
	if signed == "" {
		return nil
	}
	found, known := q.verified.Get(signed)
	if known {
		return found
	}
	found = signed.WitnessedBy(q.witnesses)
	q.verified.Add(signed, found)
	return found
}

// BadCosigners names, in words that are safe to print, the witnesses whose bad cosignatures make [Quorum.On] find none.
func (q *Quorum) BadCosigners(signed checkpoint.Note) string {
	return q.names(func(i int) bool { return signed.HasBadCosignature(q.witnesses[i].Key) })
}

// Covering returns each witness's earliest cosignature on a tree of least to most
// leaves. The heads must be of one history.
func (q *Quorum) Covering(heads []checkpoint.SignedHead, least, most uint64) (found Cosignatures) {
	for _, head := range heads {
		if least <= head.Tree.Size && head.Tree.Size <= most {
			found = found.Earliest(q.On(head.Checkpoint))
		}
	}
	return found
}

// Excludes reports whether the witness at that index has an excluded key.
func (q *Quorum) Excludes(witness int) bool { return q.excluded[witness] }

// Counts reports whether c has a cosignature that counts by the witness at that index.
func (q *Quorum) Counts(c Cosignatures, witness int) bool {
	return c != nil && !q.excluded[witness] && checkpoint.HasCome(c[witness], q.now())
}

// Count returns how many of c count.
func (q *Quorum) Count(c Cosignatures) (n int) {
	for i := range c {
		if q.Counts(c, i) {
			n++
		}
	}
	return n
}

// Met reports whether c makes a quorum.
func (q *Quorum) Met(c Cosignatures) bool {
	return q.enough(func(i int) bool { return q.Counts(c, i) })
}

// MetByKeys reports whether the witnesses that have one of keys make a quorum.
func (q *Quorum) MetByKeys(keys []checkpoint.PublicKey) bool {
	return q.enough(func(i int) bool { return !q.excluded[i] && slices.ContainsFunc(keys, q.witnesses[i].Key.Is) })
}

// MetBy reports whether the cosignatures on one checkpoint make a quorum.
func (q *Quorum) MetBy(signed checkpoint.Note) bool { return q.Met(q.On(signed)) }

// FirstMet returns the time of the cosignature that completed a quorum, or zero.
// So no fewer witnesses than a quorum can make it earlier than it was.
func (q *Quorum) FirstMet(c Cosignatures) time.Time {
	for _, at := range slices.SortedFunc(slices.Values(c), time.Time.Compare) {
		if !at.IsZero() && q.enough(func(i int) bool { return q.Counts(c, i) && !c[i].After(at) }) {
			return at
		}
	}
	return time.Time{}
}

// LastMet returns the latest time since which a whole quorum has cosigned trees of least
// to most leaves, or zero. So no fewer witnesses than a quorum can make it later than it was.
func (q *Quorum) LastMet(heads []checkpoint.SignedHead, least, most uint64) time.Time {
	latest := make(Cosignatures, len(q.witnesses))
	for _, head := range heads {
		if head.Tree.Size < least || head.Tree.Size > most {
			continue
		}
		found := q.On(head.Checkpoint)
		for i, at := range found {
			if q.Counts(found, i) && at.After(latest[i]) {
				latest[i] = at
			}
		}
	}
	for _, at := range slices.Backward(slices.SortedFunc(slices.Values(latest), time.Time.Compare)) {
		if q.enough(func(i int) bool { return !latest[i].Before(at) }) {
			return at
		}
	}
	return time.Time{}
}

// Merge returns signed with the cosignatures that count on other, a copy of the
// same checkpoint, by the witnesses of which signed has none.
func (q *Quorum) Merge(signed, other checkpoint.Note) checkpoint.Note {
	had, offered := q.On(signed), q.On(other)
	for i := range had {
		if had[i].IsZero() && q.Counts(offered, i) {
			cosignature, _ := other.Cosignature(q.witnesses[i].Key) // On has just found it
			signed += checkpoint.Note(cosignature.Line)
		}
	}
	return signed
}

// Describe says who cosigned, in words that are safe to print.
func (q *Quorum) Describe(c Cosignatures) string {
	text := "cosigned by none of the policy's witnesses"
	if n := q.Count(c); n > 0 {
		text = fmt.Sprintf("cosigned by %d of %s: %s", n, printable.Count(len(c), "witness", "witnesses"), q.names(func(i int) bool { return q.Counts(c, i) }))
	}
	if early := q.names(func(i int) bool { return c != nil && !c[i].IsZero() && !q.excluded[i] && !q.Counts(c, i) }); early != "" {
		text += "; a cosignature from the future does not count, so check this machine's clock and that of " + early
	}
	return text
}

func (q *Quorum) names(chosen func(witness int) bool) string {
	var names []string
	for i, witness := range q.witnesses {
		if chosen(i) {
			names = append(names, printable.Line(fmt.Sprintf("%.100s", witness.Name)))
		}
	}
	return strings.Join(names, ", ")
}

// Waiter waits for witnesses that are a moment behind the log. Once it has waited
// [QuorumWait] in vain, it waits no more.
type Waiter struct {
	// Clock may be nil, for the system's.
	Clock  clock.Clock
	gaveUp bool
}

// Await pauses and then asks, until met reports true or the wait is over. Only
// ask and ctx make it fail, so the caller must look at met again.
func (w *Waiter) Await(ctx context.Context, met func() bool, ask func() error) error {
	clock := clock.OrSystem(w.Clock)
	for deadline := clock.Now().Add(QuorumWait); !w.gaveUp && !met(); {
		if w.gaveUp = !clock.Now().Before(deadline); w.gaveUp {
			break
		}
		if err := clock.Sleep(ctx, quorumPause); err != nil {
			return err
		}
		if err := ask(); err != nil {
			return err
		}
	}
	return nil
}
