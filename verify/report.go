package verify

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/receipt"
)

// Verdict is the conclusion about a file, or a set. It is empty when none could be reached.
type Verdict string

const (
	// Verified means that a receipt's own checks hold and, if a log is named, so does its evidence.
	Verified Verdict = "VERIFIED"
	// Logged means that a plain file, which is no receipt, is in the log: whole, or line by line.
	// It is also the best verdict on a hash or a proof file.
	Logged Verdict = "LOGGED"
	// PartlyChecked means that nothing failed, but something could not be checked.
	PartlyChecked Verdict = "PARTLY CHECKED"
	// NotVerified means that a check failed.
	NotVerified Verdict = "NOT VERIFIED"
)

// worstFirst puts failures first. A file with no verdict comes right after them.
var worstFirst = [...]Verdict{NotVerified, "", PartlyChecked, Logged, Verified}

func (v Verdict) rank() int { return slices.Index(worstFirst[:], v) }

// OK reports whether every check was made and passed.
func (v Verdict) OK() bool { return v == Verified || v == Logged }

// Report is the outcome for one receipt, chain, bundle, plain file, hash or proof file.
type Report struct {
	// Path and ID come from outside: escape them before showing them.
	Path, ID string
	// Format is a [receipt.Item]'s, [FormatHash] or [FormatProof], or empty for a file that could not be read.
	Format string
	// Leaf is nil unless a hash or a proof file is shown to be logged, as this leaf.
	Leaf *checkpoint.Hash

	// Verdict is empty exactly when Err says why the file could not be checked.
	Verdict Verdict
	Err     error

	// Result has the item's own checks, followed by the log's.
	receipt.Result
	// Basis is zero if a check failed.
	Basis Basis
	// Chain is nil unless the report is of a chain. Path is then the first of its files.
	Chain *Chain
	// Timing says when the receipt existed.
	Timing Timing
	// Evidence is the path of the file that holds the heads of a fork, if one was found.
	Evidence string

	notJSON bool
	calls   calls
}

// Basis is what a verdict rests on.
type Basis struct {
	// Issuer reports that a given issuer key signed the receipt.
	Issuer bool
	// LogKeyID is empty when no log vouches for the leaf.
	LogID, LogKeyID string
	KeySource       client.KeySource
	// Asked reports that the log was asked, rather than only its proofs read.
	Asked bool
	// Pack is zero unless the log's evidence came from a pack, which is as of that moment.
	Pack Moment
	// Copy says that a witness's copy of the log, or a mirror, stood in for the log.
	Copy bool
	// KeptLookups says that what is absent rests on the signed lookups of witnesses that keep the leaves.
	KeptLookups bool
	// Witnesses counts those of a policy that cosigned a checkpoint covering the
	// leaf. If it is not 0, ForkNeeds is the policy's [checkpoint.Policy.ForkNeeds].
	Witnesses, ForkNeeds int
}

func (b *Basis) setSource(q *question, tree *treeView) {
	b.Asked, b.Copy, b.KeptLookups = tree.isAsked(q), tree.presence == copied, tree.keptLookups && tree.unscanned == nil
	if tree.fromPack {
		b.Pack = tree.asOf
	}
}

// Timing sets a receipt's own time beside the earliest that someone else vouches for.
type Timing struct {
	// Position names the receipt with the longest delay, in a chain or a bundle.
	Position uint64
	// Stated is the receipt's own time, or zero if it has none.
	Stated time.Time
	// OfCall reports that Stated is the time that the receipt gives for its call, which lies further from ExistedBy.
	OfCall bool
	// ExistedBy is zero if nobody vouches for a time.
	ExistedBy time.Time
	// Witnessed reports that ExistedBy is the word of a quorum, rather than the log's.
	Witnessed bool
}

