package database

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// notesAtOnce is how many tenants' notes are checked at a time.
const notesAtOnce = 4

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
		return tlog.AddStop(ctx, store, &storage.Stop{
			Kind: storage.StopUnchecked, Time: time.Now().UTC(),
			Reason: "it could not be checked after the database's server changed, because a node's note of its last signed head was damaged",
		})
	}
	if noted == nil {
		return err
	}
	err = tlog.CheckLastSigned(ctx, store, file)
	if errors.Is(err, tlog.ErrNoLog) {
		logger.Error("the database has lost a tenant's whole log, which is now stopped", "error", err)
		return tlog.AddStop(ctx, store, &storage.Stop{Kind: storage.StopContradicted, Reason: err.Error(), Time: time.Now().UTC()})
	}
	return err
}
