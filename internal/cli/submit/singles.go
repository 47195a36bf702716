package submit

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/receipt"
)

// placing is where a batch's leaves are.
type placing struct {
	// first has each leaf's first index, and added those that the log lacked.
	first map[checkpoint.Hash]uint64
	added map[checkpoint.Hash]bool
	// inSlot has the index of each leaf that is in its slot, and slotted those that were not until now.
	inSlot  map[checkpoint.Hash]uint64
	slotted map[checkpoint.Hash]bool
}

// submitSingles is for the items that are no chains.
func (s *Submitter) submitSingles(ctx context.Context, outcomes []Outcome) ([]Outcome, error) {
	if len(outcomes) == 0 {
		return nil, nil
	}
	s.checkIssuers(outcomes)
	entries, placed, err := s.place(ctx, outcomes)
	if err != nil {
		return nil, err
	}
	logged := make([]loggedLeaf, len(entries))
	for i, entry := range entries {
		// Witnesses must have seen the slot too.
		logged[i] = loggedLeaf{entry.Leaf, max(placed.first[entry.Leaf], placed.inSlot[entry.Leaf])}
	}
	err = s.finish(ctx, logged)
	for i := range outcomes {
		if o := &outcomes[i]; o.Err == nil {
			o.setPlace(placed)
			o.Warning = foreignHead(o.item, s.log)
			s.ids.add(o)
		}
	}
	return outcomes, err
}

// setPlace takes the item's leaves out of what is new, so that a second copy adds nothing.
func (o *Outcome) setPlace(placed placing) {
	own := o.item.OwnLeaf().Hash
	o.State, o.Index, o.Slotted = Known, placed.first[own], placed.slotted[own] && !placed.added[own]
	delete(placed.slotted, own)
	for _, leaf := range o.item.Leaves {
		if placed.added[leaf.Hash] && (leaf.Role == receipt.Own || leaf.Role == receipt.Held) {
			o.State = Logged
			delete(placed.added, leaf.Hash)
		}
	}
}

// place refuses the second stories, and logs the rest. It returns an entry for each leaf of those.
func (s *Submitter) place(ctx context.Context, outcomes []Outcome) ([]client.Entry, placing, error) {
	inSlot, err := s.refuseTakenIDs(ctx, outcomes)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, placing{}, err
	}
	s.ids.refuseShared(outcomes)
	for {
		entries := entriesOf(outcomes)
		placed, err := s.appendMissing(ctx, entries, inSlot)
		// A slot may have been taken since the lookup. Nothing of the batch is logged then.
		if lost, ok := errors.AsType[*client.SlotError](err); !ok || !refuseRivals(outcomes, lost) {
			return entries, placed, err
		}
	}
}

// entriesOf lists once each leaf of the items that are not refused.
func entriesOf(outcomes []Outcome) (entries []client.Entry) {
	listed := map[checkpoint.Hash]int{}
	for _, o := range outcomes {
		for _, leaf := range o.item.Leaves {
			switch at, known := listed[leaf.Hash]; {
			case o.Err != nil:
			case !known:
				entries, listed[leaf.Hash] = append(entries, client.Entry{Leaf: leaf.Hash, Slot: leaf.Slot}), len(entries)
			case leaf.Slot != nil: // it was first met inside another receipt
				entries[at].Slot = leaf.Slot
			}
		}
	}
	return entries
}

// appendMissing looks the leaves up and appends the rest, so a repeated run writes nothing.
func (s *Submitter) appendMissing(ctx context.Context, entries []client.Entry, inSlot map[checkpoint.Hash]uint64) (placing, error) {
	leaves := make([]checkpoint.Hash, len(entries))
	for i, entry := range entries {
		leaves[i] = entry.Leaf
	}
	var found client.Found
	err := s.retry(func() (err error) {
		found, err = s.client.Lookup(ctx, leaves)
		return err
	})
	if errors.Is(err, errors.ErrUnsupported) {
		if s.proofs != "" {
			return placing{}, fmt.Errorf("%w, and no checkpoints to write proofs with: leave out --proofs", err)
		}
		return s.appendOneByOne(ctx, leaves)
	}
	if err != nil {
		return placing{}, err
	}
	var missing []client.Entry
	for _, entry := range entries {
		_, known := found.Indexes[entry.Leaf]
		if _, filled := inSlot[entry.Leaf]; !known || entry.Slot != nil && !filled {
			missing = append(missing, entry)
		}
	}
	placed := placing{first: found.Indexes, inSlot: inSlot, added: map[checkpoint.Hash]bool{}, slotted: map[checkpoint.Hash]bool{}}
	appended, err := s.append(ctx, missing)
	for i, index := range appended {
		leaf := missing[i].Leaf
		if _, known := placed.first[leaf]; !known {
			placed.first[leaf], placed.added[leaf] = index, true
		}
		if missing[i].Slot != nil {
			placed.inSlot[leaf], placed.slotted[leaf] = index, true
		}
	}
	return placed, err
}

// appendOneByOne is for agent-custody's own log, which has no slots and cannot say what it holds.
func (s *Submitter) appendOneByOne(ctx context.Context, leaves []checkpoint.Hash) (placing, error) {
	placed := placing{first: map[checkpoint.Hash]uint64{}, added: map[checkpoint.Hash]bool{}}
	for _, leaf := range leaves {
		var proof client.Proof
		err := s.retry(func() (err error) {
			proof, err = s.client.Append(ctx, client.Entry{Leaf: leaf})
			return err
		})
		if err != nil {
			return placing{}, err
		}
		placed.first[leaf], placed.added[leaf] = proof.Inclusion.LeafIndex, true
	}
	return placed, nil
}
