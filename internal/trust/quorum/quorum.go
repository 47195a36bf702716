// Package quorum applies a witness policy, for the verifier and the submitter
// alike: which log it names, whose cosignatures count, and when they made a quorum.
package quorum

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

const (
	// ClockSlack is how far two honest clocks may differ.
	ClockSlack = 5 * time.Minute
	// Patience is how long a run waits for a quorum that is not there yet.
	Patience = 5 * time.Second
	// Pause lies between two questions during that wait.
	Pause = 250 * time.Millisecond

	recentNotes = 256
)

// Rule is a policy without the witnesses that cannot count. It is safe for concurrent use.
type Rule struct {
	Policy *checkpoint.Policy
	// barred witnesses have the key of the log or of an issuer.
	barred []bool
	// Thousands of proofs share one checkpoint.
	recent *lru.Cache[checkpoint.Note, Votes]
}

// New returns the rule under which no holder of an interested key is a witness.
// It fails if that leaves no quorum.
func New(policy *checkpoint.Policy, interested []checkpoint.PublicKey) (*Rule, error) {
	r := &Rule{Policy: policy, barred: make([]bool, len(policy.Witnesses))}
	r.recent, _ = lru.New[checkpoint.Note, Votes](recentNotes) // fails only for a size below 1
	for i, witness := range policy.Witnesses {
		r.barred[i] = slices.ContainsFunc(interested, witness.Key.Is)
	}
	switch {
	case policy.Met(func(i int) bool { return !r.barred[i] }):
		return r, nil
	case r.Barred() == "":
		return nil, errors.New("the policy has no quorum that could be met")
	}
	return nil, fmt.Errorf("the policy needs %s, whose key is the log's or an issuer's and so does not count: "+
		"name witnesses with keys of their own", r.Barred())
}

// Barred names the witnesses that do not count.
func (r *Rule) Barred() string { return r.names(func(i int) bool { return r.barred[i] }) }

// NeedsWitnesses is false for "quorum none".
func (r *Rule) NeedsWitnesses() bool { return !r.Policy.Met(func(int) bool { return false }) }

// Votes holds, for each of the policy's witnesses, when it cosigned, or zero. Nil holds none.
type Votes []time.Time

// Votes returns the valid cosignatures on note. The caller checks the log's signature.
func (r *Rule) Votes(note checkpoint.Note) Votes {
	if note == "" {
		return nil
	}
	votes, known := r.recent.Get(note)
	if known {
		return votes
	}
	votes = make(Votes, len(r.barred))
	for i, witness := range r.Policy.Witnesses {
		if cosignature, ok := note.Cosignature(witness.Key); ok && !r.barred[i] {
			votes[i] = cosignature.Time
		}
	}
	r.recent.Add(note, votes)
	return votes
}

// Earliest returns each witness's earlier vote.
func (v Votes) Earliest(other Votes) Votes {
	if v == nil {
		return other
	}
	both := slices.Clone(v)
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

// Believable reports whether t is a time that has come.
func Believable(t time.Time) bool { return !t.IsZero() && time.Until(t) <= ClockSlack }

func (v Votes) counts(witness int) bool { return v != nil && Believable(v[witness]) }

// Count returns how many of the votes count.
func (v Votes) Count() (n int) {
	for i := range v {
		if v.counts(i) {
			n++
		}
	}
	return n
}

// Met reports whether votes make a quorum. One from the future does not count.
func (r *Rule) Met(votes Votes) bool { return r.Policy.Met(votes.counts) }

// MetAt returns when the vote came that completed a quorum, or zero. So no
// fewer witnesses than a quorum can make it earlier than it was.
func (r *Rule) MetAt(votes Votes) time.Time {
	for _, at := range slices.SortedFunc(slices.Values(votes), time.Time.Compare) {
		if Believable(at) && r.Policy.Met(func(i int) bool { return votes.counts(i) && !votes[i].After(at) }) {
			return at
		}
	}
	return time.Time{}
}

// Describe says who cosigned, in words that are safe to print.
func (r *Rule) Describe(votes Votes) string {
	text := "cosigned by none of the policy's witnesses"
	if n := votes.Count(); n > 0 {
		text = fmt.Sprintf("cosigned by %d of %d witnesses: %s", n, len(votes), r.names(votes.counts))
	}
	if early := r.names(func(i int) bool { return votes != nil && !votes[i].IsZero() && !votes.counts(i) }); early != "" {
		text += "; a cosignature from the future does not count, so check this machine's clock and that of " + early
	}
	return text
}

func (r *Rule) names(chosen func(witness int) bool) string {
	var names []string
	for i, witness := range r.Policy.Witnesses {
		if chosen(i) {
			names = append(names, printable.Line(fmt.Sprintf("%.100s", witness.Name)))
		}
	}
	return strings.Join(names, ", ")
}
