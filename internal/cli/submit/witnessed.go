package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// witnessing is the demand that leaves be witnessed, and how it has fared.
type witnessing struct {
	// policy may be nil. The log then says what a quorum is, and shows
	// cosignatures only when it has one.
	policy *checkpoint.Policy
	quorum *trust.Quorum
	// missed are the leaves that were left without a quorum, and cause says why.
	missed []loggedLeaf
	cause  error
}

// RequireWitnesses makes every later batch wait for a quorum: policy's, or the
// log's own if that is nil. It fails for a log that has no witnesses.
func (s *Submitter) RequireWitnesses(ctx context.Context, policy *checkpoint.Policy) (err error) {
	w := &witnessing{policy: policy}
	if policy != nil {
		if w.quorum, err = trust.NewQuorum(policy, s.excludedKeys(), s.clock.Now); err != nil || !w.quorum.NeedsWitnesses() {
			return err
		}
	}
	listed, err := s.client.WitnessKeys(ctx)
	if err != nil {
		return err
	}
	if len(listed) == 0 {
		return errors.New("the log has no witnesses, so nothing was submitted: start it with --policy or --witness, or leave out --witnessed and --policy")
	}
	if policy == nil {
		w.quorum = trust.AnyOf(listed, s.excludedKeys(), s.clock.Now)
	}
	s.witnesses = w
	return nil
}

func (s *Submitter) excludedKeys() []checkpoint.PublicKey {
	return slices.Concat(s.log.Keys, s.issuers.IssuerKeys)
}

// relistWitnesses is for a submitter with no policy. The log may have learnt its witnesses' keys only now.
func (s *Submitter) relistWitnesses(ctx context.Context) error {
	listed, err := s.client.WitnessKeys(ctx)
	if err == nil {
		s.witnesses.quorum = trust.AnyOf(listed, s.excludedKeys(), s.clock.Now)
	}
	return err
}

// UnwitnessedLeaves counts the leaves that are without their quorum.
func (s *Submitter) UnwitnessedLeaves() int {
	if s.witnesses == nil {
		return 0
	}
	return len(s.witnesses.missed)
}

// Unwitnessed returns an error if any leaf so far was left without its quorum.
func (s *Submitter) Unwitnessed() error {
	if s.UnwitnessedLeaves() == 0 {
		return nil
	}
	return fmt.Errorf("%s %w", printable.Count(len(s.witnesses.missed), "leaf is", "leaves are"), s.witnesses.cause)
}

// RetryWitnesses asks, without waiting, whether the leaves that lacked a quorum
// have one now, and keeps their proofs.
func (s *Submitter) RetryWitnesses(ctx context.Context) error {
	w := s.witnesses
	if s.Unwitnessed() == nil {
		return nil
	}
	if w.policy == nil {
		if err := s.retry(func() error { return s.relistWitnesses(ctx) }); err != nil {
			return err
		}
	}
	for len(w.missed) > 0 {
		all, count := len(w.missed), min(len(w.missed), wire.MaxBatch)
		if err := s.finish(ctx, w.missed[:count]); err != nil || len(w.missed) > all { // they were missed again
			w.missed = w.missed[:all]
			return err
		}
		w.missed = w.missed[count:]
	}
	w.cause = nil
	return nil
}

// awaitWitnesses returns one cosigned head that covers all the leaves. A missing
// quorum is no error here, so that the remaining files are still logged.
func (s *Submitter) awaitWitnesses(ctx context.Context, leaves []loggedLeaf) (head checkpoint.SignedHead, witnessed bool, err error) {
	w := s.witnesses
	if w == nil || len(leaves) == 0 {
		return head, false, nil
	}
	head, err = s.witnessedHead(ctx, slices.MaxFunc(leaves, func(a, b loggedLeaf) int { return cmp.Compare(a.last(), b.last()) }))
	if errors.Is(err, client.ErrNotWitnessed) {
		w.missed, w.cause = append(w.missed, leaves...), err
		return head, false, nil
	}
	return head, err == nil, err
}