// delay is negative for a receipt that is dated after it existed.
func (t Timing) delay() (delay time.Duration, known bool) {
	return t.ExistedBy.Sub(t.Stated), !t.Stated.IsZero() && !t.ExistedBy.IsZero()
}

// String gives the basis in words that are safe to print.
func (b Basis) String() string {
	if b.LogKeyID == "" {
		if b.Issuer {
			return "the issuer's key alone, whose holder could have rewritten, dropped or backdated receipts"
		}
		return "nothing: no issuer key and no log vouches for it"
	}
	log := "a log with no id"
	if b.LogID != "" {
		log = trust.LogName(b.LogID)
	}
	if b.Issuer {
		log = "the issuer's key and " + log
	}
	how := "by its signed proofs, without asking it"
	switch packed := b.Pack != (Moment{}); {
	case packed && b.Asked:
		how = "by the pack, whose head the log confirmed now"
	case packed:
		how = "by the pack"
	case b.Asked:
		how = "asked now"
	case b.Copy:
		how = "by a copy of it"
	}
	return fmt.Sprintf("%s (key %s, %s), %s%s", log, printable.Short(b.LogKeyID), b.KeySource, how, b.witnessWords())
}

func (b Basis) witnessWords() string {
	witnesses := fmt.Sprintf(", and %d witnesses", b.Witnesses)
	switch b.Witnesses {
	case 0:
		return ""
	case 1:
		witnesses = ", and 1 witness"
	}
	if b.KeptLookups {
		witnesses += ", with a quorum's lookups"
	}
	if b.ForkNeeds == 0 {
		return witnesses + " (this policy's quorums need not overlap, so honest witnesses could each cosign another history)"
	}
	return fmt.Sprintf("%s (a fork needs the log and %d of the policy's witnesses to lie)", witnesses, b.ForkNeeds)
}

// Summary counts the reports of one run.
type Summary struct {
	Verified, Logged, PartlyChecked, NotVerified int
	// Unchecked counts the files with no verdict.
	Unchecked int
	// Bases lists what the files that did not fail rest on, each once.
	Bases []Basis
	// Evidence is as in a [Report].
	Evidence string
	// Completeness is nil unless it was asked for and could be judged.
	Completeness *Completeness
	// Coverage has an entry for each issuer with a logged receipt among those given or, if the set
	// had to be complete for issuers, for each that is trusted. It is empty if no trail could be read.
	Coverage []Coverage
	// Period is nil unless the question names a time.
	Period *Period
	// PassedOver lists all that was found in directories and not verified.
	PassedOver []PassedOver

	finished bool
	// leaf is that of the last report.
	leaf *checkpoint.Hash
	// slowest is the receipt with the longest delay or, if none has a known one, the oldest, among those that did not fail.
	slowest struct {
		path string
		Timing
	}
	// signedRemarks has those of the remarks that quote no receipt which failed, or which nobody signed.
	remarks, signedRemarks tally
	// trailBases has the logs whose trails had to be complete.
	trailBases []Basis
	// amounts has what got each verdict, or none, and failures the checks that failed first.
	amounts  [len(worstFirst)]amount
	failures tally
	// signers is sorted.
	signers []string
	// later is the sum of each chain's Later.
	later uint64
	// wholeAsOf is the earliest moment at which a chain was whole, and seenAsOf that of any tree that was read.
	wholeAsOf, seenAsOf Moment
	askedAt             time.Time
}

// slowestIs says what slowest stands for.
func (s Summary) slowestIs() string {
	if _, known := s.slowest.delay(); known {
		return "the longest delay is of"
	}
	return "the oldest is"
}

// askedNoLog reports that some file rests on no log.
func (s Summary) askedNoLog() bool {
	return slices.ContainsFunc(s.Bases, func(b Basis) bool { return b.LogKeyID == "" })
}

// Total returns the number of reports.
func (s Summary) Total() int {
	return s.Verified + s.Logged + s.PartlyChecked + s.NotVerified + s.Unchecked
}

