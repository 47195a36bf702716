package witness

import (
	"errors"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/forkproof"
)

// The reasons for a refusal. statusOf gives each its status.
var (
	errMalformed    = errors.New("bad request")
	errUnknownLog   = errors.New("unknown log")
	errUntrusted    = errors.New("not signed by the log")
	errInconsistent = errors.New("not consistent")
	errHandover     = errors.New("handover refused")
)

// otherSizeError is the size that a request should have started from.
type otherSizeError uint64

func (e otherSizeError) Error() string { return fmt.Sprintf("the witness is at size %d", uint64(e)) }

// cosigned is the last checkpoint that was cosigned. The cosignature is not
// stored, since it is made only after the commit; Ed25519 gives the same again.
type cosigned struct {
	Checkpoint checkpoint.Note `json:"checkpoint"`
	// At is in Unix seconds.
	At int64 `json:"at"`
}

// addCheckpoint is the call of c2sp.org/tlog-witness, with its checks in their order.
func (w *Witness) addCheckpoint(r addRequest) (checkpoint.Cosignature, error) {
	log := w.logs.find(originHash(r.note.origin))
	if log == nil {
		return checkpoint.Cosignature{}, fmt.Errorf("%w: ask the witness's operator to add %.300q", errUnknownLog, r.note.origin)
	}
	s, err := w.update(log, func(s *state) (change, error) {
		shown, err := s.openNote(r.note)
		if err != nil {
			return change{}, err
		}
		if err := s.admits(shown.head, r.oldSize, r.proof); err != nil {
			return change{}, err
		}
		next := s.clone()
		next.advance(shown, w.config.Now())
		if s.Cosigned != nil && *s.Cosigned == *next.Cosigned {
			return change{}, nil // this very cosignature is on disk
		}
		return change{next: next}, nil
	})
	if err != nil {
		return checkpoint.Cosignature{}, w.raiseFor(log, err)
	}
	return w.cosign(s.Cosigned)
}

func (w *Witness) cosign(c *cosigned) (checkpoint.Cosignature, error) {
	return w.config.Key.Cosign(w.identity.Name, c.Checkpoint, time.Unix(c.At, 0))
}

// admits checks that a pushed head extends the tip.
func (s *state) admits(shown head, oldSize uint64, proof []checkpoint.Hash) error {
	var refusal error
	switch {
	case oldSize > shown.Size:
		refusal = fmt.Errorf("%w: the old size %d is above the checkpoint's, %d", errMalformed, oldSize, shown.Size)
	case oldSize != s.Tip.Size:
		refusal = otherSizeError(s.Tip.Size)
	case oldSize == 0 && len(proof) > 0:
		refusal = fmt.Errorf("%w: the proof from size 0 must be empty", errInconsistent)
	default:
		err := shown.VerifyExtends(s.Tip.Tree, proof)
		if err == nil {
			return s.checkHandovers(shown)
		}
		refusal = fmt.Errorf("%w: %w", errInconsistent, err)
	}
	// Anyone can replay a checkpoint with a bad proof. Only what the log alone
	// could have made is a conflict: another root for the tip's size.
	if s.Tip.Size > 0 && shown.Size >= s.Tip.Size {
		if prefix, proved := forkproof.Prefix(s.Tip.Size, shown.Tree, proof); proved && prefix != s.Tip.Tree {
			return forkOf(s.Tip, shown, proof, refusal)
		}
	}
	return refusal
}

// advance makes a head, which extends the tip, the tip.
func (s *state) advance(shown vouched, now time.Time) {
	s.Tip = shown.head
	for _, signer := range shown.signers {
		s.Keys[signer].Last = &shown.head
	}
	if shown.verified == "" {
		return
	}
	next := &cosigned{Checkpoint: shown.verified, At: now.Unix()}
	if s.Cosigned != nil {
		next.At = max(next.At, s.Cosigned.At)
	}
	s.Cosigned = next
}
