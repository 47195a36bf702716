package client

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

// Entry is a leaf to append.
type Entry struct {
	Leaf checkpoint.Hash
	// Slot, if set, is logged right before Leaf. A slot is filled once: another
	// leaf for it gives a [SlotError].
	Slot *checkpoint.Hash
	// Trail, if set, is the [checkpoint.PublicKey.TrailID] of the issuer key in whose trail Leaf is entered.
	// A log that has no trails gives an error that matches [errors.ErrUnsupported], and may have logged Leaf.
	// With a token that is bound to issuer keys, an entry without a Trail goes to the first key's.
	Trail *checkpoint.Hash
}

// Proof shows that a leaf is in the tree of a signed head.
type Proof struct {
	Inclusion checkpoint.Inclusion
	Head      checkpoint.SignedHead
	// Position is the leaf's in the Trail that an append named, and otherwise 0. Head's tree is
	// proved to have the leaf after that position's marker. That the trail has no gap before it is not checked.
	Position uint64
}

// Placed says where the log has an entry.
type Placed struct {
	Index uint64
	// Position is as in [Proof].
	Position uint64
}

// Append logs one entry and returns once the log has it on disk. A leaf that is
// logged already keeps its index, so Append may be called again after any error.
// agent-custody's own log gives such a leaf a second index.
func (c *Client) Append(ctx context.Context, entry Entry) (Proof, error) {
	return c.appendBy(ctx, entry, func(s *session) (wire.Proof, error) {
		return remote.Ask[wire.Proof](ctx, s.server, remote.Request{Route: "append", JSON: wire.AppendRequest{Entry: entry.wire()}, WithToken: true})
	})
}

// appendBy checks the answer to the append that send makes.
func (c *Client) appendBy(ctx context.Context, entry Entry, send func(*session) (wire.Proof, error)) (Proof, error) {
	s, err := c.connect(ctx)
	if err == nil && entry.Slot != nil {
		err = s.needs("slots")
	}
	if err == nil && entry.Trail != nil {
		err = s.needs("trails")
	}
	if err != nil {
		return Proof{}, err
	}
	floor := s.seen.newest()
	answer, err := send(s)
	if err != nil {
		return Proof{}, slotConflict(err, []Entry{entry}, 0)
	}
	proof, err := s.openProof(ctx, entry.Leaf, answer)
	if err != nil {
		return Proof{}, err
	}
	first := proof.Inclusion
	if entry.Slot != nil {
		if first, err = s.proveSlot(ctx, entry, proof); err != nil {
			return Proof{}, err
		}
	}
	if err := s.recordCurrent(ctx, proof.Head, floor, &first); err != nil {
		return Proof{}, err
	}
	if entry.Trail != nil {
		proof.Position = answer.Position
		if err := s.provePosition(ctx, entry, proof); err != nil {
			return Proof{}, err
		}
	}
	return proof, nil
}

// proveSlot checks that the slot lies right before the proved leaf, and returns
// an inclusion proof that shows the slot's hash.
func (s *session) proveSlot(ctx context.Context, entry Entry, leaf Proof) (checkpoint.Inclusion, error) {
	index, tree := leaf.Inclusion.LeafIndex, leaf.Head.Tree
	if index%2 == 1 { // the leaf before is the first sibling
		if leaf.Inclusion.Hashes[0] != *entry.Slot {
			return checkpoint.Inclusion{}, slotMisplaced(index)
		}
		return leaf.Inclusion, nil
	}
	answer, err := remote.Ask[wire.Proof](ctx, s.server, remote.Request{Route: fmt.Sprintf("proof/%v?size=%d", entry.Slot, tree.Size)})
	if err != nil && !isAbsence(err) {
		return checkpoint.Inclusion{}, err
	}
	if answer.Inclusion.LeafIndex+1 != index || tree.VerifyInclusion(*entry.Slot, answer.Inclusion) != nil {
		return checkpoint.Inclusion{}, slotMisplaced(index)
	}
	return answer.Inclusion, nil
}

func slotMisplaced(index uint64) error {
	return trust.Failedf("the log put the leaf at index %d, but its slot is not right before it", index)
}

// AppendBatch logs entries in order and returns their indexes. Each 10,000 are
// logged all or none, so after an error it returns the indexes of those done.
func (c *Client) AppendBatch(ctx context.Context, entries []Entry) ([]uint64, error) {
	placed, err := c.PlaceBatch(ctx, entries)
	indexes := slices.Grow([]uint64(nil), len(placed))
	for _, p := range placed {
		indexes = append(indexes, p.Index)
	}
	return indexes, err
}

// PlaceBatch is [Client.AppendBatch] that also returns the entries' positions in their trails.
func (c *Client) PlaceBatch(ctx context.Context, entries []Entry) ([]Placed, error) {
	s, err := c.connectFor(ctx, "batches")
	if err != nil {
		return nil, err
	}
	placed := make([]Placed, 0, len(entries))
	for batch := range slices.Chunk(entries, wire.MaxBatch) {
		added, err := s.appendBatch(ctx, batch)
		if err != nil {
			return placed, slotConflict(err, batch, len(placed))
		}
		placed = append(placed, added...)
	}
	return placed, nil
}

