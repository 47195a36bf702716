package database

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// frozenDirectory is a data directory in which nothing is created or repaired.
type frozenDirectory struct{ *Database }

// ReadDirectory opens a data directory to check or copy it. Each log is opened
// when it is borrowed, so one that is damaged keeps no other from being read.
// For a log with no file, the error matches [fs.ErrNotExist].
func ReadDirectory(dir string) *Database {
	d := &Database{config: Config{Dir: dir, Logger: slog.Default()}, loans: map[string]*loan{}}
	d.backend = frozenDirectory{d}
	return d
}

func (d frozenDirectory) open(name string) (storage.Store, func() error, error) {
	return bolt.OpenReadOnly(d.logDir(name))
}

func (d frozenDirectory) logs(context.Context) ([]string, error) { return d.localTenants() }

func (frozenDirectory) close() error { return nil }

// Dir returns the directory of a log's files.
func (d *Database) Dir(name string) string { return d.logDir(name) }

// Read lends use a log's store and its state. It does nothing for a log that has no tree yet.
func (d *Database) Read(ctx context.Context, name string, use func(storage.Store, storage.State) error) error {
	store, release, err := d.Borrow(name)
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
