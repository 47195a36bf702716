// Package installation opens the logs of one installation: the default log and its
// tenants', in a data directory or in PostgreSQL.
//
// A [Database] lends each log's store, and counts who is using it. A [Host] opens
// the logs on those stores for signing, and keeps their keys.
package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/storage/postgres"
)

// Access is what a database is opened for.
type Access int

const (
	// Read is for checking and copying. In a directory nothing is created or repaired,
	// and one damaged log keeps no other from being read.
	Read Access = iota
	// Write changes logs. It fails on a PostgreSQL database that has never held one.
	Write
	// Create is Write for a database that may be new.
	Create
	// Serve is Create for a node, which signs.
	Serve
)

// Site is where an installation keeps its logs.
type Site struct {
	// Dir is the data directory. With PostgresURL it holds only what one node keeps
	// for itself, and a tool may leave it empty.
	Dir         string
	PostgresURL string
}

// Database lends the stores of a site. It is safe for concurrent use.
type Database struct {
	site   Site
	access Access
	logger *slog.Logger

	postgres *postgres.DB // nil for a data directory
	// unlock lets other processes have the site's directory.
	unlock func() error

	mu      sync.Mutex
	handles map[string]*handle
}

// handle is one log while it is in use. Its store is opened for the first who needs
// it, and closed when the last reference is released.
type handle struct {
	name string
	// These three are guarded by Database.mu.
	refs     int
	log      *openLog  // holds one of the references
	lastUsed time.Time // of log

	storeMu    sync.Mutex // taken before Database.mu
	store      storage.Store
	closeStore func() error
}

// ReadDirectory is [Open] for [Read], without keeping other processes out. It needs no Close.
func ReadDirectory(dir string) *Database {
	return &Database{site: Site{Dir: dir}, handles: map[string]*handle{}}
}

// Open fails at once if another process has the data directory. logger may be nil.
func Open(ctx context.Context, site Site, access Access, logger *slog.Logger) (*Database, error) {
	d := &Database{site: site, access: access, logger: cmp.Or(logger, slog.New(slog.DiscardHandler)), handles: map[string]*handle{}}
	if access == Serve {
		if err := disk.MakeDir(site.Dir); err != nil {
			return nil, fmt.Errorf("cannot create the data directory (%w): name another with --data", err)
		}
	}
	if site.PostgresURL != "" {
		if err := d.connect(ctx); err != nil {
			return nil, err
		}
		return d, nil
	}
	// Each log has a bbolt file of its own, so that none waits for another's commits.
	// The default log's stays open, and its lock stands for the whole directory.
	main := d.acquire(tenant.Default)
	d.unlock = func() error { return d.release(main) }
	// A reader meets any other error again, with the log's name at hand.
	if _, err := d.storeOf(main); err != nil && (access != Read || errors.Is(err, boltfile.ErrInUse)) {
		return nil, err
	}
	return d, nil
}

func (d *Database) connect(ctx context.Context) (err error) {
	config := postgres.Config{URL: d.site.PostgresURL, MustExist: d.access < Create, Logger: d.logger}
	d.unlock = func() error { return nil }
	if d.access == Serve {
		if d.unlock, err = lockNode(ctx, d.site.Dir); err != nil {
			return err
		}
		config.Node = &postgres.Node{Dir: d.site.Dir, Check: d.checkLastSigned}
	}
	if d.postgres, err = postgres.Open(ctx, config); err != nil {
		return errors.Join(err, d.unlock())
	}
	return nil
}

// Close releases the site.
func (d *Database) Close() (err error) {
	if d.postgres != nil {
		err = d.postgres.Close()
	}
	return errors.Join(err, d.unlock())
}

// Logs returns the names of the logs that have a store, which may still be empty. The default log is first.
func (d *Database) Logs(ctx context.Context) (names []string, err error) {
	if d.postgres != nil {
		names, err = d.postgres.Logs(ctx)
	} else {
		names, err = TenantsIn(d.site.Dir)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == tenant.Default })
	return slices.Insert(names, 0, tenant.Default), err
}

// Store returns a log's store, which is empty for a new name, until release is called.
// For [Read] in a directory, a missing one is an error that matches [fs.ErrNotExist].
func (d *Database) Store(name string) (_ storage.Store, release func() error, err error) {
	if err := tenant.CheckName(name); err != nil {
		return nil, nil, err
	}
	h := d.acquire(name)
	store, err := d.storeOf(h)
	if err != nil {
		return nil, nil, errors.Join(err, d.release(h))
	}
	return store, sync.OnceValue(func() error { return d.release(h) }), nil
}

// With lends a log's store to use.
func (d *Database) With(name string, use func(storage.Store) error) error {
	store, release, err := d.Store(name)
	if err != nil {
		return err
	}
	return errors.Join(use(store), release())
}

// Read lends use a log's store and its state. It does nothing for a log that has no tree yet.
func (d *Database) Read(ctx context.Context, name string, use func(storage.Store, storage.State) error) error {
	store, release, err := d.Store(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	state, err := store.State(ctx)
	if HasTree(state) && err == nil {
		err = use(store, *state)
	}
	return errors.Join(err, release())
}

// HasTree is false for an empty store, and for the bare stop that stands for a log that was lost whole.
func HasTree(state *storage.State) bool {
	return state != nil && (state.Stop == nil || state.Checkpoint != "" || state.Tree != checkpoint.Tree{})
}

func (d *Database) acquire(name string) *handle {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.acquireLocked(name)
}

func (d *Database) acquireLocked(name string) *handle {
	h := d.handles[name]
	if h == nil {
		h = &handle{name: name}
		d.handles[name] = h
	}
	h.refs++
	return h
}

func (d *Database) release(h *handle) (err error) {
	d.mu.Lock()
	if h.refs > 1 {
		h.refs--
		d.mu.Unlock()
		return nil
	}
	d.mu.Unlock()
	h.storeMu.Lock()
	defer h.storeMu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if h.refs == 1 && h.store != nil {
		// The reference is kept meanwhile, so a newcomer finds this handle and waits on storeMu.
		d.mu.Unlock()
		h.store, err = nil, h.closeStore()
		d.mu.Lock()
	}
	if h.refs--; h.refs == 0 {
		delete(d.handles, h.name)
	}
	return err
}

// storeOf opens the store of a handle that the caller holds, unless it is open.
func (d *Database) storeOf(h *handle) (_ storage.Store, err error) {
	h.storeMu.Lock()
	defer h.storeMu.Unlock()
	if h.store == nil {
		h.store, h.closeStore, err = d.openStore(h.name)
	}
	return h.store, err
}

func (d *Database) openStore(name string) (_ storage.Store, closeStore func() error, err error) {
	dir := LogDir(d.site.Dir, name)
	if d.postgres == nil && d.access == Read {
		return bolt.OpenReadOnly(dir)
	}
	// A node on PostgreSQL keeps the log's last-signed file there.
	if d.postgres == nil || d.access == Serve {
		if err := disk.MakeDir(dir); err != nil {
			return nil, nil, err
		}
	}
	if d.postgres != nil {
		return d.postgres.Log(name), func() error { return nil }, nil
	}
	store, err := bolt.Open(dir, d.loggerFor(name))
	if err != nil {
		return nil, nil, err
	}
	return store, store.Close, nil
}

func (d *Database) loggerFor(name string) *slog.Logger {
	if name == tenant.Default {
		return d.logger
	}
	return d.logger.With("tenant", name)
}
