package installation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

// The names in a data directory. docs/formats.md describes each.
const (
	tenantsDir     = "tenants"
	lastSignedName = "last-signed"
	nodeLockName   = "node.lock"
	keyName        = "log"
	nextKeyName    = "next"
	retiredDir     = "retired"
	planName       = "rotation.json"
)

// MakeDataDir creates a server's data directory, unless it is there.
func MakeDataDir(dir string) error {
	if err := disk.MakeDir(dir); err != nil {
		return fmt.Errorf("cannot create the data directory (%w): name another with --data", err)
	}
	return nil
}

// LogDir returns the directory of a log's files in a data directory.
func LogDir(dir, name string) string {
	if name == tenant.Default {
		return dir
	}
	return filepath.Join(dir, tenantsDir, name)
}

// LastSignedFile returns where a node keeps the last head that it signed for a log, or "" without a dir.
func LastSignedFile(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(LogDir(dir, name), lastSignedName)
}

// KeyPaths returns where a data directory has the key of its logs.
func KeyPaths(dir string) (private, public string) { return disk.KeyPaths(dir, keyName) }

// TenantsIn returns the tenants that have a place in a data directory, by name.
func TenantsIn(dir string) (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(dir, tenantsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		// A link may lead to another disk.
		if name := entry.Name(); !entry.Type().IsRegular() && name != tenant.Default && tenant.CheckName(name) == nil {
			names = append(names, name)
		}
	}
	return names, err
}

// HasStore reports whether a data directory holds the default log's database.
func HasStore(dir string) bool { return disk.Exists(filepath.Join(dir, bolt.FileName)) }

// lockNode keeps two nodes from sharing an id, and from overwriting each other's last-signed files.
func lockNode(ctx context.Context, dir string) (unlock func() error, err error) {
	return disk.LockDir(ctx, dir, flock.New(filepath.Join(dir, nodeLockName)))
}

// InUse reports whether a process is writing to a data directory, with either kind of database. It changes nothing.
func InUse(dir string) bool {
	node := flock.New(filepath.Join(dir, nodeLockName), flock.SetFlag(os.O_RDONLY))
	free, err := node.TryRLock()
	_ = node.Unlock() // nothing was written
	if err == nil && !free {
		return true
	}
	_, closeStore, err := bolt.OpenReadOnly(dir)
	if err == nil {
		_ = closeStore() // as above
	}
	return errors.Is(err, disk.ErrInUse)
}
