package packer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/receipt"
)

// period places a job's times among the log's leaves. An end that is open lies at that end of the log.
type period struct {
	trust.Extent
	// heads show the bounds.
	heads []checkpoint.SignedHead
}

func (j Job) hasPeriod() bool { return !j.Scope.Since.IsZero() || !j.Scope.Until.IsZero() }

func (r *recording) findPeriod(ctx context.Context, since, until time.Time) (err error) {
	var first, last trust.Bound
	if !since.IsZero() {
		first, err = r.bound(ctx, since)
	}
	if err == nil && !until.IsZero() {
		last, err = r.bound(ctx, until)
	}
	r.period.Extent = trust.Extent{SureTo: trust.Unbounded, To: trust.Unbounded}.Within(first, last)
	return err
}

// bound waits for the witnesses if at was only a moment ago. It refuses a margin with no end,
// in which all the receipts would be given away.
func (r *recording) bound(ctx context.Context, at time.Time) (bound trust.Bound, err error) {
	w := r.witnesses
	var heads []checkpoint.SignedHead
	ask := func() error {
		heads, err = r.log.HeadsAround(ctx, at,
			func(head checkpoint.SignedHead) bool { return w.quorum.Precedes(head, at) },
			func(head checkpoint.SignedHead) bool { return w.quorum.Follows(head, at, w.clock.Now()) })
		if err == nil && len(heads) == 0 {
			err = errors.New("this log does not serve the heads that bound a period: its operator must upgrade it")
		}
		bound = trust.BoundOf(at, slices.Concat(heads, w.heads), w.policy, w.clock.Now())
		return err
	}
	settled := func() bool { return w.policy == nil || bound.After != trust.Unbounded || at.After(w.clock.Now()) }
	if err := ask(); err != nil {
		return bound, err
	}
	waiter := trust.Waiter{Clock: w.clock}
	if err := waiter.Await(ctx, settled, func() error { return errors.Join(w.ask(ctx), ask()) }); err != nil {
		return bound, err
	}
	if !settled() {
		return bound, fmt.Errorf("no quorum has cosigned the log since %s, so nothing shows which receipts came after that. "+
			"Try again once the witnesses answer", at.UTC().Format(time.RFC3339))
	}
	r.period.heads = append(r.period.heads, heads...)
	return bound, nil
}

// eachEntry passes each the entries of the issuers' trails that the period may hold.
func (r *recording) eachEntry(ctx context.Context, issuers *receipt.Issuers, each func(checkpoint.TrailEntry)) error {
	size := r.began.Tree.Size
	var ends []trust.TrailAt
	for _, issuer := range issuers.All() {
		for _, key := range issuer.Keys {
			ends = append(ends, trust.TrailAt{Trail: key.Trail(), Size: min(r.period.From, size)},
				trust.TrailAt{Trail: key.Trail(), Size: min(r.period.To, size)})
		}
	}
	trails := trust.TrailLookup{Find: r.find, LeavesAt: r.log.LeavesAt}
	lengths, err := trails.Lengths(ctx, ends...)
	for i := 0; i < len(lengths); i += 2 {
		for entries, err := range trails.Entries(ctx, ends[i].Trail, lengths[i]+1, lengths[i+1]) {
			// The pack shows a break to whoever verifies it.
			if _, broken := errors.AsType[*trust.TrailBreak](err); err != nil && !broken {
				return err
			}
			for _, entry := range entries {
				each(entry)
			}
		}
	}
	return err
}
