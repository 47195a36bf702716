package packer

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// witnesses gathers cosigned checkpoints.
type witnesses struct {
	log     *client.Client
	issuers []checkpoint.PublicKey
	clock   clock.Clock

	// policy is nil unless one requires witnesses, and urls are then theirs.
	policy *trust.Quorum
	urls   []string
	// quorum is the policy's, or else any of the log's own witnesses, or nil if it has none.
	quorum *trust.Quorum

	// heads are all that were shown, and counted those that may make the quorum.
	heads, counted []checkpoint.SignedHead
}

func (j Job) newWitnesses(log *client.Client) (*witnesses, error) {
	w := &witnesses{log: log, issuers: j.Receipts.IssuerKeys, clock: clock.OrSystem(j.Clock)}
	if j.Policy == nil {
		return w, nil
	}
	policy, err := trust.NewQuorum(j.Policy, w.issuers, w.clock.Now)
	if !policy.NeedsWitnesses() {
		return w, err
	}
	w.policy = policy
	for _, witness := range j.Policy.Witnesses {
		if witness.URL != "" {
			w.urls = append(w.urls, witness.URL)
		}
	}
	return w, nil
}

// ask asks the policy's witnesses and the log, which may have learnt of its own only now.
func (w *witnesses) ask(ctx context.Context) error {
	listed, err := w.log.WitnessKeys(ctx)
	if err != nil {
		return err
	}
	if w.quorum = w.policy; w.policy == nil && len(listed) > 0 {
		w.quorum = trust.AnyOf(listed, w.issuers, w.clock.Now)
	}
	if w.quorum == nil {
		return nil
	}
	sightings, err := w.log.Cosigned(ctx, w.urls...)
	if err != nil {
		return err
	}
	for i, seen := range sightings {
		if err := seen.CheckHandover(w.policy.Keys()...); err != nil {
			return err
		}
		if seen.Err != nil {
			continue
		}
		// With no policy, only the log's own answer is its word for a quorum.
		if w.heads = appendNew(w.heads, seen.Head); w.policy != nil || i == len(w.urls) {
			w.counted = appendNew(w.counted, seen.Head)
		}
	}
	_, err = w.excludeLogKeys(ctx)
	return err
}

func appendNew(heads []checkpoint.SignedHead, head checkpoint.SignedHead) []checkpoint.SignedHead {
	if slices.ContainsFunc(heads, func(known checkpoint.SignedHead) bool { return known.Checkpoint == head.Checkpoint }) {
		return heads
	}
	return append(heads, head)
}

// excludeLogKeys returns the log's identity as it is now, none of whose keys then counts as a witness.
func (w *witnesses) excludeLogKeys(ctx context.Context) (client.Identity, error) {
	identity, err := w.log.Identity(ctx)
	if w.quorum = w.quorum.Excluding(identity.Keys...); err == nil && w.policy != nil {
		err = w.quorum.CheckPossible()
	}
	return identity, err
}

// suffices reports whether a kept head has the cosignatures that date its leaves.
func (w *witnesses) suffices(head checkpoint.SignedHead) bool {
	return w.quorum == nil || w.quorum.MetBy(head.Checkpoint)
}

// cover reports whether a quorum has cosigned trees of least to most leaves.
func (w *witnesses) cover(least, most uint64) bool {
	return w.quorum == nil || w.quorum.Met(w.quorum.Covering(w.counted, least, most))
}

// await waits briefly for a quorum on at least size leaves.
func (w *witnesses) await(ctx context.Context, size uint64) error {
	waiter := trust.Waiter{Clock: w.clock}
	return waiter.Await(ctx, func() bool { return w.cover(size, math.MaxUint64) }, func() error { return w.ask(ctx) })
}

// require fails if there is a policy, and its quorum has not cosigned size leaves.
func (w *witnesses) require(size uint64) error {
	if w.policy == nil || w.cover(size, math.MaxUint64) {
		return nil
	}
	return fmt.Errorf("the log's first %d leaves are %s, which is no quorum. Try again once the witnesses answer",
		size, w.quorum.Describe(w.quorum.Covering(w.counted, size, math.MaxUint64)))
}
