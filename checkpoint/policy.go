package checkpoint

import (
	"slices"
	"time"
)

// Policy says which logs are trusted and which witnesses must have cosigned
// (c2sp.org/tlog-policy). Make one with [ParsePolicy] or [MajorityOf], and do
// not add to or reorder its witnesses. The zero value is never met.
type Policy struct {
	// Logs may be empty, when the log is known from elsewhere.
	Logs      []PolicyLog
	Witnesses []PolicyWitness
	// Issuers are those of a trust file, in the order of their first lines.
	Issuers []PolicyIssuer
	quorum  *group
}

// PolicyIssuer is all the issuer lines of a trust file that have one name.
type PolicyIssuer struct {
	Name string
	Keys []PublicKey
}

// PolicyLog is a log line of a policy.
type PolicyLog struct {
	ID string
	// Key is nil for a key that is not Ed25519, which signs for no log of this kind.
	Key *PublicKey
	URL string
}

// PolicyWitness is a witness line of a policy.
type PolicyWitness struct {
	// Name means something only within the policy. It is the file's text.
	Name string
	Key  WitnessKey
	URL  string
}

// group is a witness, or a threshold over other groups. No group has two
// parents, so no witness counts twice.
type group struct {
	isWitness bool
	witness   int
	threshold int
	members   []*group
}

// MajorityOf returns the policy that needs more than half of the witnesses,
// whose keys must differ.
func MajorityOf(witnesses ...PolicyWitness) *Policy {
	all := &group{threshold: len(witnesses)/2 + 1}
	for i := range witnesses {
		all.members = append(all.members, &group{isWitness: true, witness: i})
	}
	return &Policy{Witnesses: witnesses, quorum: all}
}

// Met reports whether the quorum is met. cosigned is asked about indexes of Witnesses.
func (p *Policy) Met(cosigned func(witness int) bool) bool {
	return p.quorum != nil && p.quorum.met(cosigned)
}

func (g *group) met(cosigned func(int) bool) bool {
	if g.isWitness {
		return cosigned(g.witness)
	}
	count := 0
	for _, member := range g.members {
		if member.met(cosigned) {
			count++
		}
	}
	return count >= g.threshold
}

// MetBy reports whether the cosignatures on n alone meet the quorum now. One does not
// count if it is from the future, or by a key that signed n as the log.
func (p *Policy) MetBy(n Note) bool {
	times := n.WitnessedBy(p.Witnesses)
	return p.Met(func(witness int) bool { return HasCome(times[witness], time.Now()) })
}

// WitnessedBy is [Note.WitnessedAt] for each of witnesses. All are zero if one of them has a bad cosignature on n.
func (n Note) WitnessedBy(witnesses []PolicyWitness) []time.Time {
	times := make([]time.Time, len(witnesses))
	for i, witness := range witnesses {
		if times[i] = n.WitnessedAt(witness.Key); times[i].IsZero() && n.HasBadCosignature(witness.Key) {
			return make([]time.Time, len(witnesses))
		}
	}
	return times
}

// ForkNeeds returns the fewest witnesses that must cosign both histories for a
// log to get a quorum for each. The policy survives one fewer; with 0, a log
// can fork by showing honest witnesses different histories.
func (p *Policy) ForkNeeds() int {
	if p.quorum == nil {
		return 0
	}
	return p.quorum.forkNeeds()
}

func (g *group) forkNeeds() (total int) {
	if g.isWitness {
		return 1
	}
	var costs []int
	for _, member := range g.members {
		costs = append(costs, member.forkNeeds())
	}
	slices.Sort(costs)
	// Two sets of k among n members share at least 2k-n.
	for _, cost := range costs[:min(max(2*g.threshold-len(costs), 0), len(costs))] {
		total += cost
	}
	return total
}
