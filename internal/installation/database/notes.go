package database

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	// notesAtOnce is how many tenants' notes are checked at a time.
	notesAtOnce = 4
	// uncheckedPrefix begins a stored stop, so it never changes.
	uncheckedPrefix = "it could not be checked"
)

// IsUnchecked reports whether a log was stopped because a node's note of it was damaged.
// It may lack nothing, but no start lifts that stop.
func IsUnchecked(stop *storage.Stop) bool {
	return stop != nil && strings.HasPrefix(stop.Reason, uncheckedPrefix)
}

// checkNotes stops each log whose store lacks what this node last signed, whether or not the log is open.
func (d *Database) checkNotes(ctx context.Context, log func(name string) storage.Store) error {
	// The default log is first, so that nothing is written to a database that is not ours.
	if err := tlog.CheckLastSigned(ctx, log(DefaultLog), d.LastSignedFile(DefaultLog)); err != nil {
		return fmt.Errorf("check the database against %s: %w", d.LastSignedFile(DefaultLog), err)
	}
	tenants, err := d.localTenants()
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(notesAtOnce)
	for _, name := range tenants {
		group.Go(func() error { return d.checkTenantNote(ctx, name, log(name)) })
	}
	return group.Wait()
}

func (d *Database) checkTenantNote(ctx context.Context, name string, store storage.Store) error {
	file, logger := d.LastSignedFile(name), d.config.Logger.With("tenant", name)
	noted, err := tlog.ReadLastSigned(file)
	// A failure to read may pass, and strike every note at once, so it stops no log.
	if _, unread := errors.AsType[*fs.PathError](err); err != nil && !unread {
		logger.Error("a tenant's note of its last signed head is damaged, so its log is stopped: delete the note, and see logctl resume", "file", file)
		return stopUntilResumed(ctx, store, uncheckedPrefix+" after the database's server changed, because a node's note of its last signed head was damaged")
	}
	if noted == nil {
		return err
	}
	err = tlog.CheckLastSigned(ctx, store, file)
	if errors.Is(err, tlog.ErrNoLog) {
		logger.Error("the database has lost a tenant's whole log, which is now stopped", "error", err)
		return stopUntilResumed(ctx, store, err.Error())
	}
	if err != nil {
		return err
	}
	return recordIfUnchecked(ctx, store, noted.Tree)
}

// stopUntilResumed records a stop that no start lifts. In an empty store it
// stands for a log that is lost whole, so that no node starts that afresh.
func stopUntilResumed(ctx context.Context, store storage.Store, reason string) error {
	return store.Update(ctx, func(_ context.Context, current *storage.State) (*storage.Change, error) {
		var change storage.Change
		if current != nil {
			change.State = *current
		}
		if stop := change.State.Stop; stop != nil && stop.LastSigned == nil {
			return nil, nil
		}
		change.Records = SignedBefore(change.State.Stop)
		change.State.Stop = &storage.Stop{Reason: reason, Time: time.Now().UTC()}
		return &change, nil
	})
}

// recordIfUnchecked keeps a sound note's evidence, which the stop for another node's damaged one would hide.
func recordIfUnchecked(ctx context.Context, store storage.Store, signed checkpoint.Tree) error {
	state, err := store.State(ctx)
	if err != nil || !HasTree(state) || !IsUnchecked(state.Stop) {
		return err
	}
	return store.Update(ctx, func(_ context.Context, current *storage.State) (*storage.Change, error) {
		if current == nil {
			return nil, tlog.ErrNoLog
		}
		return &storage.Change{State: *current, Records: []storage.Record{SignedRecord(signed)}}, nil
	})
}
