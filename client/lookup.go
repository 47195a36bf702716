package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

// Found is the answer to [Client.Lookup].
type Found struct {
	// Indexes says where each leaf that the log holds is. That it is there is
	// proved; that this is its first occurrence is the log's signed word.
	Indexes map[checkpoint.Hash]uint64
	// AsOf is a head that, by the log's signed word, holds none of the other
	// leaves. A lookup of more than 9,999 may find some that were logged after it.
	AsOf checkpoint.SignedHead
}

// Lookup finds any number of leaves, with one request for each 9,999 and one
// for each tile that holds some. Each answer is shown to be new, and no recording.
func (c *Client) Lookup(ctx context.Context, leaves []checkpoint.Hash) (Found, error) {
	s, err := c.connectFor(ctx, "lookups")
	if err != nil {
		return Found{}, err
	}
	if s.copy != nil {
		return Found{}, remedy.Reword(errors.ErrUnsupported, "a copy of the log has no lookups that the log signed")
	}
	found := Found{Indexes: make(map[checkpoint.Hash]uint64, len(leaves)), AsOf: s.seen.newest()}
	first := true
	err = s.lookup(ctx, leaves, func(head checkpoint.SignedHead, claims []claim) error {
		if first {
			found.AsOf, first = head, false
		}
		for _, c := range claims {
			found.Indexes[c.leaf] = c.index
		}
		return s.checkClaims(ctx, head.Tree, claims)
	})
	if err != nil {
		return Found{}, err
	}
	return found, nil
}

// lookup passes each answer's head and claims to prove, which must check the claims.
func (s *session) lookup(ctx context.Context, leaves []checkpoint.Hash, prove func(checkpoint.SignedHead, []claim) error) error {
	for asked := range slices.Chunk(leaves, wire.MaxAsked) {
		// The log signs the question, so a random hash in it keeps an old answer from being replayed.
		var fresh checkpoint.Hash
		rand.Read(fresh[:])
		question := append(asked, fresh) //nolint:gocritic // a chunk has no spare capacity
		floor := s.seen.newest()
		answer, err := remote.Ask[wire.Lookup](ctx, s.server, remote.Request{Route: "lookup", JSON: wire.LookupRequest{LeafHashes: question}})
		if err != nil {
			return err
		}
		head, err := s.openLookup(ctx, question, answer)
		if err != nil {
			return err
		}
		if err := s.recordCurrent(ctx, head, floor, nil); err != nil {
			return err
		}
		claims := make([]claim, 0, len(question))
		for i, index := range answer.Indexes[:len(asked)] {
			if index != nil {
				claims = append(claims, claim{question[i], *index})
			}
		}
		if err := prove(head, claims); err != nil {
			return err
		}
	}
	return nil
}

// openLookup checks that the key of the answer's head signed this question and this answer.
func (s *session) openLookup(ctx context.Context, question []checkpoint.Hash, answer wire.Lookup) (checkpoint.SignedHead, error) {
	head, err := s.open(ctx, answer.Head)
	if err != nil {
		return head, err
	}
	if s.copy != nil { // only what can be proved is taken from it
		if len(answer.Indexes) != len(question) {
			return head, s.server.BadAnswer("lookup", "it has another number of indexes")
		}
		return head, nil
	}
	_, signer, err := s.latest().identity.Open(head)
	if err != nil {
		return head, err
	}
	payload, _, err := answer.Signature.Open(signer)
	if err != nil {
		return head, trust.Failedf("the log's signature on a lookup: %w", err)
	}
	var signed wire.LookupStatement
	sameIndex := func(a, b *uint64) bool { return a == b || (a != nil && b != nil && *a == *b) }
	switch {
	case answer.Signature.PayloadType != wire.LookupType || json.Unmarshal(payload, &signed) != nil:
		return head, trust.Failedf("what the log signed for a lookup is not a lookup statement")
	case !slices.Equal(signed.LeafHashes, question):
		return head, trust.Failedf("the log signed a lookup of other leaves than were asked for")
	case len(answer.Indexes) != len(question) || !slices.EqualFunc(signed.Indexes, answer.Indexes, sameIndex):
		return head, trust.Failedf("the log's answer to a lookup is not the one that it signed")
	case signed.Log != head.LogID || signed.TreeSize != head.Tree.Size || signed.RootHash != head.Tree.Root:
		return head, trust.Failedf("the log signed a lookup for another log or tree than its head's")
	}
	return head, nil
}
