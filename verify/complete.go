package verify

import (
	"cmp"
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/receipt"
)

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
	// Issuers says that the question was about issuers' trails, and not about every leaf.
	Issuers bool
	// Excepted lists the strays that the verifier accepted, by their leaves' indexes.
	Excepted []uint64
}

// String gives the range, in words that are safe to print.
func (c Completeness) String() string {
	if c.To == 0 && c.AsOf == (Moment{}) {
		return "no leaves"
	}
	return fmt.Sprintf("the %s from %d up to %d, as of %v; %s outside that range",
		printable.Count(c.To-c.From, "leaf", "leaves"), c.From, c.To, c.AsOf, printable.Count(c.Outside, "lies", "lie"))
}

var errUnknownSlots = fmt.Errorf("the set cannot be shown to be complete, since a receipt's slot looks like any other leaf "+
	"without its issuer's key: %w", remedy.NameIssuer)

// logEvidence is what one log shows of the set as a whole, and whom the verifier trusts for it.
type logEvidence struct {
	trust *trusted
	*evidence
}

// judgeFaults fails the set if a log, or a pack's moment, has failed a check. Otherwise it returns nil.
func judgeFaults(q *question, logs ...logEvidence) *Completeness {
	for _, log := range logs {
		if fault := cmp.Or(log.fault, checkPackMoment(log.trust, q, log.tree)); fault != nil {
			return &Completeness{Check: newCheck(fault.check, receipt.Fail, q.explain(fault.cause)), Issuers: !q.Complete}
		}
	}
	return nil
}

// judgeRange is [judge] for the set as a whole, from a scan of the range. With
// issuer keys, only a receipt that one of them signed explains a leaf: anyone can
// write a plain file, or a receipt with a stated hash, whose leaf is a missing receipt's.
func judgeRange(t *trusted, q *question, e *evidence) (*Completeness, error) {
	if failed := judgeFaults(q, logEvidence{t, e}); failed != nil {
		return failed, nil
	}
	asOf, stale := absenceAsOf(t, q, e.tree)
	if stale != nil {
		stale = fmt.Errorf("the set cannot be shown to be complete: %w", stale)
	}
	// A stale view still shows a leaf that was left out, unless there is no range to look at.
	if q.From > asOf.Size || (stale != nil && asOf == Moment{}) {
		return nil, cmp.Or(stale, fmt.Errorf("%w is %d, but the log shows only %s", remedy.From, q.From, printable.Count(asOf.Size, "leaf", "leaves")))
	}
	if q.From == asOf.Size {
		return nil, cmp.Or(stale, errEmptyRange(q.From))
	}
	found, anyHistory := e.tree.unexplained, t.whyAnyHistory(*t.settled)
	c := &Completeness{From: q.From, To: asOf.Size, Outside: e.tree.searched - (asOf.Size - q.From), Unexplained: found.missing.count, AsOf: asOf, Excepted: found.excepted}
	switch {
	case found.missing.count > 0 && q.cameMeanwhile(e.tree, found.missing.first[0]):
		return nil, e.tree.errGrew("the log showed leaves that belong to no given receipt")
	case found.missing.count > 0 && found.mayBeSlots:
		return nil, errUnknownSlots
	case found.missing.count > 0:
		c.Check = newCheck(checkComplete, receipt.Fail, unexplainedWords(found.missing)+". A receipt or a whole chain was left out, or signed again under another name")
	case found.unsigned > 0 && len(t.receipts.IssuerKeys) > 0:
		c.Unexplained = found.unsigned
		c.Check = newCheck(checkComplete, receipt.Fail, fmt.Sprintf("%s only to files that no issuer key signed. Anyone could write "+
			"such a file in place of a missing receipt, so keep them in a range or a log of their own", printable.Count(found.unsigned, "leaf belongs", "leaves belong")))
	case stale != nil:
		return nil, stale
	case found.margin.count > 0:
		c.Check = newCheck(checkComplete, receipt.NotChecked, fmt.Sprintf("%s, logged %s", unexplainedWords(found.margin), marginCause))
	case found.unsigned > 0:
		c.Check = newCheck(checkComplete, receipt.NotChecked, fmt.Sprintf(
			"every leaf belongs to a given file, but %d only to one with no verified signature, which anyone could have written", found.unsigned))
	case anyHistory != nil:
		c.Check = newCheck(checkComplete, receipt.NotChecked, q.explain(anyHistory))
	default:
		c.Check = newCheck(checkComplete, receipt.Pass, "every leaf belongs to a given receipt")
	}
	return c, nil
}

func unexplainedWords(leaves leafSet) string {
	const what = "to no given receipt with a verified signature"
	if leaves.count == 1 {
		return fmt.Sprintf("leaf %d belongs %s", leaves.last, what)
	}
	return fmt.Sprintf("%d leaves belong %s: %s", leaves.count, what, leaves.list(", "))
}
