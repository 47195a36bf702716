package verify

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/receipt"
)

// Moment is when an absence held. It says nothing of what was logged later.
type Moment struct {
	Size uint64
	// Time is the log's word or, if Witnessed, that of a quorum. It is zero when
	// the verifier chose Size.
	Time      time.Time
	Witnessed bool
}

// String gives the moment as it follows "as of".
func (m Moment) String() string {
	switch {
	case m.Time.IsZero():
		return fmt.Sprintf("size %d, as chosen", m.Size)
	case m.Witnessed:
		return fmt.Sprintf("size %d, time %s by the witnesses", m.Size, stamp(m.Time))
	}
	return fmt.Sprintf("size %d, time %s by the log", m.Size, stamp(m.Time))
}

// absenceAsOf returns the moment at which the log lacked whatever was not found
// in tree. The error says why that moment does not answer the question.
func absenceAsOf(t *trusted, q *question, tree *treeView) (Moment, error) {
	if q.To != nil {
		return chosenSize(t, *q.To, tree)
	}
	asOf, whose := tree.asOf, "the log's newest head"
	if asOf.Witnessed {
		whose = "the newest quorum of cosignatures"
	}
	maxAge := cmp.Or(q.MaxAge, DefaultMaxAge)
	switch {
	case tree.stopped:
		return Moment{}, fmt.Errorf("the log has stopped signing, and may have lost leaves: GET ready says why. "+
			"To judge the leaves that it has, %w", remedy.ScanToChosenSize)
	case tree.fromPack:
		return asOf, acceptPackMoment(q, tree)
	case asOf.Witnessed && asOf.Time.IsZero():
		return asOf, fmt.Errorf("no quorum of witnesses says how large the log is%s", tree.whyUnanswered())
	case !checkpoint.HasCome(asOf.Time, q.now):
		return asOf, errors.New("the log's newest head has no time, or one from the future: check this machine's clock")
	case q.now.Sub(asOf.Time) > maxAge:
		return asOf, fmt.Errorf("%s (%v) is %s old, and %w allows %v: an old head would hide whatever was logged since",
			whose, asOf, span(q.now.Truncate(time.Second), asOf.Time.Truncate(time.Second)), remedy.MaxAge, maxAge)
	}
	return asOf, nil
}

func chosenSize(t *trusted, size uint64, tree *treeView) (Moment, error) {
	if size > tree.searched {
		return Moment{}, fmt.Errorf("%w is %d, but the log shows only %d leaves", remedy.To, size, tree.searched)
	}
	// Leaves that no quorum has cosigned may be another history's, made up to fill the range.
	if t.needsWitnesses() && size > 0 && !t.quorum.Met(tree.dates.of(size-1).cosigned) {
		return Moment{}, fmt.Errorf("no quorum of witnesses has cosigned the log's first %d leaves%s", size, tree.whyUnanswered())
	}
	return Moment{Size: size}, nil
}

// acceptPackMoment says why a pack's moment will not do for a verifier who
// expects the present: an old one, put in place of the receipts, would hide a cut.
func acceptPackMoment(q *question, tree *treeView) error {
	switch {
	case q.MaxAge == AnyAge:
	case tree.sizeNow > tree.asOf.Size:
		return fmt.Errorf("this is a pack as of %v, and the log now has %d leaves. To accept that moment, %w %d",
			tree.asOf, tree.sizeNow, remedy.ChooseSize, tree.asOf.Size)
	case tree.asked, q.MaxAge > 0: // checkPackMoment has applied the limit
	case q.Repository || q.now.Sub(tree.asOf.Time) > DefaultMaxAge:
		choice := remedy.ChooseSizeOrAge
		if q.Slice {
			choice = remedy.ChooseAge
		}
		return fmt.Errorf("this is a pack as of %v, which its maker chose. To accept that moment, %w", tree.asOf, choice)
	}
	return nil
}

// checkPackMoment fails a pack that falls short of what was asked. A live
// log that does gives no verdict instead, since a later try may go better.
func checkPackMoment(t *trusted, q *question, tree *treeView) *fault {
	if tree == nil || !tree.fromPack {
		return nil
	}
	var cause error
	switch asOf := tree.asOf; {
	case asOf.Witnessed && asOf.Time.IsZero():
		return &fault{check: checkQuorum, cause: fmt.Errorf("the pack is %s, which is no quorum: %w",
			t.quorum.Describe(tree.dates.all().cosigned), remedy.RepackUnderPolicy)}
	case !checkpoint.HasCome(asOf.Time, q.now):
		cause = errors.New("the pack's head has no time, or one from the future: check this machine's clock")
	case q.size(0) > asOf.Size:
		cause = fmt.Errorf("%w is %d, but the pack is as of %v, and would hide whatever was logged since", remedy.To, *q.To, asOf)
	case q.From > asOf.Size:
		cause = fmt.Errorf("%w is %d, but the pack is as of %v", remedy.From, q.From, asOf)
	case q.MaxAge > 0 && q.now.Sub(asOf.Time) > q.MaxAge:
		cause = fmt.Errorf("the pack (as of %v) is %s old, and %w allows %v: it would hide whatever was logged since",
			asOf, span(q.now, asOf.Time), remedy.MaxAge, q.MaxAge)
	default:
		return nil
	}
	return &fault{check: checkPackRecent, cause: cause}
}

