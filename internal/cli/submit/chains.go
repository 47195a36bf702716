package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// ErrMissing matches the refusal of a chain that lacks receipts, which may yet come.
var ErrMissing = errors.New("receipts are missing")

// Chain is how much of a chain one submission found or put in its slots.
type Chain struct {
	ID string
	// First and Last are positions, and zero if there are none. They leave out
	// what the same Submitter has reported before.
	First, Last uint64
	// Added counts the receipts that were not in their slots until now.
	Added int
	// Entered counts those that were, and are only now in their signer's trail.
	Entered int
	// Stopped is the position from which the chain is refused, or zero.
	Stopped uint64

	// lines is nil unless the chain is a file's lines.
	lines *receipt.Lines
}

func (c *Chain) String() string {
	if c.IsLines() {
		return c.describeLines()
	}
	text := fmt.Sprintf("%s, %s", c.name(), sequences(c.First, c.Last))
	if c.Added > 0 && uint64(c.Added) <= c.Last-c.First {
		text += fmt.Sprintf(", %d new", c.Added)
	}
	if c.Entered > 0 {
		text += fmt.Sprintf(", %d now entered in the issuer's trail", c.Entered)
	}
	return text
}

func (c *Chain) name() string { return "chain " + printable.Line(fmt.Sprintf("%.200s", c.ID)) }

func sequences(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("sequence %d", first)
	}
	return fmt.Sprintf("sequence %d to %d", first, last)
}

// chain is one chain on its way into the log.
type chain struct {
	*Outcome
	// slot is nil until the chain's first key is certain.
	slot func(position uint64) checkpoint.Hash
	// todo are the valid receipts that are not known to be in their slots. They have no gaps.
	todo []receipt.Leaf
	// unentered says why some that are in their slots stay out of their trail. That holds up no later one.
	unentered error
}

// stop refuses the chain from a position on.
func (c *chain) stop(position uint64, cause error) {
	c.todo = c.todo[:sort.Search(len(c.todo), func(i int) bool { return c.todo[i].Position >= position })]
	c.Chain.Stopped, c.Err = position, fmt.Errorf("%s, sequence %d: %w", c.Chain.name(), position, cause)
}

// submitChains fills slots strictly in order. A verifier takes the first empty
// slot for a chain's end, so whatever lay beyond a hole could be cut unnoticed.
func (s *Submitter) submitChains(ctx context.Context, outcomes []Outcome) ([]Outcome, error) {
	chains := make([]*chain, len(outcomes))
	for i := range outcomes {
		chains[i] = s.checkChain(&outcomes[i])
		s.resume(chains[i])
	}
	err := s.locateSlices(ctx, chains)
	for rest := chains; err == nil && len(rest) > 0; {
		var batch []placement
		batch, rest = nextPlacements(rest)
		err = s.fillSlots(ctx, batch)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		err = fmt.Errorf("%w, and no slots for chains: submit them to a log that logd serves", err)
	}
	var known, unrecorded []Outcome
	if err == nil {
		unrecorded, err = s.recordRotations(ctx, chains)
	}
	for _, c := range chains {
		if c.setState() {
			known = append(known, *c.Outcome)
		}
		if c.unentered != nil {
			known = append(known, Outcome{Path: c.Path, State: Refused, Err: c.unentered})
		}
	}
	return append(known, unrecorded...), err
}

// setState sets the State, and reports whether there is anything to tell.
func (c *chain) setState() bool {
	switch {
	case c.Err != nil:
		c.State = Refused
		if c.Chain.Last > 0 {
			c.Err = fmt.Errorf("%w (logged up to sequence %d)", c.Err, c.Chain.Last)
		}
	case c.Chain.Added > 0:
		c.State = Logged
	default:
		c.State = Known
	}
	return c.Err != nil || c.Chain.Last > 0
}

