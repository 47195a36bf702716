package submit

import (
	"context"
	"errors"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt"
)

const secondHistoryCauses = "Either two chains share one id and key, as when one key is used on two hosts or a database was reset, " +
	"or the chain was rewritten and signed again, or someone who may append has spoilt the slot. " +
	"Give each host a key of its own, and start a new chain id after a reset"

var errSecondHistory = errors.New("the log holds another receipt there, which was logged first. " + secondHistoryCauses)

// placement is a receipt and the slot that it must fill.
type placement struct {
	chain *chain
	leaf  receipt.Leaf
	slot  checkpoint.Hash
	// index is the leaf's, and so never zero once it is in its slot.
	index uint64
	added bool
}

// stopped reports that the chain was refused at this receipt or before it.
func (p *placement) stopped() bool {
	todo := p.chain.todo
	return len(todo) == 0 || todo[len(todo)-1].Position < p.leaf.Position
}

// nextPlacements returns one request's worth of receipts, and the chains that may have more.
func nextPlacements(chains []*chain) (batch []placement, rest []*chain) {
	for i, c := range chains {
		for _, leaf := range c.todo {
			if len(batch) == wire.MaxAsked {
				return batch, chains[i:]
			}
			batch = append(batch, placement{chain: c, leaf: leaf, slot: c.slot(leaf.Position)})
		}
	}
	return batch, nil
}

// fillSlots appends only what is missing, so a repeated run writes nothing.
func (s *Submitter) fillSlots(ctx context.Context, batch []placement) error {
	if len(batch) == 0 {
		return nil
	}
	slots := make([]checkpoint.Hash, len(batch))
	for i, p := range batch {
		slots[i] = p.slot
	}
	filled, err := s.readSlots(ctx, slots)
	if err != nil {
		return err
	}
	var empty []*placement
	for i := range batch {
		p := &batch[i]
		switch content, taken := filled[p.slot]; {
		case p.stopped():
		case !taken:
			empty = append(empty, p)
		case content.hash == p.leaf.Hash:
			p.index = content.index
		default:
			s.refuseConflict(p)
		}
	}
	if err := s.appendToSlots(ctx, empty); err != nil {
		return err
	}
	return s.record(ctx, slices.DeleteFunc(batch, func(p placement) bool { return p.stopped() }))
}

func (s *Submitter) refuseConflict(p *placement) {
	s.conflicts[p.slot] = p.leaf.Hash
	p.chain.stop(p.leaf.Position, errSecondHistory)
}

// appendToSlots goes on without a chain whose slot was taken since the lookup.
func (s *Submitter) appendToSlots(ctx context.Context, empty []*placement) error {
	for {
		entries := make([]client.Entry, len(empty))
		for i, p := range empty {
			entries[i] = client.Entry{Leaf: p.leaf.Hash, Slot: &p.slot}
		}
		indexes, err := s.append(ctx, entries)
		conflict, lost := errors.AsType[*client.SlotError](err)
		if !lost {
			for i, index := range indexes {
				empty[i].index, empty[i].added = index, true
			}
			return err
		}
		s.refuseConflict(empty[conflict.Entry])
		empty = slices.DeleteFunc(empty, (*placement).stopped)
	}
}

// record moves each chain past its receipts that are now in their slots.
func (s *Submitter) record(ctx context.Context, placed []placement) error {
	leaves := make([]loggedLeaf, len(placed))
	for i, p := range placed {
		leaves[i] = loggedLeaf{p.leaf.Hash, p.index}
		c := p.chain
		if c.Chain.First == 0 {
			c.Chain.First = p.leaf.Position
		}
		if p.added {
			c.Chain.Added++
		}
		c.todo, c.Chain.Last, c.Index = c.todo[1:], p.leaf.Position, p.index
		if i == len(placed)-1 || placed[i+1].chain != c {
			s.reached[c.slot(1)] = p.leaf
		}
	}
	return s.finish(ctx, leaves)
}

// readSlots returns the content of those slots that have one, checked against the log's
// tree. That is the leaf after the first occurrence of the slot's hash.
func (s *Submitter) readSlots(ctx context.Context, slots []checkpoint.Hash) (filled map[checkpoint.Hash]loggedLeaf, err error) {
	err = s.retry(func() error {
		found, err := s.client.Lookup(ctx, slots)
		if err != nil {
			return err
		}
		following := make([]uint64, 0, len(found.Indexes))
		for _, index := range found.Indexes {
			following = append(following, index+1)
		}
		leaves, err := s.client.LeavesAt(ctx, following)
		filled = make(map[checkpoint.Hash]loggedLeaf, len(leaves))
		for slot, index := range found.Indexes {
			if leaf, ok := leaves[index+1]; ok {
				filled[slot] = loggedLeaf{leaf, index + 1}
			}
		}
		return err
	})
	return filled, err
}