func (s *session) appendBatch(ctx context.Context, entries []Entry) ([]Placed, error) {
	body := wire.BatchRequest{Leaves: make([]wire.Entry, len(entries))}
	for i, entry := range entries {
		body.Leaves[i] = entry.wire()
	}
	body.Proofs = len(entries) <= few && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Slot == nil || e.Trail == nil })
	floor := s.seen.newest()
	answer, err := remote.Ask[wire.Batch](ctx, s.server, remote.Request{Route: "append-batch", JSON: body, WithToken: true})
	if err != nil {
		return nil, err
	}
	head, err := s.open(ctx, answer.Head)
	if err != nil {
		return nil, err
	}
	if len(answer.Indexes) != len(entries) {
		return nil, trust.Failedf("the log gave %d indexes for %d leaves", len(answer.Indexes), len(entries))
	}
	if placed := provedRun(head.Tree, entries, answer); placed != nil {
		return placed, s.recordCurrent(ctx, head, floor, answer.Marker)
	}
	if err := s.recordCurrent(ctx, head, floor, nil); err != nil {
		return nil, err
	}
	claims := make([]claim, 0, len(entries))
	for i, index := range answer.Indexes {
		if slot := entries[i].Slot; slot != nil {
			if index == 0 {
				return nil, slotMisplaced(index)
			}
			claims = append(claims, claim{*slot, index - 1})
		}
		claims = append(claims, claim{entries[i].Leaf, index})
	}
	if err := s.checkClaims(ctx, head.Tree, claims); err != nil {
		return nil, err
	}
	return s.withPositions(ctx, head.Tree, entries, answer)
}

// provedRun returns the entries' places if the answer alone proves each marker, slot and leaf, as it does for
// new entries. So an issuer who waits on each receipt of a chain waits for one request.
func provedRun(tree checkpoint.Tree, entries []Entry, answer wire.Batch) (placed []Placed) {
	if answer.Marker == nil || len(answer.Positions) != len(entries) || len(answer.Inclusions) != len(entries) {
		return nil
	}
	var run []checkpoint.Hash
	for i, entry := range entries {
		position := answer.Positions[i]
		if entry.Slot == nil || entry.Trail == nil || position == 0 || position > checkpoint.MaxPosition {
			return nil
		}
		marker := checkpoint.Marker{Trail: checkpoint.TrailOf(*entry.Trail), Position: position, Slotted: true}
		placed = append(placed, Placed{Index: marker.LeafIndex(answer.Marker.LeafIndex + uint64(len(run))), Position: position})
		if run = append(run, marker.Hash(), *entry.Slot, entry.Leaf); placed[i].Index != answer.Indexes[i] {
			return nil
		}
	}
	if !trust.HasRun(tree, run, *answer.Marker, answer.Inclusions[len(entries)-1]) {
		return nil
	}
	return placed
}

// withPositions adds checked positions to an answer's indexes, which are checked already.
func (s *session) withPositions(ctx context.Context, tree checkpoint.Tree, entries []Entry, answer wire.Batch) ([]Placed, error) {
	if answer.Positions != nil && len(answer.Positions) != len(entries) {
		return nil, trust.Failedf("the log gave %d positions for %d leaves", len(answer.Positions), len(entries))
	}
	placed := make([]Placed, len(entries))
	var claimed []checkpoint.TrailEntry
	for i, entry := range entries {
		if placed[i].Index = answer.Indexes[i]; entry.Trail == nil {
			continue
		}
		if answer.Positions != nil {
			placed[i].Position = answer.Positions[i]
		}
		inTrail, err := s.claimedEntry(entry, placed[i].Index, placed[i].Position)
		if err != nil {
			return nil, err
		}
		claimed = append(claimed, inTrail)
	}
	return placed, s.checkPositions(ctx, tree, claimed)
}

func (e Entry) wire() wire.Entry { return wire.Entry{LeafHash: e.Leaf, Slot: e.Slot, Trail: e.Trail} }

// slotConflict turns a 409 for sent, which followed before other entries, into a [SlotError].
func slotConflict(err error, sent []Entry, before int) error {
	c := remote.Refusal(err).Conflict
	if c == nil || remote.Status(err) != http.StatusConflict {
		return err
	}
	if c.Entry < 0 || c.Entry >= len(sent) || sent[c.Entry].Slot == nil || *sent[c.Entry].Slot != c.Slot || sent[c.Entry].Leaf == c.Holds {
		return trust.Failedf("the log reports a slot conflict that does not fit the request")
	}
	return &SlotError{Entry: before + c.Entry, Slot: c.Slot, Holds: c.Holds}
}
