package database

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// directory keeps each log in a bbolt file of its own, so that none waits for another's commits.
type directory struct {
	*Database
	// main stays open: its lock stands for the whole directory.
	main *bolt.Store
}

func openDirectory(d *Database) (backend, error) {
	main, err := bolt.Open(d.config.Dir, d.config.Logger)
	return directory{d, main}, err
}

func (d directory) open(name string) (storage.Store, func() error, error) {
	if name == DefaultLog {
		return d.main, func() error { return nil }, nil
	}
	store, err := bolt.Open(d.logDir(name), d.config.Logger.With("tenant", name))
	if err != nil {
		return nil, nil, err
	}
	return store, store.Close, nil
}

func (d directory) logs(context.Context) ([]string, error) { return d.localTenants() }

func (d directory) close() error { return d.main.Close() }

// localTenants returns the tenants that have a place in the data directory.
func (d *Database) localTenants() (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(d.config.Dir, tenantsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		// A link may lead to another disk.
		if !entry.Type().IsRegular() && CheckName(entry.Name()) == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