// witnessedHead returns a head with a quorum that covers leaf, or [client.ErrNotWitnessed].
func (s *Submitter) witnessedHead(ctx context.Context, leaf loggedLeaf) (checkpoint.SignedHead, error) {
	w := s.witnesses
	proof, err := s.client.Proof(ctx, leaf.hash)
	if errors.Is(err, client.ErrNotLogged) {
		err = fmt.Errorf("%w: it now denies a leaf that it had just proved", client.ErrCheckFailed)
	}
	if err == nil {
		err = s.updateKeys(ctx)
	}
	if err != nil || (proof.Head.Tree.Size > leaf.last() && w.quorum.MetBy(proof.Head.Checkpoint)) {
		return proof.Head, err
	}
	// One wait is enough, until the witnesses are back.
	proof, refusal := client.Proof{}, w.cause
	if refusal == nil {
		refusal = s.withTrails([]*loggedLeaf{&leaf}, func() (err error) {
			proof, err = s.client.AppendWitnessed(ctx, client.Entry{Leaf: leaf.hash, Trail: s.trails.idFor(&leaf)}, nil)
			return err
		})
	}
	if errors.Is(refusal, errTrailClosed) {
		refusal = fmt.Errorf("%w yet, and only a token that may add to its trail can wait for that", client.ErrNotWitnessed)
	}
	if refusal != nil && (w.policy == nil || !errors.Is(refusal, client.ErrNotWitnessed)) {
		return proof.Head, refusal
	}
	if err := s.updateKeys(ctx); err != nil {
		return proof.Head, err
	}
	if w.policy != nil {
		return s.awaitPolicy(ctx, proof.Head, leaf.last(), refusal)
	}
	if err = s.relistWitnesses(ctx); err == nil && !w.quorum.MetBy(proof.Head.Checkpoint) {
		err = fmt.Errorf("%w: the only cosignatures are by the log's or an issuer's key, or from the future", client.ErrNotWitnessed)
	}
	return proof.Head, err
}

// awaitPolicy looks for a better head than best, since the policy may differ from
// the log's own. With a refusal the log has waited already, so it looks only once.
func (s *Submitter) awaitPolicy(ctx context.Context, best checkpoint.SignedHead, index uint64, refusal error) (checkpoint.SignedHead, error) {
	w := s.witnesses
	if err := w.quorum.CheckPossible(); err != nil {
		return best, fmt.Errorf("%w: %w", client.ErrNotWitnessed, err)
	}
	met := func() bool { return w.quorum.MetBy(best.Checkpoint) }
	look := func() error {
		sightings, err := s.client.Cosigned(ctx)
		if err == nil {
			err = s.updateKeys(ctx)
		}
		best = bestCovering(w.quorum, best, sightings, index)
		return err
	}
	var err error
	if !met() {
		err = look()
	}
	if err == nil && refusal == nil {
		err = (&trust.Waiter{Clock: s.clock}).Await(ctx, met, look)
	}
	if err != nil || met() {
		return best, err
	}
	return best, cmp.Or(refusal, fmt.Errorf("%w: the best checkpoint is %s, which does not meet the policy",
		client.ErrNotWitnessed, w.quorum.Describe(w.quorum.On(best.Checkpoint))))
}

// bestCovering returns the head beyond index that has a quorum, or else the most
// cosignatures, once those on the copies of each checkpoint are put together.
func bestCovering(quorum *trust.Quorum, best checkpoint.SignedHead, sightings []client.Sighting, index uint64) checkpoint.SignedHead {
	for _, seen := range sightings {
		if seen.Err != nil || seen.Head.Tree.Size <= index || quorum.MetBy(best.Checkpoint) {
			continue
		}
		head := seen.Head
		for _, other := range sightings {
			if other.Err == nil && other.Head.Tree == head.Tree {
				head.Checkpoint = quorum.Merge(head.Checkpoint, other.Head.Checkpoint)
			}
		}
		if found := quorum.On(head.Checkpoint); quorum.Met(found) || quorum.Count(found) > quorum.Count(quorum.On(best.Checkpoint)) {
			best = head
		}
	}
	return best
}
