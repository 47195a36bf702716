package tlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// retryInterval is how often a log whose store has failed tries it again.
	retryInterval = time.Second
	// probeKind names a record that is written only to see whether there is room.
	probeKind  = "probe"
	probeBytes = 128 << 10
)

// sequence is the only goroutine that writes to the store.
func (l *Log) sequence() {
	defer close(l.drained)
	maintenance := time.NewTimer(0)
	defer maintenance.Stop()
	var requests []*request
	for closed := false; !closed; {
		select {
		case <-l.queue.ready:
		case <-maintenance.C:
		case task := <-l.tasks:
			task()
		}
		if len(requests) > 1 {
			l.queue.gather()
		}
		requests, closed = l.queue.take()
		if len(requests) > 0 {
			began := time.Now()
			l.answer(requests)
			l.queue.committed(requests, time.Since(began))
		}
		if len(requests) == 0 || closed {
			l.maintain(closed)
		}
		if wait, due := l.nextMaintenance(); due {
			maintenance.Reset(wait)
		}
	}
}

// step proposes a commit on the stored log. It reads the store only through ctx.
type step func(ctx context.Context, base *View) (proposal, error)

// perform has the sequencer commit what step proposes.
func (l *Log) perform(ctx context.Context, step step) error {
	done := make(chan error, 1)
	select {
	case l.tasks <- func() { _, err := l.commit(step); done <- err }:
	case <-l.drained:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Log) answer(requests []*request) {
	view, err := l.commit(func(ctx context.Context, base *View) (proposal, error) { return l.grow(ctx, base, requests) })
	for _, r := range requests {
		r.view = view
		if err != nil {
			r.err = err
		}
		close(r.done)
	}
}

// proposal is a commit that is not yet durable.
type proposal struct {
	view   *View
	change *storage.Change // nil if there is nothing to write
	filled map[storage.TileID]*tile
	// refusal is the caller's mistake, which is no fault of the store.
	refusal error
}

// grow places the requests' leaves on base, and signs the result.
func (l *Log) grow(ctx context.Context, base *View, requests []*request) (proposal, error) {
	leaves, err := place(ctx, base.tree, requests, l.allowance(base))
	if err != nil || len(leaves) == 0 {
		return proposal{view: base}, err
	}
	grown, err := base.tree.extend(ctx, leaves)
	if err != nil {
		return proposal{}, err
	}
	signed, err := base.keys.sign(checkpoint.Head{LogID: l.id, Tree: grown.Tree, Time: l.beginCommit(base.Time)})
	if err != nil {
		return proposal{}, err
	}
	view := &View{SignedHead: signed, log: l, tree: grown.tree, keys: base.keys}
	records := l.history.recordsFor(signed, base.Tree.Size, l.now())
	change := &storage.Change{State: view.state(), Leaves: leaves, Tiles: grown.changed, Records: records}
	return proposal{view: view, change: change, filled: grown.filled}, nil
}

// commit applies what step proposes for the stored log, and releases the
// proposal's view once that is durable.
func (l *Log) commit(step step) (*View, error) {
	if stop := l.stopped(); stop != nil {
		return nil, stop
	}
	var next proposal
	err := l.store.Update(l.ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		base, err := l.baseView(ctx, state)
		if err != nil {
			return nil, err
		}
		if next, err = step(ctx, base); err != nil {
			return nil, err
		}
		if next.change == nil && l.fault.Load() != nil {
			// What a failed commit left behind is durable only after a write succeeds.
			next.change = &storage.Change{State: *state}
		}
		return next.change, nil
	})
	// The commit point is behind us. If the process dies here, the leaves are
	// logged but unanswered, and a retry finds them at the same indexes.
	if err != nil {
		err = l.failed(err)
		l.endCommit(nil)
		return nil, err
	}
	// The commit's own proofs are about to need these.
	for id, filled := range next.filled {
		l.cache.add(id, filled)
	}
	l.endCommit(&next)
	if l.fault.Swap(nil) != nil {
		l.logger.Info("the store takes writes again")
	}
	return next.view, next.refusal
}

// baseView returns the view to build on. That is the published one, unless another
// node has committed since, or a failed commit was applied after all.
func (l *Log) baseView(ctx context.Context, state *storage.State) (*View, error) {
	current := l.View()
	stored, err := l.storedView(ctx, state, current)
	if err = cmp.Or(l.stopped(), err); err != nil {
		return nil, err
	}
	if stored == current {
		l.confirmView()
	}
	return stored, nil
}

// failed returns the error that the callers of a failed commit get.
func (l *Log) failed(err error) error {
	if errors.Is(l.haltIfDamaged(err), storage.ErrDamaged) || errors.Is(err, ErrStopped) {
		return l.stopped()
	}
	err = fmt.Errorf("%w: %w", ErrStore, err)
	if l.fault.Swap(&err) == nil {
		l.logger.Error("appends are refused until the store takes writes again; no acknowledged leaf is lost. "+
			"Free space or repair the store, and the log resumes by itself", "error", err)
	}
	return err
}

// maintain does what no append is waiting for. Failures are logged, and tried again.
func (l *Log) maintain(closing bool) {
	switch {
	case l.stop.Load() != nil:
		l.recordStop()
	case l.fault.Load() != nil:
		if !closing && l.writeRecords(storage.Record{Kind: probeKind, Value: make([]byte, probeBytes)}) == nil {
			_ = l.writeRecords(storage.Record{Kind: probeKind})
		}
	default:
		if len(l.history.overdue(l.now(), closing)) > 0 {
			_, _ = l.commit(func(ctx context.Context, base *View) (proposal, error) {
				// Another node may have kept them meanwhile, which leaves the tree as it was.
				if l.store.Shared() {
					if err := l.history.load(ctx, l.store); err != nil {
						return proposal{}, err
					}
				}
				return l.recordsOn(base, l.history.overdue(l.now(), closing)), nil
			})
		}
	}
}

// nextMaintenance returns how long until maintain has something to do, if it will.
func (l *Log) nextMaintenance() (wait time.Duration, due bool) {
	if l.stop.Load() != nil {
		_, due = l.unrecordedStop()
		return retryInterval, due
	}
	if l.fault.Load() != nil {
		return retryInterval, true
	}
	return l.history.nextDue(l.now())
}

func (l *Log) writeRecords(records ...storage.Record) error {
	_, err := l.commit(func(_ context.Context, base *View) (proposal, error) {
		return l.recordsOn(base, records), nil
	})
	return err
}

func (l *Log) recordsOn(base *View, records []storage.Record) proposal {
	if len(records) == 0 {
		return proposal{view: base}
	}
	return proposal{view: base, change: &storage.Change{State: base.state(), Records: records}}
}
