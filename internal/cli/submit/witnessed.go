package submit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// witnessing is the demand that leaves be witnessed, and how it has fared.
type witnessing struct {
	// rule is nil without a policy. The log then says what a quorum is, and
	// shows cosignatures only when it has one.
	rule *quorum.Rule
	// listed are the witnesses that the log names.
	listed []checkpoint.WitnessKey
	// recent spares checking one checkpoint for each of its thousands of proofs.
	recent sync.Map

	// missed are the leaves that were left without a quorum, and cause says why.
	missed []loggedLeaf
	cause  error
}

type loggedLeaf struct {
	hash  checkpoint.Hash
	index uint64
}

func (w *witnessing) miss(leaves []checkpoint.Hash, indexes map[checkpoint.Hash]uint64, cause error) {
	for _, leaf := range leaves {
		w.missed = append(w.missed, loggedLeaf{leaf, indexes[leaf]})
	}
	w.cause = cause
}

// RetryWitnesses asks, without waiting, whether the leaves that lacked a quorum
// have one now, and keeps their proofs.
func (s *Submitter) RetryWitnesses(ctx context.Context) error {
	w := s.witnesses
	if s.Unwitnessed() == nil {
		return nil
	}
	if err := s.persist(func() error { return s.listWitnesses(ctx, w) }); err != nil {
		return err
	}
	for len(w.missed) > 0 {
		all, count := len(w.missed), min(len(w.missed), wire.MaxBatch)
		leaves, indexes := make([]checkpoint.Hash, count), make(map[checkpoint.Hash]uint64, count)
		for i, leaf := range w.missed[:count] {
			leaves[i], indexes[leaf.hash] = leaf.hash, leaf.index
		}
		if err := s.keep(ctx, leaves, indexes); err != nil || len(w.missed) > all { // they were missed again
			w.missed = w.missed[:all]
			return err
		}
		w.missed = w.missed[count:]
	}
	w.cause = nil
	return nil
}

// RequireWitnesses makes every later batch wait for a quorum: policy's, or the
// log's own if that is nil. It fails for a log that has no witnesses.
func (s *Submitter) RequireWitnesses(ctx context.Context, policy *checkpoint.Policy) (err error) {
	w := &witnessing{}
	if policy != nil {
		if w.rule, err = quorum.New(policy, slices.Concat(s.log.Keys, s.issuerKeys())); err != nil || !w.rule.NeedsWitnesses() {
			return err
		}
	}
	if err := s.listWitnesses(ctx, w); err != nil {
		return err
	}
	if len(w.listed) == 0 {
		return errors.New("the log has no witnesses, so nothing was submitted: start it with --policy or --witness, or leave out --witnessed and --policy")
	}
	s.witnesses = w
	return nil
}

func (s *Submitter) listWitnesses(ctx context.Context, w *witnessing) (err error) {
	w.listed, err = s.client.WitnessKeys(ctx)
	for i, key := range w.listed {
		if slices.ContainsFunc(slices.Concat(s.log.Keys, s.issuerKeys()), key.Is) {
			w.listed[i] = checkpoint.WitnessKey{}
		}
	}
	w.recent.Clear()
	return err
}

// Unwitnessed returns an error if any leaf so far was left without its quorum.
func (s *Submitter) Unwitnessed() error {
	if s.witnesses == nil || len(s.witnesses.missed) == 0 {
		return nil
	}
	leaves := fmt.Sprintf("%d leaves are", len(s.witnesses.missed))
	if len(s.witnesses.missed) == 1 {
		leaves = "1 leaf is"
	}
	return fmt.Errorf("%s %w", leaves, s.witnesses.cause)
}

// meets is true of any checkpoint if no witness is required.
func (w *witnessing) meets(note checkpoint.Note) bool {
	if w == nil {
		return true
	}
	if w.rule != nil {
		return w.rule.Met(w.rule.Votes(note))
	}
	if _, known := w.recent.Load(note); known {
		return true
	}
	met := slices.ContainsFunc(w.listed, func(key checkpoint.WitnessKey) bool {
		cosignature, cosigned := note.Cosignature(key)
		return cosigned && quorum.Believable(cosignature.Time)
	})
	if met {
		w.recent.Store(note, nil)
	}
	return met
}

