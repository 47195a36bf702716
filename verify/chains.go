package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	checkSlots = "each receipt is in its slot"
	checkWhole = "chain is whole"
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

func chainOf(item receipt.Item) *Chain {
	if item.Chain == nil {
		return nil
	}
	last := len(item.Leaves) - 1
	return &Chain{First: item.Leaves[0].Position, Last: item.Leaves[last].Position, Receipts: last + 1, Ending: item.Chain.Ending}
}

func (s *subject) chainName() string { return "chain " + printable.Line(fmt.Sprintf("%.200s", s.ID)) }

// slotsOf returns the slots that may be the position's.
func (s *subject) slotsOf(leaf receipt.Leaf) []checkpoint.Hash {
	if leaf.Slot != nil {
		return []checkpoint.Hash{*leaf.Slot}
	}
	slots := make([]checkpoint.Hash, len(s.item.Chain.Slots))
	for i, slot := range s.item.Chain.Slots {
		slots[i] = slot(leaf.Position)
	}
	return slots
}

// wantsWhole reports whether the chain must be whole, and its slots are known.
func (l *namedLog) wantsWhole(s *subject) bool { return !s.slice && s.own().Slot != nil }

func (s *subject) nextSlot() checkpoint.Hash { return s.item.Chain.Slots[0](s.Chain.Last + 1) }

// findChains places the receipts of chains by their slots, and judges whether each chain is whole.
func (l *namedLog) findChains(ctx context.Context, chains []*subject) error {
	var slots []checkpoint.Hash
	for _, s := range chains {
		for _, leaf := range s.item.Leaves {
			slots = append(slots, s.slotsOf(leaf)...)
		}
		if slots = append(slots, s.item.Chain.SlotsUnderOtherKeys...); l.wantsWhole(s) {
			slots = append(slots, s.nextSlot())
		}
	}
	filled, head, err := l.fillings(ctx, slots)
	if err != nil {
		return err
	}
	// A receipt that is not in its slot may have been logged without one.
	chains = slices.DeleteFunc(chains, func(s *subject) bool { return !s.takeSlots(filled) })
	if err := l.findLoose(ctx, chains); err != nil {
		return err
	}
	moment, stale := l.momentOf(head)
	var cut []*cutChain
	for _, s := range chains {
		allLogged := s.judgeSlots()
		if stale != nil && s.wantsLog && slices.ContainsFunc(s.places, func(p place) bool { return !p.slotted }) {
			s.Err = fmt.Errorf("the slots of %s cannot be shown to be empty: %w", s.chainName(), stale)
		}
		if !allLogged || !l.wantsWhole(s) {
			continue
		}
		next, more := filled[s.nextSlot()]
		switch more = more && (l.scope.To == nil || next.index < *l.scope.To); {
		case more && next.index >= l.began && l.scope.To == nil:
			s.Err = l.errGrew(fmt.Sprintf("%s ends at %d here, and the log showed a later receipt", s.chainName(), s.Chain.Last))
		case more:
			cut = append(cut, &cutChain{subject: s, logged: s.Chain.Last + 1, open: true})
		case stale != nil:
			s.Err = fmt.Errorf("%s cannot be shown to be whole: %w", s.chainName(), stale)
		default:
			s.Chain.WholeAsOf = &moment
			s.add(checkWhole, fmt.Sprintf("the log holds none after sequence %d, as of %v", s.Chain.Last, moment), nil)
		}
	}
	return l.failCut(ctx, cut)
}

func (l *namedLog) failCut(ctx context.Context, cut []*cutChain) error {
	size := ^uint64(0)
	if l.scope.To != nil {
		size = *l.scope.To
	}
	err := l.measure(ctx, cut, size)
	for _, c := range cut {
		holds := fmt.Sprint(c.logged)
		if c.open {
			holds = "at least " + holds
		}
		c.add(checkWhole, "", fmt.Errorf("%s ends at %d here; the log holds %s. Its tail was cut, or this copy is out of date",
			c.chainName(), c.Chain.Last, holds))
	}
	return err
}

