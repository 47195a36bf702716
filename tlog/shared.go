package tlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/storage"
)

// Refresh takes in what other nodes had committed when it was called. Without it,
// this node would sign an old tree as the newest, and call their leaves absent.
// It costs nothing unless the store is shared, and callers at one time share a query.
func (l *Log) Refresh(ctx context.Context) error {
	if !l.store.Shared() || l.stop.Load() != nil {
		return nil
	}
	return l.refreshes.Do(ctx, l.refresh)
}

func (l *Log) refresh() error {
	// The view is taken first, so the state read after it cannot rightly be behind.
	current := l.View()
	state, err := l.store.State(l.ctx)
	var stored *View
	if err == nil {
		stored, err = l.storedView(l.ctx, state, current)
	}
	if errors.Is(l.haltIfDamaged(err), storage.ErrDamaged) {
		return nil // a stopped log serves what it can
	}
	wasFailing := l.unreadable
	if l.unreadable = err != nil; err != nil {
		if !wasFailing && l.ctx.Err() == nil {
			l.logger.Error("reads are refused until this node can follow its store again", "error", err)
		}
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	}
	if stored != current {
		l.signMu.Lock()
		defer l.signMu.Unlock()
		// An overlap of keys may have begun or ended meanwhile.
		if published := l.View(); stored.keys.Current == published.keys.Current {
			stored.keys = published.keys
		}
		l.advance(stored)
		l.queue.wake() // the node that committed may end before it has kept this head
	}
	return nil
}

// storedView returns the view of a stored state, which is current itself if nothing
// has changed. If the state has a stop, or does not extend current, the log halts.
func (l *Log) storedView(ctx context.Context, state *storage.State, current *View) (*View, error) {
	if state == nil {
		return nil, storage.ErrNoHead
	}
	stop := state.Stop
	defer func() { l.halt(stop) }()
	if state.Tree == current.Tree && state.Key == current.keys.Current {
		if !l.Shared() || stop != nil || state.TreeHead.Payload == current.TreeHead.Payload {
			return current, nil
		}
		head, err := openStoredHead(*state)
		if err != nil || !head.Time.After(current.Time) {
			return current, err
		}
		return current.signedAt(head.Time), nil
	}
	if _, retired := trust.Retirement(current.keys.Handovers, state.Key); retired {
		stop = storage.Stricter(stop, l.contradictedStop("its store is from before a rotation of its key"))
		return current, nil
	}
	stored, err := l.openState(ctx, state, current.keys)
	if err != nil {
		return nil, err
	}
	behind, err := stopUnlessCovered(ctx, stored.tree, current.Tree, l.now())
	if err != nil || behind != nil {
		stop = storage.Stricter(stop, behind)
		return current, err
	}
	stored.tree.cache = l.cache
	return stored, l.history.catchUp(ctx, l.store, stored.Time)
}

// On a shared store, only a commit gives a head a new time. A node that dated its
// tree by itself could do so while another commits a larger one with an earlier
// time, and those two heads would prove to anyone that the log had lost leaves.
const (
	// redateAfter is the age at which a head that is asked for is committed again.
	redateAfter = time.Second
	// redateWait is how long a reader waits for that, before it takes the older head.
	redateWait = 2 * time.Second
)

// Shared reports whether other nodes may serve this log too.
func (l *Log) Shared() bool { return l.store.Shared() }

func (l *Log) isStale(view *View) bool { return l.now().Sub(view.Time) >= redateAfter }

// redate commits the newest tree with the present time, if that is due. An older head is true too.
func (l *Log) redate() {
	due := func() bool { return l.isStale(l.View()) && l.Ready() == nil }
	if !due() {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, redateWait)
	defer cancel()
	_ = l.redates.Do(ctx, func() error {
		if !due() {
			return nil
		}
		return l.perform(l.ctx, func(_ context.Context, base *View) (proposal, error) {
			if !l.isStale(base) {
				return proposal{view: base}, nil
			}
			return l.signAgain(base, base.keys, l.beginCommit(base.Time))
		})
	})
}
