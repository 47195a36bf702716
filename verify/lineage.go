package verify

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt"
)

// maxRotations is how far back an issuer's keys are followed in the log.
const maxRotations = 100

func fingerprints(keys []checkpoint.PublicKey) []checkpoint.Hash {
	list := make([]checkpoint.Hash, len(keys))
	for i, key := range keys {
		list[i] = sha256.Sum256(key[:])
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
	keys := []checkpoint.Hash{key}
	for i := 0; i < len(keys); i++ { // keys grows meanwhile
		for _, other := range l[keys[i]] {
			if !slices.Contains(keys, other) {
				keys = append(keys, other)
			}
		}
	}
	return keys
}

// findLineages learns which keys are one issuer's: from the verifier, from the chains' rotations
// and from those that the log records. A false record can fail a chain, but never pass one.
func (s *search) findLineages(ctx context.Context, chains []*item, tree *treeView) (lineages, error) {
	known, unasked := lineages{}, fingerprints(s.issuers.IssuerKeys)
	for _, keys := range s.issuers.IssuerLineages {
		known.join(fingerprints(keys)...)
	}
	for _, it := range chains {
		unasked = append(unasked, it.Chain.Key)
		for _, rotation := range it.Chain.Rotations {
			known.join(rotation.From, rotation.To)
			unasked = append(unasked, rotation.To)
		}
		if retired := it.Chain.Retired; retired != nil {
			unasked = append(unasked, retired.To)
		}
	}
	asked := map[checkpoint.Hash]bool{{}: true}
	for range maxRotations {
		var keys, slots []checkpoint.Hash
		for _, key := range unasked {
			if !asked[key] {
				asked[key], keys, slots = true, append(keys, key), append(slots, receipt.PredecessorSlot(key))
			}
		}
		if len(keys) == 0 {
			break
		}
		if _, err := s.readSlots(ctx, slots, tree); err != nil {
			return nil, err
		}
		unasked = nil
		for i, key := range keys {
			if earlier := tree.slots[slots[i]].content; earlier != nil {
				known.join(*earlier, key)
				unasked = append(unasked, *earlier)
			}
		}
	}
	return known, nil
}

// recordOf returns where the log records a rotation, if it does.
func (v *treeView) recordOf(rotation receipt.Rotation) (index uint64, recorded bool) {
	slot := v.slots[receipt.PredecessorSlot(rotation.To)]
	return slot.index, slot.holds(rotation.From)
}
