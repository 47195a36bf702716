package disk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gofrs/flock"
)

// lockWait lets a process that was just killed release the directory.
const lockWait = time.Second

// LockDir takes lock, which stands for dir, or says that dir is in use.
func LockDir(ctx context.Context, dir string, lock *flock.Flock) (unlock func() error, err error) {
	// On a stalled machine the wait may be over before its first try.
	if locked, err := lock.TryLock(); locked || err != nil {
		return lock.Unlock, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	_, err = lock.TryLockContext(ctx, lockWait/20)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, InUse(dir)
	}
	return lock.Unlock, err
}

// ErrInUse reports a file or a directory that another process has locked.
var ErrInUse = errors.New("in use by another process")

// InUse returns the error for a data directory or a file in it that another process has locked.
func InUse(path string) error {
	return fmt.Errorf("%s is %w: stop that logd first, or give this one its own --data directory", path, ErrInUse)
}
