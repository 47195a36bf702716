package tlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// checkedAtOpen is the largest tree whose every tile is read before the log
// opens. A larger one is read in the background.
const checkedAtOpen = 1 << 20

// load brings up the stored log, or creates it, and sets the first view.
func (l *Log) load(ctx context.Context, config Config) error {
	last, err := ReadLastSigned(config.LastSignedFile)
	if err != nil {
		return err
	}
	var view *View
	var refusal error
	err = l.store.Update(ctx, func(ctx context.Context, state *storage.State) (change *storage.Change, err error) {
		if state == nil {
			view, change, err = l.create(config, last)
			return change, err
		}
		if view, err = l.openState(ctx, state, newKeyring(config.Key, state.KeySince, nil)); err != nil {
			return nil, err
		}
		stop, err := l.stopAtOpen(ctx, view, state.Stop, last)
		if err != nil {
			return nil, err
		}
		l.stop.Store(stop)
		if stop == state.Stop {
			return nil, nil
		}
		if stop == nil {
			return &storage.Change{State: view.state()}, nil
		}
		if state.Stop == nil {
			refusal = fmt.Errorf("%w. The stop is now recorded: started again, this copy only serves reads", l.stopped())
		}
		return withStop(ctx, l.store, *state, stop), nil
	})
	if err := errors.Join(refusal, err); err != nil {
		return err
	}
	// Full tiles never change, so other nodes need not wait for this.
	if view.Tree.Size <= checkedAtOpen && l.stopped() == nil {
		if err := view.tree.check(ctx); err != nil {
			return err
		}
	}
	if err := l.history.load(ctx, l.store); err != nil {
		return err
	}
	view.tree.cache = l.cache
	l.view.Store(view)
	l.history.grewTo(view.SignedHead)
	l.signedAt = view.Time
	if last != nil && last.Time.After(view.Time) {
		l.signedAt = last.Time
	}
	if stop := l.stopped(); stop != nil {
		l.logger.Error(stop.Error())
		return nil
	}
	// If the first commit fails, this head is served until the next: it must be as new as the last one out.
	if last != nil && last.Tree == view.Tree && !l.Shared() {
		l.view.Store(view.signedAt(l.signedAt))
	}
	l.lastSigned, err = openLastSigned(config.LastSignedFile, checkpoint.Head{LogID: l.id, Tree: view.Tree, Time: l.signedAt}, l.logger)
	return err
}

// DefaultLogID returns the id of a new log that is given none.
func DefaultLogID(key checkpoint.PublicKey) string { return "receiptlog-" + key.ID()[:20] }

func (l *Log) create(config Config, last *checkpoint.Head) (*View, *storage.Change, error) {
	if last != nil {
		return nil, nil, fmt.Errorf("the store is empty, but %s says that log %s was signed here (%v), and a second tree would fork it: "+
			"put the log's database back, or start a new log in a new directory under a new log id", config.LastSignedFile, last.LogID, last.Tree)
	}
	if !config.Create || config.Key == nil {
		return nil, nil, ErrNoLog
	}
	if l.id == "" {
		l.id = DefaultLogID(config.Key.Public())
	}
	signed, err := config.Key.Sign(checkpoint.Head{LogID: l.id, Tree: checkpoint.EmptyTree(), Time: l.now()})
	if err != nil {
		return nil, nil, err
	}
	view := &View{SignedHead: signed, log: l, tree: &tree{Tree: signed.Tree, store: l.store}, keys: newKeyring(config.Key, signed.Time, nil)}
	return view, &storage.Change{State: view.state()}, nil
}

// state has no stop: a commit is made only on a state that has none.
func (v *View) state() storage.State {
	return storage.State{Key: v.keys.Current, KeySince: v.keys.Since, Tree: v.Tree, TreeHead: v.TreeHead, Checkpoint: v.Checkpoint}
}

// openState checks that a stored head is this log's, bears its signatures, and
// follows from the stored tiles. The view's tree has no cache.
func (l *Log) openState(ctx context.Context, state *storage.State, have *keyring) (*View, error) {
	if state.Stop != nil && state.TreeHead.Payload == "" {
		return nil, fmt.Errorf("the log has no signed head: %s", state.Stop.Reason)
	}
	keys, err := l.storedKeyring(ctx, state, have)
	if err != nil {
		return nil, err
	}
	head, err := openStoredHead(*state)
	if err != nil {
		return nil, err
	}
	if l.id == "" {
		l.id = head.LogID
	}
	if l.id != head.LogID {
		return nil, fmt.Errorf("this log's id is %q and can never change to %q: leave the id out, or start a new log in a new directory", head.LogID, l.id)
	}
	known := &tree{store: l.store}
	if current := l.View(); current != nil && l.Shared() {
		known = current.tree
	}
	t, err := known.reload(ctx, state.Tree)
	if err != nil {
		return nil, err
	}
	signed := checkpoint.SignedHead{Head: head, TreeHead: state.TreeHead, Checkpoint: state.Checkpoint}
	return &View{SignedHead: signed, log: l, tree: t, keys: keys}, nil
}

// stopAtOpen returns the stop that holds for a stored tree: the recorded one, a
// new one, or nil.
func (l *Log) stopAtOpen(ctx context.Context, view *View, recorded *storage.Stop, last *checkpoint.Head) (*storage.Stop, error) {
	if last != nil && last.LogID != l.id {
		return nil, anotherLog(l.id, last.LogID)
	}
	var found *storage.Stop
	if last != nil {
		var err error
		if found, err = stopUnlessCovered(ctx, view.tree, last.Tree, l.now()); err != nil && recorded == nil {
			return nil, err
		} else if err != nil {
			return recorded, nil //nolint:nilerr // a stopped log serves what it can
		}
	}
	if found != nil || (recorded != nil && (view.keys.current == nil || !mayLift(ctx, view.tree, recorded))) {
		return storage.Stricter(recorded, found), nil
	}
	if recorded != nil {
		l.logger.Info("signing resumes: the tree is sound and covers the last head that the log signed")
		return nil, nil
	}
	return nil, nil
}

func anotherLog(stored, last string) error {
	return fmt.Errorf("the store holds log %s, but log %s was last signed here: put that log's database back, or give each log its own directory", stored, last)
}

func (l *Log) checkLargeTree() {
	t := l.View().tree
	if t.Size <= checkedAtOpen || l.stopped() != nil {
		return
	}
	l.background.Go(func() {
		if err := l.haltIfDamaged(t.check(l.ctx)); err != nil && l.ctx.Err() == nil {
			l.logger.Error("the check of the stored tiles failed", "error", err)
		}
	})
}
