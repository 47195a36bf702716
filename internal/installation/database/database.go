// Package database holds all the logs of one installation: the default log and
// its tenants', in a data directory or in PostgreSQL.
package database

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// DefaultLog is the name of the log that is served at the root.
	DefaultLog = "default"

	tenantsDir     = "tenants"
	lastSignedName = "last-signed"
)

// A name is a directory's and a URL's, so it has no dot at either end.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9_-])?$`)

// CheckName returns an error unless a log may have this name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) || !filepath.IsLocal(name) {
		return fmt.Errorf("a tenant's name is 1 to 64 of A-Z, a-z, 0-9, _, - and ., with no dot at either end, not %.80q", name)
	}
	return nil
}

// Config describes a database to [Open].
type Config struct {
	// Dir is the data directory, which must exist. With PostgresURL it holds only
	// what a node keeps for itself, and a tool that is no node may leave it empty.
	Dir         string
	PostgresURL string
	// Node says that the caller serves and signs, rather than checks or copies.
	Node bool
	// MustExist leaves a PostgreSQL database that has never held a log as it is, and fails.
	MustExist bool
	Logger    *slog.Logger
}

// backend is one kind of database.
type backend interface {
	// open is not called again for a name until its store has been closed.
	open(name string) (store storage.Store, closeStore func() error, err error)
	logs(ctx context.Context) ([]string, error)
	close() error
}

// Database is safe for concurrent use.
type Database struct {
	config  Config
	backend backend

	mu    sync.Mutex
	loans map[string]*loan
}

// loan is a store with those who use it.
type loan struct {
	holders int // guarded by Database.mu; those who are opening or closing it count

	mu        sync.Mutex
	borrowers int
	store     storage.Store
	close     func() error
}

// Open fails at once if another process has the data directory.
func Open(ctx context.Context, config Config) (_ *Database, err error) {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &Database{config: config, loans: map[string]*loan{}}
	if config.PostgresURL != "" {
		d.backend, err = openPostgres(ctx, d)
	} else {
		d.backend, err = openDirectory(d)
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

// Close releases the database. Every borrowed store must have been released.
func (d *Database) Close() error { return d.backend.close() }

// Logs returns the names of the logs that have a store, which may still be empty. DefaultLog is first.
func (d *Database) Logs(ctx context.Context) ([]string, error) {
	names, err := d.backend.logs(ctx)
	names = slices.DeleteFunc(names, func(name string) bool { return name == DefaultLog })
	slices.Sort(names)
	return slices.Insert(names, 0, DefaultLog), err
}

// Borrow returns a log's store, which is empty for a new name. All who borrow a
// name share one store, and the last to release it closes it.
func (d *Database) Borrow(name string) (_ storage.Store, release func() error, err error) {
	if err := CheckName(name); err != nil {
		return nil, nil, err
	}
	l := d.hold(name)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.borrowers == 0 {
		if l.store, l.close, err = d.open(name); err != nil {
			d.letGo(name, l)
			return nil, nil, err
		}
	}
	l.borrowers++
	return l.store, sync.OnceValue(func() error {
		defer d.letGo(name, l)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.borrowers--; l.borrowers > 0 {
			return nil
		}
		return l.close()
	}), nil
}

// With lends a log's store to use.
func (d *Database) With(name string, use func(storage.Store) error) error {
	store, release, err := d.Borrow(name)
	if err != nil {
		return err
	}
	return errors.Join(use(store), release())
}

func (d *Database) open(name string) (storage.Store, func() error, error) {
	if d.config.Dir != "" {
		if err := disk.MakeDir(d.logDir(name)); err != nil {
			return nil, nil, err
		}
	}
	return d.backend.open(name)
}

func (d *Database) hold(name string) *loan {
	d.mu.Lock()
	defer d.mu.Unlock()
	l := d.loans[name]
	if l == nil {
		l = new(loan)
		d.loans[name] = l
	}
	l.holders++
	return l
}

func (d *Database) letGo(name string, l *loan) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l.holders--; l.holders == 0 {
		delete(d.loans, name)
	}
}

// LastSignedFile is where this node notes the last head that it signed for a log.
func (d *Database) LastSignedFile(name string) string {
	if d.config.Dir == "" {
		return ""
	}
	return filepath.Join(d.logDir(name), lastSignedName)
}

func (d *Database) logDir(name string) string {
	if name == DefaultLog {
		return d.config.Dir
	}
	return filepath.Join(d.config.Dir, tenantsDir, name)
}
