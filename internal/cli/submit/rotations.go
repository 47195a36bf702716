package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// recordRotations tells the log both keys of each logged rotation, so that a verifier
// who knows only one can find the chains of the other. The records go in the old key's
// trail. It returns the refusals.
func (s *Submitter) recordRotations(ctx context.Context, chains []*chain) (refused []Outcome, err error) {
	for _, c := range chains {
		for _, rotation := range c.item.Chain.Rotations {
			if !s.hasLogged(c, rotation.Position) {
				continue
			}
			at, _ := slices.BinarySearchFunc(c.item.Leaves, rotation.Position, comparePosition)
			old := c.item.Leaves[at].Signer
			record := loggedLeaf{hash: rotation.From, slot: new(receipt.PredecessorSlot(rotation.To)), signer: old}
			from, err := s.recordKey(ctx, record)
			if err == nil { // two hosts may each rotate a key that they shared, and the first stands
				_, err = s.recordKey(ctx, loggedLeaf{hash: rotation.To, slot: new(receipt.SuccessorSlot(rotation.From)), signer: old})
			}
			switch {
			case errors.Is(err, errTrailClosed):
				err = fmt.Errorf("%s, sequence %d: the receipt is logged, but its rotation is not: %w", c.Chain.name(), rotation.Position, s.refusal(&record))
				refused = append(refused, Outcome{Path: c.Path, State: Refused, Err: err})
			case err != nil:
				return refused, err
			case from != rotation.From:
				refused = append(refused, Outcome{Path: c.Path, State: Refused, Err: otherPredecessor(c.Chain, rotation, from)})
			}
		}
	}
	return refused, nil
}

// hasLogged reports that the chain's own receipt at a position is in its slot.
func (s *Submitter) hasLogged(c *chain, position uint64) bool {
	return c.slot != nil && position <= s.reached[c.slot(1)].Position && (c.Chain.Stopped == 0 || position < c.Chain.Stopped)
}

// recordKey returns the key that the log holds in a record's slot, which it fills if it is empty.
func (s *Submitter) recordKey(ctx context.Context, record loggedLeaf) (checkpoint.Hash, error) {
	slot := *record.slot
	if held, known := s.records[slot]; known {
		return held, nil
	}
	filled, err := s.readSlots(ctx, []checkpoint.Hash{slot})
	if err != nil {
		return checkpoint.Hash{}, err
	}
	held, taken := filled[slot]
	switch record.index = held.index; {
	case taken && held.hash != record.hash: // to wait for witnesses would enter another's leaf in the trail
		s.records[slot] = held.hash
		return held.hash, nil
	case !taken:
		err := s.append(ctx, []*loggedLeaf{&record})
		if lost, ok := errors.AsType[*client.SlotError](err); ok {
			return lost.Holds, nil
		}
		if err != nil {
			return checkpoint.Hash{}, err
		}
	}
	s.records[slot] = record.hash
	return record.hash, s.retry(func() error {
		_, _, err := s.awaitWitnesses(ctx, []loggedLeaf{record})
		return err
	})
}

func otherPredecessor(c *Chain, rotation receipt.Rotation, held checkpoint.Hash) error {
	short := func(key checkpoint.Hash) string { return printable.Short(key.String()) }
	return fmt.Errorf("%s, sequence %d: the receipt is logged, but its rotation from key %s to %s is not: the log holds %s as the key before that one. "+
		"Either two keys were rotated to the same new one, or one of the rotations is forged, or someone who may append has spoilt the slot. "+
		"Rotate again, to a key that nothing else uses", c.name(), rotation.Position, short(rotation.From), short(rotation.To), short(held))
}
