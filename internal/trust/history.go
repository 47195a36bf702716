package trust

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
)

// Fork is two heads that the log signed and cannot reconcile. It matches [ErrCheckFailed].
type Fork struct {
	Log Identity
	// Known was seen first, and Shown contradicts it. Either may be a [HandoverHead].
	Known, Shown checkpoint.SignedHead
	// Shrunk says that Shown is the log's current head, yet smaller than Known.
	Shrunk bool
	// Consistency is the log's proof between heads of different sizes, for [Compare].
	Consistency []checkpoint.Hash
}

func (f *Fork) Error() string {
	if handover, retired := f.Log.RetiredSigner(f.Known); retired && f.Shown.TreeHead.Payload == handover.Envelope.Payload {
		return fmt.Sprintf("key %s was retired at %v, which does not extend a head of %v that was seen from that key before. "+
			"Either the log dropped or replaced leaves, or someone else holds the key", KeyName(handover.From), handover.Tree, f.Known.Tree)
	}
	if f.Shrunk {
		return fmt.Sprintf("the log has shrunk: it signed a head of %v, and now shows %v. It has lost leaves, or hides them",
			f.Known.Tree, f.Shown.Tree)
	}
	return fmt.Sprintf("the log shows two histories: it signed a head of %v and one of %v, and cannot prove that they agree. "+
		"It may have dropped or replaced leaves", f.Known.Tree, f.Shown.Tree)
}

// Unwrap returns [ErrCheckFailed].
func (f *Fork) Unwrap() error { return ErrCheckFailed }

func isFork(err error) bool {
	_, fork := errors.AsType[*Fork](err)
	return fork
}

// History holds the opened heads of one log, and its handovers, to one line of trees.
type History struct {
	Log Identity
	// Prove returns the best proof that can be had between two heads that need one:
	// RFC 9162's if they agree, and otherwise one that [Compare] finds a fork in.
	// Nothing that it returns is taken on trust.
	Prove func(ctx context.Context, smaller, larger checkpoint.SignedHead) ([]checkpoint.Hash, error)
}

// CheckConsistent returns the checked proof that the larger of two heads extends
// the other. If it does not, the error is a [Fork], or [ErrRetiredKey] where
// the head that is out of line is one that only a retired key signed.
func (h History) CheckConsistent(ctx context.Context, known, shown checkpoint.SignedHead) ([]checkpoint.Hash, error) {
	proof, err := h.prove(ctx, known, shown)
	if !isFork(err) {
		return proof, err
	}
	for _, pair := range [][2]checkpoint.SignedHead{{known, shown}, {shown, known}} {
		head, other := pair[0], pair[1]
		handover, retired := h.Log.RetiredSigner(head)
		if !retired {
			continue
		}
		if isFork(h.checkPrefix(ctx, head, HandoverHead(handover))) {
			return nil, retiredError(handover, head.Tree, "is not of that history")
		}
		// The handover has both keys' word for this history, so it is the better evidence.
		if _, alsoRetired := h.Log.RetiredSigner(other); !alsoRetired {
			if _, better := h.prove(ctx, HandoverHead(handover), other); errors.Is(better, ErrCheckFailed) {
				err = better
			}
		}
	}
	return nil, err
}

// CheckHandovers requires the log's current head to extend the tree of every handover.
func (h History) CheckHandovers(ctx context.Context, current checkpoint.SignedHead) error {
	return parallel.Each(ctx, len(h.Log.Handovers), func(ctx context.Context, i int) error {
		return h.checkPrefix(ctx, HandoverHead(h.Log.Handovers[i]), current)
	})
}

// CheckSeenBefore is for a head that the log itself once gave. If its key has since
// retired, the handover must extend it, or the log has used the handover to drop leaves.
func (h History) CheckSeenBefore(ctx context.Context, seen checkpoint.SignedHead) error {
	if handover, retired := h.Log.RetiredSigner(seen); retired {
		return h.checkPrefix(ctx, seen, HandoverHead(handover))
	}
	return nil
}

// Shrunk returns the [Fork] of a log whose current head is smaller than one that it signed.
func (h History) Shrunk(signed, current checkpoint.SignedHead) error {
	return &Fork{Log: h.Log, Known: signed, Shown: current, Shrunk: true}
}

// checkPrefix requires later to begin with earlier.
func (h History) checkPrefix(ctx context.Context, earlier, later checkpoint.SignedHead) error {
	if earlier.Tree.Size > later.Tree.Size {
		return h.Shrunk(earlier, later)
	}
	_, err := h.prove(ctx, earlier, later)
	return err
}

func (h History) prove(ctx context.Context, known, shown checkpoint.SignedHead) (proof []checkpoint.Hash, err error) {
	smaller, larger := known, shown
	if smaller.Tree.Size > larger.Tree.Size {
		smaller, larger = larger, smaller
	}
	if needsProof(smaller.Tree, larger.Tree) {
		if proof, err = h.Prove(ctx, smaller, larger); err != nil {
			return nil, err
		}
	}
	if larger.Tree.VerifyExtends(smaller.Tree, proof) != nil {
		return nil, &Fork{Log: h.Log, Known: known, Shown: shown, Consistency: proof}
	}
	return append([]checkpoint.Hash{}, proof...), nil
}
