package installation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// checksAtOnce is how many tenants' last-signed files are checked at a time.
const checksAtOnce = 4

// checkLastSigned stops each log whose store lacks what this node last signed, whether
// or not the log is open. A node on PostgreSQL runs it whenever the server has changed.
func (d *Database) checkLastSigned(ctx context.Context, log func(name string) storage.Store) error {
	// The default log is first, so that nothing is written to a database that is not ours.
	file := LastSignedFile(d.site.Dir, tenant.Default)
	if err := tlog.CheckLastSigned(ctx, log(tenant.Default), file); err != nil {
		return fmt.Errorf("check the database against %s: %w", file, err)
	}
	tenants, err := TenantsIn(d.site.Dir)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(checksAtOnce)
	for _, name := range tenants {
		group.Go(func() error { return d.checkTenant(ctx, name, log(name)) })
	}
	return group.Wait()
}

// checkTenant stops a tenant that cannot be checked, so that it does not hold up the others.
func (d *Database) checkTenant(ctx context.Context, name string, store storage.Store) error {
	file, logger := LastSignedFile(d.site.Dir, name), d.loggerFor(name)
	_, err := tlog.ReadLastSigned(file)
	// A failure to read may pass, and strike every file at once, so it stops no log.
	if _, unread := errors.AsType[*fs.PathError](err); err != nil && !unread {
		logger.Error("a tenant's last-signed file is damaged, so its log is stopped: delete the file, and see logctl resume", "file", file)
		return tlog.AddStop(ctx, store, &storage.Stop{
			Kind: storage.StopUnchecked, Time: time.Now().UTC(),
			Reason: "it could not be checked after the database's server changed, because a node's last-signed file was damaged",
		})
	}
	if err = tlog.CheckLastSigned(ctx, store, file); errors.Is(err, tlog.ErrNoLog) {
		logger.Error("the database has lost a tenant's whole log, which is now stopped", "error", err)
		return tlog.AddStop(ctx, store, &storage.Stop{Kind: storage.StopContradicted, Reason: err.Error(), Time: time.Now().UTC()})
	}
	return err
}
