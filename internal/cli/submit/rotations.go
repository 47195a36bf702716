package submit

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// recordRotations tells the log which key each logged rotation came from, so that a verifier
// who knows only the new key can find the chains of the old. It returns the refusals.
func (s *Submitter) recordRotations(ctx context.Context, chains []*chain) (refused []Outcome, err error) {
	for _, c := range chains {
		for _, rotation := range c.item.Chain.Rotations {
			if !s.hasLogged(c, rotation.Position) {
				continue
			}
			from, err := s.predecessor(ctx, rotation)
			if err != nil {
				return refused, err
			}
			if from != rotation.From {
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

// predecessor returns the key that the log holds as the one before a rotation's new key.
// If it holds none, that is made the rotation's old key.
func (s *Submitter) predecessor(ctx context.Context, rotation receipt.Rotation) (checkpoint.Hash, error) {
	if from, known := s.predecessors[rotation.To]; known {
		return from, nil
	}
	slot := receipt.PredecessorSlot(rotation.To)
	filled, err := s.readSlots(ctx, []checkpoint.Hash{slot})
	if err != nil {
		return checkpoint.Hash{}, err
	}
	record, taken := filled[slot]
	if !taken {
		indexes, err := s.append(ctx, []client.Entry{{Leaf: rotation.From, Slot: &slot}})
		if lost, ok := errors.AsType[*client.SlotError](err); ok {
			return lost.Holds, nil
		}
		if err != nil {
			return checkpoint.Hash{}, err
		}
		record = loggedLeaf{rotation.From, indexes[0]}
	}
	s.predecessors[rotation.To] = record.hash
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
