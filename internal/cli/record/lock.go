package record

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// turn is a mutex for which one can stop waiting.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) release() { <-t }

// use calls work with the file locked, and with the tail up to date.
func (f *file) use(work func() error) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), f.wait, errLocked)
	defer cancel()
	err := f.turn.take(ctx)
	if err == nil && f.locked == nil {
		err = f.lock(ctx)
	}
	if errors.Is(err, errLocked) {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	defer f.release()
	if err != nil {
		return err
	}
	return work()
}

// release ends a turn. The file stays locked from the reading of its tail to the sync.
func (f *file) release() {
	if f.locked != nil && len(f.unsynced.links) == 0 {
		f.locked.Close()
		f.locked = nil
	}
	f.turn.release()
}

var errLocked = errors.New("another process keeps it locked")

// lock keeps the turn if it gives errLocked, since the wait for a lock cannot be cancelled.
func (f *file) lock(ctx context.Context) error {
	opened := make(chan error, 1)
	var locked *lockedfile.File
	go func() {
		var err error
		locked, err = lockedfile.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
		opened <- err
	}()
	select {
	case err := <-opened:
		if f.locked = locked; err == nil {
			err = f.readTail()
		}
		if !errors.Is(err, errMoved) {
			return err
		}
		locked.Close()
		f.locked = nil
		return f.lock(ctx)
	case <-ctx.Done():
		go func() {
			if <-opened == nil {
				locked.Close()
			}
			f.turn.release()
		}()
		return errLocked
	}
}
