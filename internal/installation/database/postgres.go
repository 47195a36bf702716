package database

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/postgres"
)

const nodeLockName = "node.lock"

// cluster keeps every log in one PostgreSQL database, which other nodes share.
type cluster struct {
	db     *postgres.DB
	unlock func() error
}

func openPostgres(ctx context.Context, d *Database) (_ backend, err error) {
	c := cluster{unlock: func() error { return nil }}
	config := postgres.Config{URL: d.config.PostgresURL, MustExist: d.config.MustExist, Logger: d.config.Logger}
	if d.config.Node {
		if c.unlock, err = lockNode(ctx, d.config.Dir); err != nil {
			return nil, err
		}
		config.Node = &postgres.Node{Dir: d.config.Dir, Check: d.checkNotes}
	}
	if c.db, err = postgres.Open(ctx, config); err != nil {
		return nil, errors.Join(err, c.unlock())
	}
	return c, nil
}

func (c cluster) open(name string) (storage.Store, func() error, error) {
	return c.db.Log(name), func() error { return nil }, nil
}

func (c cluster) logs(ctx context.Context) ([]string, error) { return c.db.Logs(ctx) }

func (c cluster) close() error { return errors.Join(c.db.Close(), c.unlock()) }

// lockNode keeps two nodes from sharing an id, and from overwriting each other's notes.
func lockNode(ctx context.Context, dir string) (unlock func() error, err error) {
	return disk.LockDir(ctx, dir, flock.New(filepath.Join(dir, nodeLockName)))
}
