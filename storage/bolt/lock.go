package bolt

import (
	"context"
	"os"
	"runtime"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// lockDir keeps a second process out even when log.db, which bbolt locks, has been replaced.
func lockDir(dir string) (unlock func() error, err error) {
	if runtime.GOOS == "windows" {
		return func() error { return nil }, nil // an open file cannot be replaced there
	}
	return disk.LockDir(context.Background(), dir, flock.New(dir, flock.SetFlag(os.O_RDONLY)))
}
