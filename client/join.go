package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/proof"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/forkproof"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// join is prove, but does not blame the log for what only a retired key signed.
func (s *session) join(ctx context.Context, known, shown checkpoint.SignedHead) ([]checkpoint.Hash, error) {
	proof, err := s.prove(ctx, known, shown)
	if _, fork := errors.AsType[*ForkError](err); !fork {
		return proof, err
	}
	identity := s.latest().identity
	for _, pair := range [][2]checkpoint.SignedHead{{known, shown}, {shown, known}} {
		head, other := pair[0], pair[1]
		handover, retired := identity.retiredSigner(head)
		if !retired {
			continue
		}
		_, stray := s.prove(ctx, head, asHead(handover))
		if _, fork := errors.AsType[*ForkError](stray); fork || head.Tree.Size > handover.Tree.Size {
			return nil, retiredError(handover, head.Tree, "is not of that history")
		}
		// The handover has both keys' word for this history, so it is the better evidence.
		if _, alsoRetired := identity.retiredSigner(other); !alsoRetired {
			if _, better := s.prove(ctx, asHead(handover), other); errors.Is(better, ErrCheckFailed) {
				err = better
			}
		}
	}
	return nil, err
}

// prove returns the checked proof that the larger of two heads extends the other.
func (s *session) prove(ctx context.Context, known, shown checkpoint.SignedHead) ([]checkpoint.Hash, error) {
	older, newer := known, shown
	if older.Tree.Size > newer.Tree.Size {
		older, newer = newer, older
	}
	if older.Tree.Size == 0 || older.Tree.Size == newer.Tree.Size {
		if newer.Tree.VerifyExtends(older.Tree, nil) != nil {
			return nil, s.fork(known, shown, nil)
		}
		return []checkpoint.Hash{}, nil
	}
	offered, refusal := s.consistency(ctx, older.Tree.Size, newer.Tree.Size)
	if refusal == nil && newer.Tree.VerifyExtends(older.Tree, offered) == nil {
		return offered, nil
	}
	// A log that has forked has no reason to help, but its tiles hold the proof too.
	prefix, built, err := s.proofFromTiles(ctx, older.Tree.Size, newer.Tree)
	switch {
	case err == nil && prefix != older.Tree:
		return nil, s.fork(known, shown, forkproof.WithOldRoot(prefix, built))
	case refusal == nil:
		return nil, s.fork(known, shown, s.withClaimedRoot(ctx, older.Tree.Size, newer.Tree, offered))
	case err == nil && !errors.Is(refusal, ErrCheckFailed):
		return built, nil
	}
	return nil, s.explainRefusal(ctx, refusal, newer)
}

// proofFromTiles returns the first size leaves of tree, and the proof that it begins with them.
func (s *session) proofFromTiles(ctx context.Context, size uint64, tree checkpoint.Tree) (prefix checkpoint.Tree, hashes []checkpoint.Hash, err error) {
	path, err := proof.Consistency(size, tree.Size)
	if err = errors.Join(err, s.needs("tiles"), context.Cause(ctx)); err != nil {
		return prefix, nil, err
	}
	covering := compact.RangeNodes(0, size, nil)
	nodes, err := s.readNodes(ctx, tree, slices.Concat(covering, path.IDs))
	if err != nil {
		return prefix, nil, err
	}
	hashes, err = siblings(path, nodes)
	return checkpoint.Tree{Size: size, Root: rootOver(covering, nodes)}, hashes, err
}

// withClaimedRoot is forkproof.WithOldRoot for a log without tiles. The root that it
// claims is unsigned, and is used only if the proof ties it to tree.
func (s *session) withClaimedRoot(ctx context.Context, size uint64, tree checkpoint.Tree, proof []checkpoint.Hash) []checkpoint.Hash {
	if !forkproof.OmitsOldRoot(size) {
		return proof
	}
	claimed, err := ask[checkpoint.Tree](ctx, s.server, request{route: fmt.Sprintf("root?size=%d", size)})
	if err != nil || claimed.Size != size || tree.VerifyExtends(claimed, proof) != nil {
		return proof
	}
	return forkproof.WithOldRoot(claimed, proof)
}

// explainRefusal finds out whether the log refused a size because it has shrunk below it.
func (s *session) explainRefusal(ctx context.Context, refusal error, signed checkpoint.SignedHead) error {
	if !hasStatus(refusal, http.StatusBadRequest) {
		return refusal
	}
	// This may run within a search for handovers, so it must not start one.
	answer, err := ask[wire.Head](ctx, s.server, request{route: "head"})
	if err != nil {
		return refusal
	}
	if current, err := s.openAnswer(answer); err == nil && current.Tree.Size < signed.Tree.Size {
		return s.shrunk(signed, current)
	}
	return refusal
}

func (s *session) fork(known, shown checkpoint.SignedHead, consistency []checkpoint.Hash) *ForkError {
	log := s.identity
	if latest := s.latest().identity; len(latest.Handovers) > len(log.Handovers) {
		log = latest
	}
	return &ForkError{URL: s.base.String(), Log: log, Known: known, Shown: shown, Consistency: consistency}
}

func (s *session) shrunk(signed, current checkpoint.SignedHead) error {
	fork := s.fork(signed, current, nil)
	fork.Shrunk = true
	return fork
}

func (s *session) consistency(ctx context.Context, oldSize, newSize uint64) ([]checkpoint.Hash, error) {
	route := fmt.Sprintf("consistency?old=%d&new=%d", oldSize, newSize)
	shared := s.history.proofs.DoChan(route, func() (any, error) {
		// One caller's cancellation must not fail the others. The retry window still ends it.
		answer, err := ask[wire.Consistency](context.WithoutCancel(ctx), s.server, request{route: route})
		if err == nil && (answer.OldSize != oldSize || answer.NewSize != newSize) {
			err = failedf("asked to join sizes %d and %d, the log answered for %d and %d", oldSize, newSize, answer.OldSize, answer.NewSize)
		}
		return answer.Hashes, err
	})
	select {
	case result := <-shared:
		hashes, _ := result.Val.([]checkpoint.Hash)
		return hashes, result.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
