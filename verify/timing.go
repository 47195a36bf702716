package verify

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
	"github.com/receiptlog/receiptlog/receipt"
)

// thinning is about the longest that a growing log goes without keeping a head.
const thinning = 5 * time.Minute

// dating is the earliest time at which the log, and each witness, signed a head that covers a leaf.
type dating struct {
	logged time.Time
	votes  quorum.Votes
}

// datingOf ignores a log's time from the future. rule may be nil.
func datingOf(head checkpoint.SignedHead, rule *quorum.Rule) (d dating) {
	if quorum.Believable(head.Time) {
		d.logged = head.Time
	}
	if rule != nil {
		d.votes = rule.Votes(head.Checkpoint)
	}
	return d
}

func (d dating) earliest(other dating) dating {
	return dating{quorum.Earlier(d.logged, other.logged), d.votes.Earliest(other.votes)}
}

// timeline dates leaves by heads of one history.
type timeline struct {
	// sizes ascend. A head covers all that a smaller one does, so each dating
	// is the earliest among its own head and the larger ones.
	sizes   []uint64
	datings []dating
	// keptErr says why the log's kept heads are missing from it.
	keptErr error
}

func newTimeline(heads []checkpoint.SignedHead, rule *quorum.Rule) timeline {
	slices.SortFunc(heads, func(a, b checkpoint.SignedHead) int { return cmp.Compare(a.Tree.Size, b.Tree.Size) })
	t := timeline{sizes: make([]uint64, len(heads)), datings: make([]dating, len(heads)+1)}
	for i, head := range slices.Backward(heads) {
		t.sizes[i], t.datings[i] = head.Tree.Size, datingOf(head, rule).earliest(t.datings[i+1])
	}
	return t
}

func (t timeline) of(index uint64) dating {
	if t.datings == nil {
		return dating{}
	}
	return t.datings[sort.Search(len(t.sizes), func(i int) bool { return t.sizes[i] > index })]
}

// blur holds what may make a receipt look later than it was logged.
type blur struct {
	// thinned is set if no head of the receipt's own gives the time, or only cosignatures do.
	thinned bool
	// storedOnly is set if a stored proof gives it, and the log was not asked.
	storedOnly bool
	// logged is the log's word, when the time is the witnesses'.
	logged  time.Time
	keptErr error
}

// existence returns what is known of when a leaf existed, and the time that counts.
func (l *namedLog) existence(p *place, dates timeline) (all dating, by time.Time) {
	all = p.brought.earliest(dates.of(p.index))
	if !l.needsWitnesses() {
		return all, all.logged
	}
	all.votes = all.votes.Earliest(l.rule.Votes(p.stored))
	return all, l.rule.MetAt(all.votes)
}

// worstLeaf returns the leaf that decides for its item: one with no quorum, else
// one dated after it existed, else that whose time is furthest from its logging.
func (l *namedLog) worstLeaf(s *subject, dates timeline) (worst receipt.Leaf, at *place) {
	const (
		postdated = time.Duration(math.MaxInt64 - 2 + iota)
		unwitnessed
		storedUnwitnessed
	)
	highest := time.Duration(-2)
	for leaf, p := range s.required() {
		_, by := l.existence(p, dates)
		leaf.Time = cmp.Or(leaf.Time, s.item.Time)
		delay, known := Timing{Stated: leaf.Time, ExistedBy: by}.delay()
		score := min(delay.Abs(), postdated-1)
		switch {
		case l.needsWitnesses() && p.stored != "" && !l.rule.Met(l.rule.Votes(p.stored)):
			score = storedUnwitnessed
		case l.needsWitnesses() && by.IsZero():
			score = unwitnessed
		case !known:
			score = -1
		case delay < -quorum.ClockSlack:
			score = postdated
		}
		if score > highest {
			highest, worst, at = score, leaf, p
		}
	}
	return worst, at
}

