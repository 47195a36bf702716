package submit

import (
	"context"
	"errors"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt"
)

// Held returns the leaf in each of the slots that has one.
func (s *Submitter) Held(ctx context.Context, slots []checkpoint.Hash) (map[checkpoint.Hash]checkpoint.Hash, error) {
	filled, err := s.readSlots(ctx, slots)
	held := make(map[checkpoint.Hash]checkpoint.Hash, len(filled))
	for slot, leaf := range filled {
		held[slot] = leaf.hash
	}
	return held, err
}

// ErrUncosigned reports that the receipts were logged, but that the wait for the witnesses was cut short.
var ErrUncosigned = errors.New("the log's witnesses did not cosign in time")

// Place is for an issuer who knows that these receipts come next in their chain. It puts them in their slots and
// their trail without asking first. If witnesses are required and await is set, it fails without their quorum.
func (s *Submitter) Place(ctx context.Context, receipts []receipt.Leaf, await bool) error {
	leaves := make([]*loggedLeaf, len(receipts))
	for i, leaf := range receipts {
		leaves[i] = &loggedLeaf{hash: leaf.Hash, slot: leaf.Slot, signer: leaf.Signer}
	}
	last := leaves[len(leaves)-1]
	err := s.append(ctx, leaves)
	if errors.Is(err, errTrailClosed) {
		err = s.refusal(last)
		delete(s.trails.closed, *last.signer) // the next call asks again
	}
	if err == nil && s.trails.absent {
		s.trails.absent = false // the next call asks again
		return errors.New("the log did not enter the receipt in its key's trail: upgrade logd")
	}
	if err != nil || !await || s.witnesses == nil {
		return err
	}
	if _, err = s.witnessedHead(ctx, *last); err != nil && ctx.Err() != nil {
		return ErrUncosigned
	}
	return err
}

// Remember keeps the log's newest head for later runs, which [Submitter.Place] does not wait for.
func (s *Submitter) Remember(ctx context.Context) error { return s.client.Remember(ctx) }
