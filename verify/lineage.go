package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/receipt"
)

// maxRotations is how far an issuer's keys are followed in the log, from those that are at hand.
const maxRotations = 1000

func fingerprints(keys []checkpoint.PublicKey) []checkpoint.Hash {
	list := make([]checkpoint.Hash, len(keys))
	for i, key := range keys {
		list[i] = key.Fingerprint()
	}
	return list
}

// lineages joins each key, by its fingerprint, to others of the same issuer.
type lineages map[checkpoint.Hash][]checkpoint.Hash

func (l lineages) join(keys ...checkpoint.Hash) {
	for i := 1; i < len(keys); i++ {
		l[keys[0]], l[keys[i]] = append(l[keys[0]], keys[i]), append(l[keys[i]], keys[0])
	}
}

// of returns key, and then its issuer's other keys.
func (l lineages) of(key checkpoint.Hash) []checkpoint.Hash {
	keys, listed := []checkpoint.Hash{key}, map[checkpoint.Hash]bool{key: true}
	for i := 0; i < len(keys); i++ { // keys grows meanwhile
		for _, other := range l[keys[i]] {
			if !listed[other] {
				keys, listed[other] = append(keys, other), true
			}
		}
	}
	return keys
}

// findLineages learns which keys are one issuer's: from the verifier, from the chains' rotations
// and from those that the log records. A false record can fail a chain, but never pass one.
func (s *search) findLineages(ctx context.Context, chains []*item, tree *treeView) (lineages, error) {
	known, unasked := lineages{}, slices.Clone(s.named)
	for _, keys := range s.lineages {
		known.join(fingerprints(keys)...)
	}
	for _, it := range chains {
		unasked = append(unasked, it.Chain.Key)
		for _, rotation := range it.Chain.Rotations {
			known.join(rotation.From, rotation.To)
		}
		if retired := it.Chain.Retired; retired != nil {
			known.join(retired.From, retired.To)
		}
	}
	unasked = slices.AppendSeq(unasked, maps.Keys(known))
	asked := map[checkpoint.Hash]bool{{}: true}
	for round := 0; ; round++ {
		var keys, slots []checkpoint.Hash
		for _, key := range unasked {
			if !asked[key] {
				asked[key], keys, slots = true, append(keys, key, key), append(slots, receipt.PredecessorSlot(key), receipt.SuccessorSlot(key))
			}
		}
		if len(keys) == 0 {
			return known, nil
		}
		if round > maxRotations {
			tree.unfollowed = fmt.Errorf("the log records more than %d further rotations of the issuer's keys, and no more are followed: %w", maxRotations, remedy.NameIssuerKeys)
			return known, nil
		}
		if _, err := s.readSlots(ctx, slots, tree); err != nil {
			return nil, err
		}
		unasked = nil
		for i, key := range keys {
			if other := tree.slots[slots[i]].content; other != nil {
				known.join(key, *other)
				unasked = append(unasked, *other)
			}
		}
	}
}

// recordOf returns where the log records a rotation, if it does.
func (v *treeView) recordOf(rotation receipt.Rotation) (index uint64, recorded bool) {
	slot := v.slots[receipt.PredecessorSlot(rotation.To)]
	return slot.index, slot.holds(rotation.From)
}

// checkRotations holds the chain to the log's records of its issuer's rotations.
func (f *findings) checkRotations(t *trusted, tree *treeView) {
	if slices.ContainsFunc(f.item.Chain.Rotations, func(r receipt.Rotation) bool { _, recorded := tree.recordOf(r); return !recorded }) {
		f.remark("the log has no record of its key rotation, so the chain could be signed again under the new key: %w", remedy.Submit)
	}
	const takeItsWord = "To take the word of that key, %w"
	for _, r := range f.item.Chain.Rotations {
		if tree.slots[receipt.SuccessorSlot(r.From)].holdsAnother(r.To) && !slices.Contains(fingerprints(t.receipts.IssuerKeys), r.From) {
			f.leaveUnchecked(checkBeforeRotation, "sequence %d rotates a key that had been rotated to another already, so two hosts shared it, "+
				"or it is misused. "+takeItsWord, r.Position, remedy.NameRetiredIssuer)
			return
		}
	}
	retired := f.item.Chain.Retired
	if retired == nil {
		return
	}
	switch index, recorded := tree.recordOf(*retired); {
	case !recorded:
		f.leaveUnchecked(checkBeforeRotation, "its key is retired, and the log has no record of when: %w. "+takeItsWord, remedy.Submit, remedy.NameRetiredIssuer)
	case slices.ContainsFunc(f.item.places, func(p place) bool { return p.index > index }):
		f.leaveUnchecked(checkBeforeRotation, "it was logged after its key was retired, so it was logged late, or signed by whoever has that key now. "+
			takeItsWord, remedy.NameRetiredIssuer)
	default:
		f.pass(checkBeforeRotation, "")
	}
}