// date settles the quorum for an item that is logged, and by when it existed.
func (l *namedLog) date(s *subject, dates timeline) {
	l.noteWitnesses(s)
	leaf, p := l.worstLeaf(s, dates)
	s.Timing.Stated, s.Timing.Position = leaf.Time, leaf.Position
	if all, by := l.existence(p, dates); !l.needsWitnesses() {
		s.Timing.ExistedBy = by
		s.blur = blur{thinned: !by.Equal(p.brought.logged), keptErr: dates.keptErr}
	} else if l.requireQuorum(s, p, all.votes) {
		s.Timing.ExistedBy, s.Timing.Witnessed = by, true
		s.blur = blur{thinned: l.client != nil, storedOnly: l.client == nil, logged: all.logged, keptErr: dates.keptErr}
	}
	if dates.keptErr != nil {
		s.note("the log's kept heads could not be had, and may show an earlier time: %v", dates.keptErr)
	}
}

// judgeTime compares the receipt's own time with that by which it existed.
func (s *subject) judgeTime(maxDelay time.Duration) {
	s.Timing.Stated = cmp.Or(s.Timing.Stated, s.item.Time)
	delay, known := s.Timing.delay()
	switch {
	case maxDelay == 0:
		if known && delay < -quorum.ClockSlack {
			s.note("the receipt is dated after it was logged, so its time is false or a clock is wrong")
		}
	case s.Err != nil || (!known && s.Status() == receipt.Fail):
	case !known:
		s.Checks = append(s.Checks, receipt.Check{Name: checkDelay, Status: receipt.NotChecked, Detail: s.whyUndated()})
	// A cosignature's time is cut to the second.
	case delay < -(min(maxDelay, quorum.ClockSlack-time.Second) + time.Second):
		s.add(checkDelay, "", fmt.Errorf("%s is dated %v after it existed, on the word of the %s, so its time is false or a clock is wrong",
			s.Timing.receipt(), span(s.Timing.Stated, s.Timing.ExistedBy), s.Timing.attester()))
	case delay <= maxDelay:
		s.add(checkDelay, fmt.Sprintf("%v, of at most %v", max(delay, 0).Round(time.Millisecond), maxDelay), nil)
	case s.blur.keptErr != nil && s.Status() != receipt.Fail:
		s.Basis = Basis{}
		s.Err = fmt.Errorf("the delay of %s cannot be judged without the log's kept heads: %w", s.Path, s.blur.keptErr)
	default:
		s.add(checkDelay, "", s.tooLate(delay, maxDelay))
	}
}

func (s *subject) whyUndated() string {
	switch {
	case s.Timing.Stated.IsZero():
		return "the file states no time of its own"
	case s.Basis.LogKeyID == "":
		return "no log is named, so nobody but the issuer gives a time"
	case s.Basis.Asked:
		return "no head that covers it has a time, or only one from the future"
	}
	return "no proof at hand has a time that counts: give --log-url, or --policy for a proof with cosignatures"
}

func (s *subject) tooLate(delay, maxDelay time.Duration) error {
	text := fmt.Sprintf("%s is dated %s, but is first shown to exist %v later, on the word of the %s, and at most %v is allowed: "+
		"it was backdated, or logged late", s.Timing.receipt(), stamp(s.Timing.Stated), span(s.Timing.ExistedBy, s.Timing.Stated), s.Timing.attester(), maxDelay)
	if s.blur.thinned && delay-maxDelay <= thinning {
		text += ". The log keeps only about one head in five minutes, which alone may explain this"
	}
	if s.blur.storedOnly {
		text += ". The proof may have been stored long after it was logged: with --log-url, earlier cosignatures count too"
	}
	if logged := s.blur.logged; !logged.IsZero() && logged.Sub(s.Timing.Stated) <= maxDelay {
		text += ". On the log's word alone it existed by " + stamp(logged)
	}
	return errors.New(text)
}

func (t Timing) receipt() string {
	if t.Position == 0 {
		return "it"
	}
	return fmt.Sprintf("sequence %d", t.Position)
}

// span words the time between two moments, which may be too long for a Duration.
func span(later, earlier time.Time) string {
	const day = 24 * 60 * 60
	if days := (later.Unix() - earlier.Unix()) / day; days > 2 {
		return fmt.Sprintf("%d days", days)
	}
	return later.Sub(earlier).Round(time.Millisecond).String()
}
