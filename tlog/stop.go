package tlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const stopRemedy = "Put back a sound copy of the database that holds every leaf the log signed (see logctl resume). " +
	"If there is none, keep this log for reading and start a new one under a new log id"

// stopped returns an error that matches ErrStopped, or nil.
func (l *Log) stopped() error {
	if stop := l.stop.Load(); stop != nil {
		return fmt.Errorf("%w: %s. %s", ErrStopped, stop.Reason, stopRemedy)
	}
	return nil
}

// halt ends all signing at once, and keeps the stricter of this stop and any
// earlier one. A commit under way still finishes; the sequencer then records the stop.
func (l *Log) halt(stop *storage.Stop) {
	for earlier := l.stop.Load(); storage.Stricter(earlier, stop) != earlier; earlier = l.stop.Load() {
		if l.stop.CompareAndSwap(earlier, stop) {
			l.logger.Error(l.stopped().Error())
			l.queue.wake()
		}
	}
}

// haltIfDamaged passes on the error of a read, and stops the log if it shows damage.
func (l *Log) haltIfDamaged(err error) error {
	if errors.Is(err, storage.ErrDamaged) {
		l.halt(damagedStop(err, l.View().Tree, l.now()))
	}
	return err
}

func damagedStop(err error, signed checkpoint.Tree, now time.Time) *storage.Stop {
	return &storage.Stop{Kind: storage.StopDamaged, Reason: err.Error(), Time: now.UTC(), LastSigned: &signed}
}

// contradictedStop has no LastSigned, since the log may have signed still more than the evidence shows.
func (l *Log) contradictedStop(format string, args ...any) *storage.Stop {
	return &storage.Stop{Kind: storage.StopContradicted, Reason: fmt.Sprintf(format, args...) + ", so signing would fork the log", Time: l.now().UTC()}
}

// stopUnlessCovered returns a stop if signing t would contradict a tree that the log has signed.
func stopUnlessCovered(ctx context.Context, t *tree, signed checkpoint.Tree, now time.Time) (*storage.Stop, error) {
	covered, err := t.covers(ctx, signed)
	if covered || err != nil {
		return nil, err
	}
	relation := "differs from"
	if t.Size < signed.Size {
		relation = "is behind"
	}
	return &storage.Stop{
		Kind: storage.StopBehind,
		Reason: fmt.Sprintf("its store (%v) %s the last head it signed (%v), as after restoring an older backup or promoting a lagging replica, so signing would fork the log",
			t.Tree, relation, signed),
		Time:       now.UTC(),
		LastSigned: &signed,
	}, nil
}

// newestStored returns the tree that the store holds now, and the keys that sign it.
func (l *Log) newestStored(ctx context.Context) (*tree, []checkpoint.PublicKey, error) {
	if err := l.Refresh(ctx); err != nil {
		return nil, nil, err
	}
	if view := l.View(); !l.store.Shared() || l.stop.Load() == nil {
		return view.tree, view.keys.signers(), nil
	}
	// A stopped node does not follow its store, where other nodes may have gone on.
	state, err := l.store.State(ctx)
	if err != nil || state == nil {
		return nil, nil, errors.Join(err, l.stopped())
	}
	t, err := loadTree(ctx, l.store, state.Tree)
	return t, []checkpoint.PublicKey{state.Key}, err
}

// CheckSeen stops the log, and says why, if a checkpoint from elsewhere bears
// its signature and is not part of its tree. Any other checkpoint is ignored: only
// a signature can stop a log, and a retired key's may be a thief's.
func (l *Log) CheckSeen(ctx context.Context, seenBy string, note checkpoint.Note) error {
	t, keys, err := l.newestStored(ctx)
	if err != nil {
		return err
	}
	seen, _, unsigned := note.Open(l.id, keys...)
	if unsigned != nil {
		return nil //nolint:nilerr // it shows nothing
	}
	if covered, err := t.covers(ctx, seen); covered || err != nil {
		return l.haltIfDamaged(err)
	}
	l.halt(l.contradictedStop("%s holds a checkpoint that it signed (%v) and that is not in its store (%v), "+
		"as after restoring an older backup or running a second copy", seenBy, seen, t.Tree))
	return l.stopped()
}

// CheckRetired is [Log.CheckSeen] for a handover from elsewhere: one by the key
// that signs now shows that the store is from before a rotation.
func (l *Log) CheckRetired(ctx context.Context, seenBy string, envelope checkpoint.Envelope) error {
	_, keys, err := l.newestStored(ctx)
	if err != nil {
		return err
	}
	handover, unsigned := envelope.OpenHandover()
	if unsigned != nil || handover.LogID != l.id || handover.From != keys[0] {
		return nil //nolint:nilerr // it shows nothing
	}
	l.halt(l.contradictedStop("%s holds a handover by which its key was retired (%v), as after restoring a backup from before a rotation", seenBy, handover.Tree))
	return l.stopped()
}
