package main

import (
	"context"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
)

const (
	// trailCount is how many issuers take turns.
	trailCount       = 50
	goalShareInTrail = 85
)

// trails sets appends that name a trail beside those that name none.
func (h *harness) trails(ctx context.Context) error {
	var all []outcome
	for _, n := range []int{1, max(h.busy, 2)} {
		outcomes, err := h.alternate(ctx,
			contender{"without a trail", n, h.onNewLog((*logd).appends)},
			contender{"with a trail", n, h.onNewLog((*logd).trailAppends)})
		if err != nil {
			return err
		}
		all = append(all, outcomes...)
		h.target(report.Target{
			Measure:  "Append rate with a trail, share of that without, at " + connectionsText(n),
			Measured: outcomes[1].rate.Over(outcomes[0].rate).Times(100), Unit: "%", Goal: goalShareInTrail,
		})
	}
	h.outcomeTable("Appends", all)
	h.section.Note("The appends take turns among %d trails, and each adds a marker and its leaf to the tree.", trailCount)
	return nil
}

func (l *logd) trailAppends() workload {
	list, ids := newLeaves(), newLeaves()
	requests := make([]load.Request, trailCount)
	for i := range requests {
		requests[i] = list.appendRequests(`,"trail":"` + ids.at(uint64(i)).String() + `"`)
	}
	return workload{
		servers: []server{l.server},
		request: func(dst []byte, n uint64) []byte { return requests[n%trailCount](dst, n) },
		check: func(ctx context.Context, answer load.Answer) error {
			proof, err := l.checkProof(answer.Body, list.at(answer.N))
			if err != nil {
				return err
			}
			tree, err := l.open(proof.Head)
			if err != nil {
				return err
			}
			marker := checkpoint.Marker{Trail: checkpoint.TrailOf(ids.at(answer.N % trailCount)), Position: proof.Position}
			return l.checkIndex(ctx, tree, marker.Hash(), proof.Inclusion.LeafIndex-1)
		},
	}
}