// takeSlots places each receipt that is its slot's content, and reports false if another has taken one's place.
func (s *subject) takeSlots(filled map[checkpoint.Hash]filling) bool {
	var replaced []uint64
	for i, leaf := range s.item.Leaves {
		taken := false
		for _, slot := range s.slotsOf(leaf) {
			if f := filled[slot]; f.holds(leaf.Hash) {
				s.places[i].found, s.places[i].slotted, s.places[i].index = true, true, f.index+1
			} else if f.content != nil {
				taken = true
			}
		}
		if taken {
			replaced = append(replaced, leaf.Position)
		}
	}
	cameFirst := func(slot checkpoint.Hash) bool {
		return filled[slot].content != nil && (!s.places[0].slotted || filled[slot].index < s.places[0].index)
	}
	if slices.ContainsFunc(s.item.Chain.SlotsUnderOtherKeys, cameFirst) {
		s.wantsLog = false
		s.add(checkSlots, "", fmt.Errorf("the log holds an earlier %s that starts under another key of this issuer, so this one was signed again from the start",
			s.chainName()))
		return false
	}
	if len(replaced) > 0 {
		s.wantsLog = false
		doubt := ""
		if s.own().Slot == nil && len(s.item.Chain.Slots) > 1 {
			doubt = ". If the keys given are those of different issuers, give only this one's"
		}
		s.add(checkSlots, "", fmt.Errorf("the log holds another receipt for %s of %s. So the chain was rewritten "+
			"and signed again, or someone who may append has spoilt the slot%s", sequences(replaced), s.chainName(), doubt))
	}
	return len(replaced) == 0
}

// judgeSlots reports whether all of a chain is logged as it must be. If only
// its newest receipts are not, the rest is checked further.
func (s *subject) judgeSlots() (allLogged bool) {
	needsSlots := !s.slice && s.own().Slot != nil
	logged := func(p place) bool { return p.slotted || (p.found && !needsSlots) }
	count := slices.IndexFunc(s.places, func(p place) bool { return !logged(p) })
	if count < 0 {
		s.noteSlots()
		return true
	}
	var missing []uint64
	for i, p := range s.places {
		if !logged(p) {
			missing = append(missing, s.item.Leaves[i].Position)
		}
	}
	switch {
	case count > 0 && len(missing) == len(s.places)-count:
		s.unlogged = len(missing)
		s.leaveUnchecked(checkSlots, fmt.Sprintf("%s of %s is not logged yet, so it rests on the issuer's key alone: run logctl submit",
			sequences(missing), s.chainName()))
		return false
	case s.places[count].found:
		s.add(checkSlots, "", fmt.Errorf("%s of %s was logged without its slot, so the chain cannot be shown to be whole. "+
			"logctl submit fills slots; --slice asks only whether the receipts are logged", sequences(missing[:1]), s.chainName()))
	default:
		s.add(checkHeld, "", fmt.Errorf("the log does not hold %s of %s: either it was never submitted, or it has changed since",
			sequences(missing), s.chainName()))
	}
	s.wantsLog = false
	return false
}

func (s *subject) noteSlots() {
	switch {
	case s.Status() == receipt.Fail:
	case !s.slice && s.own().Slot == nil:
		s.leaveUnchecked(checkWhole, "its slots follow from the key that signed its first receipt: give that with --issuer-key")
	case slices.ContainsFunc(s.places, func(p place) bool { return !p.slotted }):
		s.note("logged without a slot under the keys given, so another version of the same position may be logged too")
	default:
		s.add(checkSlots, "", nil)
	}
	if s.slice {
		s.note("only these receipts were checked, not whether their chain is whole")
	}
}

// leaveSlotsUnchecked says what stored proofs cannot show: a slot's first occurrence, or an absence.
func (s *subject) leaveSlotsUnchecked() {
	const how = "stored proofs show only that receipts are logged: give --log-url, or verify a pack"
	s.leaveUnchecked(checkSlots, how)
	if !s.slice {
		s.leaveUnchecked(checkWhole, how)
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
