package agentreceipts

import (
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// walk applies the chain rules to one chain's records, in ascending order. It can
// go on when more arrive, so following a long chain costs only what is new.
type walk struct {
	id    string
	keyed bool // whether there are keys to check signatures with
	// shared says that other chains have the same id. Only then are paths kept.
	shared bool
	paths  pathSet
	gained bool

	first, last *record
	leaves      []format.Leaf
	slots       func(uint64) checkpoint.Hash // nil unless the first key is known
	found       findings
	columns     columnSet
	// contested says that the last position has two different receipts.
	contested bool
	closedAt  uint64
	seenKeys  map[uint64]struct{} // idempotency keys

	// inForce must sign the next receipt. It is nil until a receipt shows which key that is.
	inForce *key
	// unsure says that a gap may have hidden a rotation.
	unsure bool
	// handover is the rotation to inForce, until that key has signed.
	handover *record
	retired  map[*key]bool
	reigns   []reign
	// missingKey is the first rotation whose outgoing key was not given.
	missingKey *record
}

// reign is a run of receipts that one key signed while in force.
type reign struct {
	key      *key
	from, to uint64
	leaf     int
	// inherited says that the reign before handed over to this key. acknowledged
	// says that this key also signed a link to that very rotation.
	inherited, acknowledged bool
}

// continuedBy reports that extending the walk gives what a new one would.
func (w *walk) continuedBy(fresh []*record) bool {
	return w.last.otherHash == nil && !slices.ContainsFunc(fresh, func(r *record) bool {
		return r.position <= w.last.position || r.otherHash != nil || w.keyed && (r.signer == nil || r.signer != w.last.signer)
	})
}

func (w *walk) extend(records []*record) {
	if w.first == nil {
		w.first = records[0]
		if w.first.position == 1 && w.first.signer != nil {
			w.slots = format.Slots(Format, w.first.signer.fingerprint, w.id)
		}
	}
	w.leaves = slices.Grow(w.leaves, len(records))
	for _, r := range records {
		w.gained = w.gained || r.traits&reported == 0
		r.traits |= reported
		if w.shared {
			w.paths.add(*r.path)
		}
		w.step(r)
		w.last = r
	}
}

// add records a finding about the newest leaf.
func (w *walk) add(kind finding, r *record, cause string) {
	w.found.add(kind, r.position, r.position, len(w.leaves)-1, cause)
}

func (w *walk) step(r *record) {
	switch {
	case w.last == nil || r.position != w.last.position:
		w.addLeaf(r)
		w.checkPlace(r)
		w.checkKey(r)
		w.checkContent(r)
	case r.hash != w.last.hash:
		w.add(conflict, r, "")
		w.contested = true
		w.addLeaf(r)
	}
	if fault := r.labels.Value().badProof; fault != "" {
		w.add(badProof, r, fault)
	} else if w.keyed && r.signer == nil {
		w.add(badSignature, r, "")
	}
	if r.columns != 0 {
		w.columns |= r.columns
		w.add(staleColumns, r, "")
	}
}

func (w *walk) addLeaf(r *record) {
	leaf := format.DigestLeaf(r.hash)
	leaf.Position, leaf.Time = r.position, r.time()
	if w.slots != nil {
		leaf.Slot = new(w.slots(r.position))
	}
	w.leaves = append(w.leaves, leaf)
}

func (w *walk) checkPlace(r *record) {
	switch {
	case w.last == nil && r.position > 1:
		w.found.add(lateStart, 1, r.position-1, 0, "")
	case w.last == nil:
	case r.position > w.last.position+1:
		w.found.add(gap, w.last.position+1, r.position-1, len(w.leaves)-1, "")
		w.unsure = true
	case r.previous != w.last.hash && !w.contested:
		w.add(brokenLink, r, "")
	}
	if r.linksToNull() != (r.position == 1) {
		w.add(misplacedNull, r, "")
	}
	if w.closedAt != 0 {
		w.add(afterEnd, r, "")
	} else if r.labels.Value().ending != "" {
		w.closedAt = r.position
	}
	w.contested = false
}

func (w *walk) checkKey(r *record) {
	inForce := r.signer != nil && (r.signer == w.inForce || w.inForce == nil || w.unsure && !w.retired[r.signer])
	if inForce {
		w.reign(r)
	} else if r.signer != nil {
		w.add(wrongKey, r, "")
	}
	if r.rotation == nil {
		return
	}
	switch {
	case r.rotation.fault != "":
		w.add(badRotation, r, r.rotation.fault)
	case w.inForce != nil && !w.unsure && r.rotation.from != w.inForce.fingerprint:
		w.add(badRotation, r, "old_key_fingerprint is not that of the key in force")
	case inForce || !w.keyed:
		w.add(rotated, r, "")
		if w.retired == nil {
			w.retired = map[*key]bool{}
		}
		w.retired[w.inForce] = true
		w.inForce, w.handover, w.unsure = r.rotation.to, r, false
	case w.inForce == nil && w.missingKey == nil:
		w.missingKey = r
	}
}

func (w *walk) reign(r *record) {
	if r.signer != w.inForce || w.handover != nil {
		inherited := r.signer == w.inForce
		w.reigns = append(w.reigns, reign{
			key: r.signer, from: r.position, leaf: len(w.leaves) - 1,
			inherited: inherited, acknowledged: inherited && r.previous == w.handover.hash,
		})
	}
	w.reigns[len(w.reigns)-1].to = r.position
	w.inForce, w.handover, w.unsure = r.signer, nil, false
}

func (w *walk) checkContent(r *record) {
	said := r.labels.Value()
	if said.malformed != "" {
		w.add(malformed, r, said.malformed)
	}
	if said.issuer != w.first.labels.Value().issuer {
		w.add(otherIssuer, r, said.issuer)
	}
	for _, t := range [...]struct {
		trait traits
		kind  finding
	}{{legacyForm, legacyBytes}, {hasResponseHash, responseHash}, {hasClearParameters, clearParameters}} {
		if r.traits&t.trait != 0 {
			w.add(t.kind, r, "")
		}
	}
	if r.idempotencyKey == 0 || r == w.first {
		return
	}
	if w.seenKeys == nil {
		w.seenKeys = map[uint64]struct{}{w.first.idempotencyKey: {}}
	}
	if _, seen := w.seenKeys[r.idempotencyKey]; seen {
		w.add(repeatedKey, r, "")
	}
	w.seenKeys[r.idempotencyKey] = struct{}{}
}

// untrusted returns the reigns that no issuer key answers for. Trust passes forward
// through a rotation, but backward only if the trusted key acknowledged it: anyone
// can name a successor.
func (w *walk) untrusted() (reigns []reign) {
	trusted := make([]bool, len(w.reigns))
	for i, r := range w.reigns {
		trusted[i] = r.key.named || r.inherited && trusted[i-1]
	}
	for i := len(w.reigns) - 1; i > 0; i-- {
		trusted[i-1] = trusted[i-1] || trusted[i] && w.reigns[i].acknowledged
	}
	for i, r := range w.reigns {
		if !trusted[i] {
			reigns = append(reigns, r)
		}
	}
	return reigns
}

// slotCandidates returns the slots under each key that may have signed position 1.
func (w *walk) slotCandidates(ring *keyring) (slots []func(uint64) checkpoint.Hash) {
	if w.slots != nil {
		return append(slots, w.slots)
	}
	if len(w.reigns) == 0 {
		return nil
	}
	likeliest := w.reigns[0].key
	slots = append(slots, format.Slots(Format, likeliest.fingerprint, w.id))
	for _, k := range ring.given {
		if k != likeliest {
			slots = append(slots, format.Slots(Format, k.fingerprint, w.id))
		}
	}
	return slots
}

func (w *walk) slotsUnderOtherKeys(ring *keyring) (slots []checkpoint.Hash) {
	for _, lineage := range ring.lineages {
		if w.slots == nil || len(w.reigns) == 0 || !slices.Contains(lineage, w.reigns[0].key.public) {
			continue
		}
		for _, public := range lineage {
			if slot := format.Slots(Format, newKey(public).fingerprint, w.id)(1); slot != w.slots(1) {
				slots = append(slots, slot)
			}
		}
	}
	return slots
}
