package client

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

// Follow returns id with the keys that handovers, in any order, tie to its own:
// successors, and also predecessors, since both keys sign. Those of other logs
// and keys are ignored. It fails if they make no single line of keys.
//
// It does not compare their trees with the log's. A [Client] does.
func (id Identity) Follow(handovers []checkpoint.Handover) (Identity, error) {
	id.Keys, id.Handovers = slices.Clone(id.Keys), slices.Clone(id.Handovers)
	for i := 0; i < len(id.Keys); i++ { //nolint:intrange // Keys grows meanwhile, and each new key is followed in turn
		for _, h := range handovers {
			if h.LogID != id.LogID || (h.From != id.Keys[i] && h.To != id.Keys[i]) {
				continue
			}
			if err := id.link(h); err != nil {
				return Identity{}, checkError{err}
			}
		}
	}
	// How many handovers each key is from a current one.
	age := make(map[checkpoint.PublicKey]int, len(id.Keys))
	for _, key := range id.Keys {
		for h, retired := id.Retired(key); retired; h, retired = id.Retired(h.To) {
			if age[key]++; h.To == key {
				return Identity{}, failedf("key %s was retired, yet a later handover leads back to it", keyName(key))
			}
			if next, again := id.Retired(h.To); again && next.Tree.Size < h.Tree.Size {
				return Identity{}, failedf("key %s took over at %v, yet hands over at the smaller %v", keyName(h.To), h.Tree, next.Tree)
			}
		}
	}
	slices.SortStableFunc(id.Keys, func(a, b checkpoint.PublicKey) int { return cmp.Compare(age[a], age[b]) })
	slices.SortStableFunc(id.Handovers, func(a, b checkpoint.Handover) int { return cmp.Compare(age[b.From], age[a.From]) })
	return id, nil
}

// link adds a handover that has one trusted key.
func (id *Identity) link(h checkpoint.Handover) error {
	for _, known := range id.Handovers {
		switch {
		case known.From == h.From && known.To == h.To && known.Tree == h.Tree:
			return nil
		case known.From == h.From:
			return fmt.Errorf("key %s was retired in favour of %s at %v, yet signed a second handover, to %s at %v. "+
				"A key hands over once, so someone has misused it", keyName(h.From), keyName(known.To), known.Tree, keyName(h.To), h.Tree)
		case known.To == h.To:
			return fmt.Errorf("key %s signed that it takes over from %s, and also from %s. A log has one line of keys",
				keyName(h.To), keyName(known.From), keyName(h.From))
		}
	}
	if len(id.Handovers) == logstate.MaxHandovers {
		return fmt.Errorf("the log has more than %d key handovers, which is more than are followed", logstate.MaxHandovers)
	}
	id.Handovers = append(id.Handovers, h)
	for _, key := range []checkpoint.PublicKey{h.From, h.To} {
		if !slices.Contains(id.Keys, key) {
			id.Keys = append(id.Keys, key)
		}
	}
	return nil
}

// Retired returns the handover that retired key, if there is one.
func (id Identity) Retired(key checkpoint.PublicKey) (checkpoint.Handover, bool) {
	for _, h := range id.Handovers {
		if h.From == key && h.LogID == id.LogID {
			return h, true
		}
	}
	return checkpoint.Handover{}, false
}

// retiredSigner returns the handover of the newest key that signed an opened
// head, if even that key is retired.
func (id Identity) retiredSigner(head checkpoint.SignedHead) (checkpoint.Handover, bool) {
	if len(id.Handovers) == 0 {
		return checkpoint.Handover{}, false
	}
	_, signer, _ := id.openSigned(head) // one that fails has the zero signer
	return id.Retired(signer)
}

// namesCurrentKey saves checking the signatures of an opened head a second time.
func (id Identity) namesCurrentKey(head checkpoint.SignedHead) bool {
	return slices.ContainsFunc(id.Keys, func(key checkpoint.PublicKey) bool {
		if _, retired := id.Retired(key); retired {
			return false
		}
		return slices.ContainsFunc(head.TreeHead.Signatures, func(s checkpoint.Signature) bool { return s.KeyID == key.ID() })
	})
}

// asHead lets a handover stand for the tree that both its keys signed.
func asHead(h checkpoint.Handover) checkpoint.SignedHead {
	return checkpoint.SignedHead{Head: checkpoint.Head{LogID: h.LogID, Tree: h.Tree, Time: h.Time}, TreeHead: h.Envelope}
}

func retiredError(h checkpoint.Handover, tree checkpoint.Tree, fault string) error {
	return failedf("%w: key %s handed over to %s at %v, and this head of %v, which only the old key signed, %s. "+
		"Whoever holds a retired key can sign such a head, so it shows nothing about the log",
		ErrRetiredKey, keyName(h.From), keyName(h.To), h.Tree, tree, fault)
}

func keyName(key checkpoint.PublicKey) string { return printable.Short(key.ID()) }