// Verdict returns the worst in the set. Unless a check failed, there is none
// for a run that was cut short, found no file or could not check one.
func (s Summary) Verdict() Verdict {
	complete := receipt.Pass
	if s.Completeness != nil {
		complete = s.Completeness.Check.Status
	}
	switch {
	case s.NotVerified > 0 || complete == receipt.Fail:
		return NotVerified
	case !s.finished || s.Unchecked > 0:
		return ""
	case s.PartlyChecked > 0 || complete == receipt.NotChecked || s.doubtful() > 0:
		return PartlyChecked
	case s.Logged > 0:
		return Logged
	}
	return Verified
}

func (s *Summary) add(r Report) {
	if r.Evidence != "" {
		s.Evidence = r.Evidence
	}
	for _, remark := range r.Remarks {
		if s.remarks.add(remark, r); r.Verdict == Logged || len(r.calls.signers) > 0 {
			s.signedRemarks.add(remark, r)
		}
	}
	s.leaf = r.Leaf
	s.amounts[r.Verdict.rank()].add(r.amount())
	s.seenAsOf, s.askedAt = earlier(s.seenAsOf, r.calls.asOf), trust.Earlier(s.askedAt, r.calls.askedAt)
	switch r.Verdict {
	case Verified:
		s.Verified++
	case Logged:
		s.Logged++
	case PartlyChecked:
		s.PartlyChecked++
	case NotVerified:
		s.NotVerified++
		if failed := checkNames(r.Checks, receipt.Fail); failed != nil {
			s.failures.add(failed[0], r)
		}
		return
	default:
		s.Unchecked++
		return
	}
	for _, name := range r.calls.signers {
		if at, found := slices.BinarySearch(s.signers, name); !found {
			s.signers = slices.Insert(s.signers, at, name)
		}
	}
	if c := r.Chain; c != nil {
		if s.later += c.Later; c.WholeAsOf != nil {
			s.wholeAsOf = earlier(s.wholeAsOf, *c.WholeAsOf)
		}
	}
	longest, have := s.slowest.delay()
	delay, known := r.Timing.delay()
	older := !r.Timing.Stated.IsZero() && (s.slowest.path == "" || r.Timing.Stated.Before(s.slowest.Stated))
	if known && (!have || delay > longest) || !have && older {
		s.slowest.path, s.slowest.Timing = r.Path, r.Timing
	}
	if !slices.Contains(s.Bases, r.Basis) {
		s.Bases = append(s.Bases, r.Basis)
	}
}

// addTrails records when a log's trails were read, and on whose word they are complete, since no report may tell.
func (s *Summary) addTrails(t *trusted, q *question, e *evidence) {
	if e.tree == nil || e.fault != nil {
		return
	}
	s.seenAsOf = earlier(s.seenAsOf, seenAsOf(q, e.tree))
	if !q.Issuers {
		return
	}
	basis := Basis{LogID: t.settled.LogID, LogKeyID: e.tree.signer.ID(), KeySource: t.settled.Source}
	basis.setSource(q, e.tree)
	if cosigned := e.tree.dates.all().cosigned; t.needsWitnesses() && t.quorum.Met(cosigned) {
		basis.Witnesses, basis.ForkNeeds = t.quorum.Count(cosigned), t.policy.ForkNeeds()
	}
	s.trailBases = append(s.trailBases, basis)
}

// seenAsOf returns the moment of a view of the log, or zero if it has none.
func seenAsOf(q *question, tree *treeView) Moment {
	switch {
	case q.To != nil:
		return Moment{Size: *q.To}
	case tree == nil || tree.asOf.Time.IsZero():
		return Moment{}
	}
	return tree.asOf
}

// earlier takes the zero moment for none.
func earlier(a, b Moment) Moment {
	if a == (Moment{}) || b != (Moment{}) && cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Size, a.Size)) < 0 {
		return b
	}
	return a
}
