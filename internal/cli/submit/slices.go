package submit

import (
	"context"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// anchorSlices finds the slots of the chains that start late. A slice does not
// show its chain's first key, so the log must: under that key it holds the
// slice's first receipt, or the very receipt that this links to.
func (s *Submitter) anchorSlices(ctx context.Context, chains []*chain) error {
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
	filled, err := s.fillings(ctx, slots)
	if err != nil {
		return err
	}
	for _, c := range late {
		switch first := c.todo[0]; {
		case c.anchor(filled, first.Position, first.Hash):
		case c.anchor(filled, first.Position-1, c.item.Chain.Previous):
		case c.isTaken(filled, first.Position-1):
			c.stop(first.Position-1, fmt.Errorf("the log holds another receipt there than sequence %d links to, so this slice is of a second history", first.Position))
		case c.isTaken(filled, first.Position):
			c.stop(first.Position, errSecondHistory)
		default:
			c.stop(first.Position, fmt.Errorf("%w: the chain starts here, and under the keys given the log has no sequence %d for it to continue. "+
				"Submit the chain from its start, with the key that signed its first receipt", ErrMissing, first.Position-1))
		}
	}
	return nil
}

// anchor adopts the slots, if any, in which the log holds leaf at a position.
func (c *chain) anchor(filled map[checkpoint.Hash]filling, position uint64, leaf checkpoint.Hash) bool {
	for _, slot := range c.item.Chain.Slots {
		if content, taken := filled[slot(position)]; taken && content.leaf == leaf {
			c.slot = slot
			return true
		}
	}
	return false
}

func (c *chain) isTaken(filled map[checkpoint.Hash]filling, position uint64) bool {
	return slices.ContainsFunc(c.item.Chain.Slots, func(slot func(uint64) checkpoint.Hash) bool {
		_, taken := filled[slot(position)]
		return taken
	})
}