// witnessedHead returns a head with a quorum that covers leaf, or [client.ErrNotWitnessed].
func (s *Submitter) witnessedHead(ctx context.Context, leaf checkpoint.Hash, index uint64) (checkpoint.SignedHead, error) {
	w := s.witnesses
	proof, err := s.client.Proof(ctx, leaf)
	if errors.Is(err, client.ErrNotLogged) {
		err = fmt.Errorf("%w: it now denies a leaf that it had just proved", client.ErrCheckFailed)
	}
	if err != nil || (proof.Head.Tree.Size > index && w.meets(proof.Head.Checkpoint)) {
		return proof.Head, err
	}
	// One wait is enough, until the witnesses are back.
	if w.cause != nil && w.rule != nil {
		return s.awaitPolicy(ctx, checkpoint.SignedHead{}, index, w.cause)
	}
	if w.cause != nil {
		return proof.Head, w.cause
	}
	if proof, err = s.client.AppendWitnessed(ctx, client.Entry{Leaf: leaf}, nil); err != nil && w.rule == nil {
		return proof.Head, err
	}
	if w.rule != nil {
		return s.awaitPolicy(ctx, proof.Head, index, err)
	}
	// The log may have learnt its witnesses' keys only now.
	if err = s.listWitnesses(ctx, w); err == nil && !w.meets(proof.Head.Checkpoint) {
		err = fmt.Errorf("%w: the only cosignatures are by an issuer's key, or from the future", client.ErrNotWitnessed)
	}
	return proof.Head, err
}

// awaitPolicy is for a policy that differs from the log's own. appendErr came with answered.
func (s *Submitter) awaitPolicy(ctx context.Context, answered checkpoint.SignedHead, index uint64, appendErr error) (checkpoint.SignedHead, error) {
	if appendErr != nil && !errors.Is(appendErr, client.ErrNotWitnessed) {
		return answered, appendErr
	}
	rule, best, deadline := s.witnesses.rule, answered, time.Now().Add(quorum.Patience)
	for !s.witnesses.meets(best.Checkpoint) {
		sightings, err := s.client.Cosigned(ctx)
		if err != nil {
			return best, err
		}
		for _, seen := range sightings {
			if seen.Err != nil || seen.Head.Tree.Size <= index || s.witnesses.meets(best.Checkpoint) {
				continue
			}
			head := withCosignatures(seen.Head, sightings, rule.Policy)
			if votes := rule.Votes(head.Checkpoint); rule.Met(votes) || votes.Count() > rule.Votes(best.Checkpoint).Count() {
				best = head
			}
		}
		switch {
		case s.witnesses.meets(best.Checkpoint):
		case appendErr != nil: // the log has waited already
			return best, appendErr
		case time.Now().After(deadline):
			return best, fmt.Errorf("%w: the best checkpoint is %s, which does not meet the policy",
				client.ErrNotWitnessed, rule.Describe(rule.Votes(best.Checkpoint)))
		default:
			time.Sleep(quorum.Pause)
		}
	}
	return best, nil
}

// withCosignatures adds to head's checkpoint the cosignatures that other copies of it have.
func withCosignatures(head checkpoint.SignedHead, others []client.Sighting, policy *checkpoint.Policy) checkpoint.SignedHead {
	for _, other := range others {
		if other.Err != nil || other.Head.Tree != head.Tree {
			continue
		}
		for _, witness := range policy.Witnesses {
			cosignature, has := other.Head.Checkpoint.Cosignature(witness.Key)
			if _, had := head.Checkpoint.Cosignature(witness.Key); has && !had {
				head.Checkpoint += checkpoint.Note(cosignature.Line)
			}
		}
	}
	return head
}