func (s *Submitter) checkChain(o *Outcome) *chain {
	o.Chain = &Chain{ID: o.item.ID}
	c, leaves := &chain{Outcome: o}, o.item.Leaves
	if len(s.issuers.IssuerKeys) == 0 {
		o.Err = fmt.Errorf("%s: its slots follow from the key that signed its first receipt: give the issuer's public key with --issuer-key", o.Chain.name())
		return c
	}
	options := s.issuers
	options.Slice = true // whether it may start late is for the log's slots to say
	result := o.item.Check(options)
	c.todo = leaves[:result.ValidLeaves]
	if leaves[0].Slot != nil {
		c.slot = o.item.Chain.Slots[0]
	}
	if result.ValidLeaves < len(leaves) {
		c.stop(leaves[result.ValidLeaves].Position, failure(result))
	}
	// Up to the first invalid leaf no position repeats, so all after the first gap are out of step.
	end := min(result.ValidLeaves+1, len(leaves))
	if gap := sort.Search(end, func(i int) bool { return leaves[i].Position > leaves[0].Position+uint64(i) }); gap < end {
		from := leaves[gap-1].Position + 1
		c.stop(from, fmt.Errorf("%w: the chain has a gap, at %s", ErrMissing, sequences(from, leaves[gap].Position-1)))
	}
	return c
}

// resume skips what an earlier batch placed. One receipt stands for all before it, by their links.
func (s *Submitter) resume(c *chain) {
	for _, slot := range c.item.Chain.Slots {
		reached, known := s.reached[slot(1)]
		at, found := slices.BinarySearchFunc(c.todo, reached.Position, comparePosition)
		if known && found && c.todo[at].Hash == reached.Hash {
			c.slot, c.todo = slot, c.todo[at+1:]
			break
		}
	}
	if len(c.todo) > 0 && c.slot != nil && s.conflicts[c.slot(c.todo[0].Position)] == c.todo[0].Hash {
		c.stop(c.todo[0].Position, errSecondHistory)
	}
}

func comparePosition(leaf receipt.Leaf, position uint64) int {
	return cmp.Compare(leaf.Position, position)
}

// locateSlices finds the slots of the chains that start late. A slice does not
// show its chain's first key, so the log must: under that key it holds the
// slice's first receipt, or the very receipt that this links to.
func (s *Submitter) locateSlices(ctx context.Context, chains []*chain) error {
	var late []*chain
	var slots []checkpoint.Hash
	for _, c := range chains {
		if c.slot == nil && len(c.todo) > 0 {
			late = append(late, c)
			for _, slot := range c.item.Chain.Slots {
				slots = append(slots, slot(c.todo[0].Position-1), slot(c.todo[0].Position))
			}
		}
	}
	if len(late) == 0 {
		return nil
	}
	filled, err := s.readSlots(ctx, slots)
	if err != nil {
		return err
	}
	for _, c := range late {
		switch first := c.todo[0]; {
		case c.adoptSlots(filled, first.Position, first.Hash):
		case c.adoptSlots(filled, first.Position-1, c.item.Chain.Linked[first.Position-1]):
		case c.isTaken(filled, first.Position-1):
			c.stop(first.Position-1, fmt.Errorf("the log holds another receipt there than sequence %d links to, so this slice is of a second history. %s",
				first.Position, secondHistoryCauses))
		case c.isTaken(filled, first.Position):
			c.stop(first.Position, errSecondHistory)
		default:
			c.stop(first.Position, fmt.Errorf("%w: the chain starts here, and under the keys given the log has no sequence %d for it to continue. "+
				"Submit the chain from its start, with the key that signed its first receipt", ErrMissing, first.Position-1))
		}
	}
	return nil
}

// adoptSlots adopts the slots, if any, in which the log holds leaf at a position.
func (c *chain) adoptSlots(filled map[checkpoint.Hash]loggedLeaf, position uint64, leaf checkpoint.Hash) bool {
	for _, slot := range c.item.Chain.Slots {
		if content, taken := filled[slot(position)]; taken && content.hash == leaf {
			c.slot = slot
			return true
		}
	}
	return false
}

func (c *chain) isTaken(filled map[checkpoint.Hash]loggedLeaf, position uint64) bool {
	return slices.ContainsFunc(c.item.Chain.Slots, func(slot func(uint64) checkpoint.Hash) bool {
		_, taken := filled[slot(position)]
		return taken
	})
}
