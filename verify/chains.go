package verify

import (
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
)

// Chain describes a report's chain, as its receipts claim it to be.
type Chain struct {
	// First and Last are sequence numbers. A slice may have fewer Receipts than lie between.
	First, Last uint64
	Receipts    int
	// Ending is "complete", "interrupted" or "unknown".
	Ending string
	// WholeAsOf is nil unless the log shows that the chain has no other receipts.
	WholeAsOf *Moment
}

func chainOf(it *item) *Chain {
	if it.Chain == nil {
		return nil
	}
	return &Chain{First: it.Leaves[0].Position, Last: it.ownLeaf().Position, Receipts: len(it.Leaves), Ending: it.Chain.Ending}
}

func (f *findings) chainName() string { return "chain " + printable.Line(fmt.Sprintf("%.200s", f.ID)) }

// checkChain checks that each receipt is in its slot, and that the next slot is
// empty. It reports whether the log vouches for the chain, or for all but its
// newest receipts.
func (f *findings) checkChain(t *trusted, q *question, tree *treeView) bool {
	if !f.checkNotReplaced(tree.slots) {
		return false
	}
	logged := f.checkAllLogged(q)
	if logged == 0 {
		return false
	}
	asOf, stale := absenceAsOf(t, q, tree)
	if stale != nil && !f.item.allSlotted() {
		f.Err = fmt.Errorf("the slots of %s cannot be shown to be empty: %w", f.chainName(), stale)
	}
	if logged == len(f.item.places) && q.wantsWhole(&f.item) {
		f.checkWhole(q, tree, asOf, stale)
	}
	f.item.places = f.item.places[:logged]
	return f.Err == nil
}

func (it *item) allSlotted() bool {
	return !slices.ContainsFunc(it.places, func(p place) bool { return !p.slotted })
}

// checkNotReplaced reports false if the log holds another version of the chain.
func (f *findings) checkNotReplaced(slots map[checkpoint.Hash]filledSlot) bool {
	it := &f.item
	cameFirst := func(slot checkpoint.Hash) bool {
		return slots[slot].content != nil && (!it.places[0].slotted || slots[slot].index < it.places[0].index)
	}
	if slices.ContainsFunc(it.Chain.SlotsUnderOtherKeys, cameFirst) {
		f.fail(checkSlots, "the log holds an earlier %s that starts under another key of this issuer, so this one was signed again from the start",
			f.chainName())
		return false
	}
	var replaced []uint64
	for _, leaf := range it.Leaves {
		holdsAnother := func(slot checkpoint.Hash) bool { return slots[slot].content != nil && !slots[slot].holds(leaf.Hash) }
		if slices.ContainsFunc(it.slotsOf(leaf), holdsAnother) {
			replaced = append(replaced, leaf.Position)
		}
	}
	if len(replaced) == 0 {
		return true
	}
	doubt := ""
	if it.ownLeaf().Slot == nil && len(it.Chain.Slots) > 1 {
		doubt = ". If the keys given are those of different issuers, give only this one's"
	}
	f.fail(checkSlots, "the log holds another receipt for %s of %s. So the chain was rewritten "+
		"and signed again, or someone who may append has spoilt the slot%s", sequences(replaced), f.chainName(), doubt)
	return false
}

// checkAllLogged returns how many of a chain's receipts are logged as they must
// be. That is 0, and a failure, unless all the others come after them.
func (f *findings) checkAllLogged(q *question) int {
	it, needsSlots := &f.item, q.wantsWhole(&f.item)
	var missing []uint64
	first := len(it.places)
	for i, p := range it.places {
		if !p.slotted && (needsSlots || !p.found) {
			missing, first = append(missing, it.Leaves[i].Position), min(first, i)
		}
	}
	switch {
	case len(missing) == 0:
		f.passSlots(q)
	case first > 0 && first+len(missing) == len(it.places):
		f.leaveUnchecked(checkSlots, "%s of %s is not logged yet, so it rests on the issuer's key alone: %w", sequences(missing), f.chainName(), remedy.Submit)
	case it.places[first].found:
		f.fail(checkSlots, "%s of %s was logged without its slot, so the chain cannot be shown to be whole. "+
			"To fill the slots, %w; to ask only whether the receipts are logged, %w", sequences(missing[:1]), f.chainName(), remedy.Submit, remedy.AskSlice)
		return 0
	default:
		f.fail(checkHeld, "the log does not hold %s of %s: either it was never submitted, or it has changed since", sequences(missing), f.chainName())
		return 0
	}
	return first
}

// passSlots says how much the slots show of a chain that is all logged.
func (f *findings) passSlots(q *question) {
	switch {
	case f.failed():
	case !q.Slice && f.item.ownLeaf().Slot == nil:
		f.leaveUnchecked(checkWhole, "its slots follow from the key that signed its first receipt: %w", remedy.NameIssuer)
	case !f.item.allSlotted():
		f.remark("logged without a slot under the keys given, so another version of the same position may be logged too")
	default:
		f.pass(checkSlots, "")
	}
	if q.Slice {
		f.remark("only these receipts were checked, not whether their chain is whole")
	}
}

// checkWhole checks that the log holds no later receipt. stale says why an empty slot would not show that.
func (f *findings) checkWhole(q *question, tree *treeView, asOf Moment, stale error) {
	next, filled := tree.slots[f.item.nextSlot()]
	switch {
	case filled && q.To == nil && next.index >= tree.sizeAtStart:
		f.Err = tree.errGrew(fmt.Sprintf("%s ends at %d here, and the log showed a later receipt", f.chainName(), f.Chain.Last))
	case filled && (q.To == nil || next.index < *q.To):
		holds := fmt.Sprint(f.item.loggedTo)
		if f.item.moreLogged {
			holds = "at least " + holds
		}
		f.fail(checkWhole, "%s ends at %d here; the log holds %s. Its tail was cut, or this copy is out of date", f.chainName(), f.Chain.Last, holds)
	case stale != nil:
		f.Err = fmt.Errorf("%s cannot be shown to be whole: %w", f.chainName(), stale)
	default:
		f.Chain.WholeAsOf = &asOf
		f.pass(checkWhole, fmt.Sprintf("the log holds none after sequence %d, as of %v", f.Chain.Last, asOf))
	}
}

// sequences words ascending positions as "sequence 3", "sequence 3 to 7" or "sequence 3 and 4 more".
func sequences(positions []uint64) string {
	switch first, more := positions[0], len(positions)-1; {
	case more == 0:
		return fmt.Sprintf("sequence %d", first)
	case positions[more]-first == uint64(more):
		return fmt.Sprintf("sequence %d to %d", first, positions[more])
	default:
		return fmt.Sprintf("sequence %d and %d more", first, more)
	}
}
