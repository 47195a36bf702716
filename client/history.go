package client

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const recentTrees = 4096

// seenHeads is the one line of heads that the log has shown. No lock is held
// across a request, so appends do not queue behind each other's proofs.
type seenHeads struct {
	// tip is replaced only by a head that is proved to extend it, or is the same tree.
	tip atomic.Pointer[checkpoint.SignedHead]
	// prefixes are trees that tip is known to begin with.
	prefixes *lru.Cache[checkpoint.Tree, struct{}]
}

func newSeenHeads(start checkpoint.SignedHead) *seenHeads {
	h := &seenHeads{}
	h.prefixes, _ = lru.New[checkpoint.Tree, struct{}](recentTrees) // fails only for a size below 1
	h.prefixes.Add(start.Tree, struct{}{})
	h.tip.Store(&start)
	return h
}

func (h *seenHeads) newest() checkpoint.SignedHead { return *h.tip.Load() }

func (s *session) askHead(ctx context.Context) (wire.Head, error) {
	return remote.Ask[wire.Head](ctx, s.server, headRequest)
}

// open checks the signatures on the head in an answer, and looks for a handover
// if the key is new to it.
func (s *session) open(ctx context.Context, answer wire.Head) (checkpoint.SignedHead, error) {
	for s = s.latest(); ; {
		head, err := s.openWithKnownKeys(answer)
		if !errors.Is(err, checkpoint.ErrUnknownSigner) {
			return head, err
		}
		next, searchErr := s.rotate(ctx)
		if searchErr != nil || next == s {
			return head, cmp.Or(searchErr, err)
		}
		s = next
	}
}

func (s *session) openWithKnownKeys(answer wire.Head) (checkpoint.SignedHead, error) {
	return s.identity.OpenCurrent(answer.Signed(), !s.minimal)
}

// recordCurrent is record for a head that the log gave as its current one. floor
// was the newest head when the request was sent.
func (s *session) recordCurrent(ctx context.Context, head, floor checkpoint.SignedHead, proved *checkpoint.Inclusion) error {
	identity := s.latest().identity
	byCurrentKey := len(identity.Handovers) == 0 || identity.NamesCurrentKey(head)
	// An answer that was on its way during a handover is by the old key, but then so is its floor.
	if head.Superseded || (!byCurrentKey && identity.NamesCurrentKey(floor)) {
		if err := identity.CheckCurrent(head); err != nil {
			return err
		}
	}
	if head.Tree.Size < floor.Tree.Size {
		return s.shrunk(floor, head)
	}
	if err := s.record(ctx, head, proved); err != nil {
		return err
	}
	// The tree may not have grown since the handover, but the next floor must show the new key.
	if tip := s.seen.tip.Load(); len(identity.Handovers) > 0 && byCurrentKey && tip.Tree == head.Tree && !identity.NamesCurrentKey(*tip) {
		s.seen.tip.CompareAndSwap(tip, &head)
	}
	return nil
}

// record checks that head and the newest head are of one history, and keeps the
// larger. proved, if not nil, is an inclusion proof that was verified against head.
func (s *session) record(ctx context.Context, head checkpoint.SignedHead, proved *checkpoint.Inclusion) error {
	for !s.seen.prefixes.Contains(head.Tree) {
		tip := s.seen.tip.Load()
		if proved == nil || !trust.BeginsWith(*proved, tip.Tree) {
			if _, err := s.checkConsistent(ctx, *tip, head); err != nil {
				return err
			}
		}
		// If another head has become the tip meanwhile, head must agree with that one.
		if head.Tree.Size <= tip.Tree.Size || s.seen.tip.CompareAndSwap(tip, &head) {
			s.seen.prefixes.Add(head.Tree, struct{}{})
			break
		}
	}
	return nil
}

// history applies the rules with all the handovers that are known by now.
// Its errors must go through [session.public].
func (s *session) history() trust.History {
	log := s.identity
	if latest := s.latest().identity; len(latest.Handovers) > len(log.Handovers) {
		log = latest
	}
	return trust.History{Log: log, Prove: s.prove}
}

func (s *session) checkConsistent(ctx context.Context, known, shown checkpoint.SignedHead) ([]checkpoint.Hash, error) {
	proof, err := s.history().CheckConsistent(ctx, known, shown)
	return proof, s.public(err)
}

func (s *session) shrunk(signed, current checkpoint.SignedHead) error {
	if s.isBehind(signed, current) {
		return errBehind("it ends at %d leaves, before a head of %d that the log has signed", current.Tree.Size, signed.Tree.Size)
	}
	return s.public(s.history().Shrunk(signed, current))
}

// prove asks for a consistency proof. If the log refuses the size, it finds out
// whether that is because the log has shrunk below it.
func (s *session) prove(ctx context.Context, smaller, larger checkpoint.SignedHead) ([]checkpoint.Hash, error) {
	proof, refusal := s.prover.Prove(ctx, smaller.Tree, larger.Tree)
	if remote.Status(refusal) != http.StatusBadRequest {
		return proof, refusal
	}
	// This may run within a search for handovers, so it must not start one.
	answer, err := s.askHead(ctx)
	if err != nil {
		return nil, refusal
	}
	if current, err := s.openWithKnownKeys(answer); err == nil && current.Tree.Size < larger.Tree.Size {
		return nil, s.history().Shrunk(larger, current)
	}
	return nil, refusal
}
