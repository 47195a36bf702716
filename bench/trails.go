package main

import (
	"context"
	"math"

	"github.com/receiptlog/receiptlog/bench/internal/load"
	"github.com/receiptlog/receiptlog/bench/internal/report"
	"github.com/receiptlog/receiptlog/checkpoint"
)

const (
	// trailCount is how many issuers take turns.
	trailCount       = 50
	trailBatch       = 1000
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
	batches, err := h.alternate(ctx,
		contender{"batches without a trail", batchConnections, h.onNewLog(func(l *logd) workload { return l.batches(trailBatch, false) })},
		contender{"batches with a trail", batchConnections, h.onNewLog((*logd).trailBatches)})
	if err != nil {
		return err
	}
	h.section.Note("The appends take turns among %d trails. Batches of %s reach %s of their rate without a trail: "+
		"most of their work is on the tree, and each entry adds a marker to it as well as its leaf.",
		trailCount, report.Count(trailBatch), batches[1].rate.Over(batches[0].rate).Times(100).Text("%"))
	return nil
}

func trailMember(id checkpoint.Hash) string { return `,"trail":"` + id.String() + `"` }

func (l *logd) trailBatches() workload {
	list := newLeaves()
	w := l.batchesOf(list, trailBatch, math.MaxUint64, false)
	w.request = list.batchRequests(trailBatch, math.MaxUint64, "", trailMember(newLeaves().at(0)))
	return w
}

func (l *logd) trailAppends() workload {
	list, ids := newLeaves(), newLeaves()
	requests := make([]load.Request, trailCount)
	for i := range requests {
		requests[i] = list.appendRequests(trailMember(ids.at(uint64(i))))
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
