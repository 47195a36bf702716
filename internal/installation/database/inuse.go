package database

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/storage/bolt"
)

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
	return errors.Is(err, boltfile.ErrInUse)
}
