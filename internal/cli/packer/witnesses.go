package packer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
)

// witnesses gathers cosigned checkpoints.
type witnesses struct {
	// rule is nil unless a policy requires witnesses, and urls are then theirs.
	rule *quorum.Rule
	urls []string
	// listed are the log's own witnesses, and agreed the sizes for which it has shown their quorum.
	listed []checkpoint.WitnessKey
	agreed []uint64
	heads  []checkpoint.SignedHead
}

func (w *witnesses) follow(policy *checkpoint.Policy, interested []checkpoint.PublicKey) error {
	if policy == nil {
		return nil
	}
	rule, err := quorum.New(policy, interested)
	if err != nil || !rule.NeedsWitnesses() {
		return err
	}
	w.rule = rule
	for _, witness := range policy.Witnesses {
		if witness.URL != "" {
			w.urls = append(w.urls, witness.URL)
		}
	}
	return nil
}

func (w *witnesses) ask(ctx context.Context, log *client.Client) error {
	if w.rule == nil && len(w.listed) == 0 {
		return nil
	}
	sightings, err := log.Cosigned(ctx, w.urls...)
	for i, seen := range sightings {
		if seen.Err != nil {
			continue
		}
		if i == len(w.urls) && w.cosignedByListed(seen.Head) { // the log's own answer, which is its word for a quorum
			w.agreed = append(w.agreed, seen.Head.Tree.Size)
		}
		if !slices.ContainsFunc(w.heads, func(head checkpoint.SignedHead) bool { return head.Checkpoint == seen.Head.Checkpoint }) {
			w.heads = append(w.heads, seen.Head)
		}
	}
	return err
}

func (w *witnesses) cosignedByListed(head checkpoint.SignedHead) bool {
	return slices.ContainsFunc(w.listed, func(key checkpoint.WitnessKey) bool {
		_, cosigned := head.Checkpoint.Cosignature(key)
		return cosigned
	})
}

// suffices reports whether a kept head has the cosignatures that date its leaves.
func (w *witnesses) suffices(head checkpoint.SignedHead) bool {
	if w.rule != nil {
		return w.rule.Met(w.rule.Votes(head.Checkpoint))
	}
	return len(w.listed) == 0 || w.cosignedByListed(head)
}

// cover reports whether a quorum has cosigned trees of least to most leaves.
func (w *witnesses) cover(least, most uint64) bool {
	if w.rule != nil {
		return w.rule.Met(w.votes(least, most))
	}
	return len(w.listed) == 0 || slices.ContainsFunc(w.agreed, func(size uint64) bool { return least <= size && size <= most })
}

func (w *witnesses) votes(least, most uint64) (votes quorum.Votes) {
	for _, head := range w.heads {
		if least <= head.Tree.Size && head.Tree.Size <= most {
			votes = votes.Earliest(w.rule.Votes(head.Checkpoint))
		}
	}
	return votes
}

// await waits briefly for a quorum on both sizes. Under a policy it fails without one on needed.
func (w *witnesses) await(ctx context.Context, log *client.Client, needed, wanted uint64) (err error) {
	deadline := time.Now().Add(quorum.Patience)
	for !w.cover(max(needed, wanted), math.MaxUint64) && time.Now().Before(deadline) {
		select {
		case <-time.After(quorum.Pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		if w.listed, err = log.WitnessKeys(ctx); err != nil { // the log may have learnt them only now
			return err
		}
		if err := w.ask(ctx, log); err != nil {
			return err
		}
	}
	if w.rule != nil && !w.cover(needed, math.MaxUint64) {
		return fmt.Errorf("the log's first %d leaves are %s, which is no quorum. Try again once the witnesses answer",
			needed, w.rule.Describe(w.votes(needed, math.MaxUint64)))
	}
	return nil
}
