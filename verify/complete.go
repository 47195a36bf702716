package verify

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	checkComplete = "set is complete"
	straysShown   = 5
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
}

// String gives the range, in words that are safe to print.
func (c Completeness) String() string {
	if c.To == 0 && c.AsOf == (Moment{}) {
		return "no leaves"
	}
	return fmt.Sprintf("the %s from %d up to %d, as of %v; %s outside that range",
		printable.Count(c.To-c.From, "leaf", "leaves"), c.From, c.To, c.AsOf, printable.Count(c.Outside, "lies", "lie"))
}

// accounts holds the leaves that the given receipts explain, and whether a signature vouches for each.
type accounts map[checkpoint.Hash]bool

func (a accounts) enter(s *subject) {
	for _, leaf := range s.item.Leaves {
		a[leaf.Hash] = a[leaf.Hash] || s.SignatureVerified
		if leaf.Slot != nil {
			a[*leaf.Slot] = a[*leaf.Slot] || s.SignatureVerified
		}
	}
}

// tally is what a range of the log holds beyond the signed receipts.
type tally struct {
	// unsigned counts the leaves of given files with no verified signature.
	strays, unsigned uint64
	first            []uint64
}

// checkComplete reads every leaf of the range. With issuer keys, only a receipt
// that one of them signed explains a leaf: anyone can write a plain file, or a
// receipt with a stated hash, whose leaf is a missing receipt's.
func (l *namedLog) checkComplete(ctx context.Context, explained accounts) (*Completeness, error) {
	if err := l.prepareAbsence(ctx); err != nil {
		return nil, err
	}
	head, err := l.client.Head(ctx)
	if err != nil {
		return nil, err
	}
	moment, stale := l.momentOf(head)
	c := &Completeness{From: l.scope.From, To: min(moment.Size, head.Tree.Size), AsOf: moment}
	if c.From > c.To || (stale != nil && l.scope.To != nil) {
		return nil, cmp.Or(stale, fmt.Errorf("--from is %d, but the log shows only %d leaves", c.From, c.To))
	}
	c.Outside = head.Tree.Size - (c.To - c.From)
	t, err := l.tally(ctx, head.Tree, c, explained)
	if err != nil {
		return nil, err
	}
	switch c.Unexplained = t.strays; {
	case t.strays > 0 && t.first[0] >= l.began && l.scope.To == nil:
		return nil, l.errGrew("the log showed leaves that belong to no given receipt")
	case t.strays > 0:
		c.Check = outcome(checkComplete, "", fmt.Errorf("%s. A receipt or a whole chain was left out, or signed again under another name",
			t.describe()))
	case t.unsigned > 0 && len(l.issuers) > 0:
		c.Unexplained = t.unsigned
		c.Check = outcome(checkComplete, "", fmt.Errorf("%d leaves belong only to files that no issuer key signed. Anyone could write "+
			"such a file in place of a missing receipt, so keep them in a range or a log of their own", t.unsigned))
	case stale != nil:
		return nil, fmt.Errorf("the set cannot be shown to be complete: %w", stale)
	case t.unsigned > 0:
		c.Check = receipt.Check{Name: checkComplete, Status: receipt.NotChecked, Detail: fmt.Sprintf(
			"every leaf belongs to a given file, but %d only to one with no verified signature, which anyone could have written", t.unsigned)}
	default:
		c.Check = outcome(checkComplete, "every leaf belongs to a given receipt", nil)
	}
	return c, l.client.Remember(ctx)
}

func (l *namedLog) tally(ctx context.Context, tree checkpoint.Tree, c *Completeness, explained accounts) (t tally, err error) {
	index := c.From
	for leaves, err := range l.client.Leaves(ctx, tree, c.From) {
		if err != nil {
			return t, err
		}
		for _, leaf := range leaves[:min(uint64(len(leaves)), c.To-index)] {
			switch signed, known := explained[leaf]; {
			case signed:
			case known:
				t.unsigned++
			default:
				if t.strays++; len(t.first) < straysShown {
					t.first = append(t.first, index)
				}
			}
			index++
		}
		if index == c.To {
			break
		}
	}
	return t, nil
}

func (t tally) describe() string {
	const what = "to no given receipt with a verified signature"
	list := strings.ReplaceAll(strings.Trim(fmt.Sprint(t.first), "[]"), " ", ", ")
	switch {
	case t.strays == 1:
		return fmt.Sprintf("leaf %s belongs %s", list, what)
	case t.strays > straysShown:
		list += " and more"
	}
	return fmt.Sprintf("%d leaves belong %s: %s", t.strays, what, list)
}