// errGrew is no failure, since a live issuer causes it, and no pass, since a log that shows an old head does too.
func (v *treeView) errGrew(what string) error {
	return fmt.Errorf("%s only after this run began, at size %d. Run it again or, if the issuer is still at work, %w %d",
		what, v.sizeAtStart, remedy.ChooseSize, v.sizeAtStart)
}

func (v *treeView) whyUnanswered() (text string) {
	for _, err := range v.unanswered {
		text += "; " + err.Error()
	}
	return text
}

// Completeness answers whether the given receipts are all that a range of the log holds.
type Completeness struct {
	Check receipt.Check
	// From is the first leaf of the range, and To the first after it.
	From, To uint64
	// Outside counts the log's other leaves, which were not looked at.
	Outside uint64
	// Unexplained counts the leaves in the range that belong to no given receipt.
	Unexplained uint64
	AsOf        Moment
}

// String gives the range, in words that are safe to print.
func (c Completeness) String() string {
	if c.To == 0 && c.AsOf == (Moment{}) {
		return "no leaves"
	}
	return fmt.Sprintf("the %s from %d up to %d, as of %v; %s outside that range",
		printable.Count(c.To-c.From, "leaf", "leaves"), c.From, c.To, c.AsOf, printable.Count(c.Outside, "lies", "lie"))
}

// judgeRange is [judge] for the set as a whole, from a scan of the range. With
// issuer keys, only a receipt that one of them signed explains a leaf: anyone can
// write a plain file, or a receipt with a stated hash, whose leaf is a missing receipt's.
func judgeRange(t *trusted, q *question, e *evidence) (*Completeness, error) {
	if fault := cmp.Or(e.fault, checkPackMoment(t, q, e.tree)); fault != nil {
		return &Completeness{Check: newCheck(fault.check, receipt.Fail, q.explain(fault.cause))}, nil //nolint:nilerr // a fault is a verdict
	}
	asOf, stale := absenceAsOf(t, q, e.tree)
	if stale != nil {
		stale = fmt.Errorf("the set cannot be shown to be complete: %w", stale)
	}
	// A stale view still shows a leaf that was left out, unless there is no range to look at.
	if q.From > asOf.Size || (stale != nil && asOf == Moment{}) {
		return nil, cmp.Or(stale, fmt.Errorf("%w is %d, but the log shows only %d leaves", remedy.From, q.From, asOf.Size))
	}
	found := e.tree.unexplained
	c := &Completeness{From: q.From, To: asOf.Size, Outside: e.tree.searched - (asOf.Size - q.From), Unexplained: found.unknown, AsOf: asOf}
	switch {
	case found.unknown > 0 && q.To == nil && found.first[0] >= e.tree.sizeAtStart:
		return nil, e.tree.errGrew("the log showed leaves that belong to no given receipt")
	case found.unknown > 0:
		c.Check = newCheck(checkComplete, receipt.Fail, found.describe()+". A receipt or a whole chain was left out, or signed again under another name")
	case found.unsigned > 0 && len(t.receipts.IssuerKeys) > 0:
		c.Unexplained = found.unsigned
		c.Check = newCheck(checkComplete, receipt.Fail, fmt.Sprintf("%d leaves belong only to files that no issuer key signed. Anyone could write "+
			"such a file in place of a missing receipt, so keep them in a range or a log of their own", found.unsigned))
	case stale != nil:
		return nil, stale
	case found.unsigned > 0:
		c.Check = newCheck(checkComplete, receipt.NotChecked, fmt.Sprintf(
			"every leaf belongs to a given file, but %d only to one with no verified signature, which anyone could have written", found.unsigned))
	default:
		c.Check = newCheck(checkComplete, receipt.Pass, "every leaf belongs to a given receipt")
	}
	return c, nil
}

func (u unexplainedLeaves) describe() string {
	const what = "to no given receipt with a verified signature"
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(u.first), "[]"), " ", ", ")
	switch {
	case u.unknown == 1:
		return fmt.Sprintf("leaf %s belongs %s", list, what)
	case u.unknown > uint64(len(u.first)):
		list += " and more"
	}
	return fmt.Sprintf("%d leaves belong %s: %s", u.unknown, what, list)
}
