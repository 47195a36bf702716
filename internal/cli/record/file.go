package record

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/issue"
)

// file is a chain of receipts as JSON Lines, to which other processes may add too.
// It is opened anew for each use, so it may be moved away at any time.
type file struct {
	path   string
	issuer *issue.Issuer
	clock  clock.Clock
	// wait bounds the wait for the lock.
	wait time.Duration
	warn func(error)
	// overdue is called when receipts have waited for their sync for long enough.
	overdue func()

	// turn guards the rest.
	turn turn
	// tail is the last receipt that is synced, as of the last use.
	tail span
	// size is the file's, and unended says that its last line has no line end.
	size    int64
	unended bool
	// locked is the open file. It stays so between uses only while some receipts are unsynced, for which timer runs.
	locked   *lockedfile.File
	unsynced span
	timer    *time.Timer
	// checked says that the log has no receipt beyond the tail, unless it is one of ours.
	checked bool
}

// span is receipts that follow each other in the file.
type span struct {
	links []issue.Link
	// start is the offset of the first, and lastStart that of the last.
	start, lastStart int64
	// state is the file's when they were its last.
	state fs.FileInfo
}

func (s span) last() issue.Link {
	if len(s.links) == 0 {
		return issue.Link{}
	}
	return s.links[len(s.links)-1]
}

func sameState(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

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
		if f.locked = locked; err != nil {
			return err
		}
		return f.readTail()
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

// readTail reads the file only if someone else has changed it.
func (f *file) readTail() error {
	state, err := f.locked.Stat()
	switch {
	case err != nil || sameState(state, f.tail.state):
		return err
	case !state.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so it could not keep receipts", f.path)
	}
	lines := backward{file: f.locked, end: state.Size()}
	line, err := lines.previous()
	if err == nil && isTorn(line) {
		// Nothing is logged before it is synced whole, so no one relies on this.
		f.warn(fmt.Errorf("%s ended in half a receipt, as after a crash, and that half is now removed", f.path))
		if err := f.locked.Truncate(lines.end); err != nil {
			return err
		}
		return f.readTail()
	}
	tail := span{start: lines.end, state: state}
	if err == nil {
		tail.links = make([]issue.Link, 1)
		tail.links[0], err = f.issuer.Read(withoutBOM(line), checkpoint.Hash{})
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("the last line of %s: %w. Give each key a file of its own", f.path, err)
	}
	if had, has := f.tail.last(), tail.last(); has.Chain == had.Chain && has.Sequence <= had.Sequence && has != had {
		return f.diverged(fmt.Sprintf("had sequence %d, and no longer has it", had.Sequence))
	}
	// The last writer may have died before its sync.
	if err := cmp.Or(f.locked.Sync(), disk.SyncDir(filepath.Dir(f.path))); err != nil {
		return err
	}
	f.tail, f.checked = tail, len(tail.links) == 0
	f.size, f.unended = state.Size(), len(line) > 0 && !bytes.HasSuffix(line, newline)
	return nil
}

// isTorn reports the start of a receipt, where a power cut may have left zeros.
func isTorn(line []byte) bool {
	text := bytes.TrimRight(line, "\x00")
	known := min(len(text), len(issue.Start))
	return !bytes.HasSuffix(line, newline) && string(text[:known]) == issue.Start[:known] && !json.Valid(line)
}

// errDiverged matches the fault of a file whose chain cannot go on without a sequence being signed twice.
var errDiverged = errors.New("it was cut, edited or replaced by an old copy, or is in use on two machines. Restore it, or move it away to start a new chain")

func (f *file) diverged(how string) error { return fmt.Errorf("%s %s: %w", f.path, how, errDiverged) }

// readLast returns the last receipt that is synced, or none, and the last that is written.
func (f *file) readLast() (tail span, written issue.Link, err error) {
	err = f.use(func() error {
		tail, written = f.tail, cmp.Or(f.unsynced.last(), f.tail.last())
		return nil
	})
	return tail, written, err
}

// noteChecked notes whether the log agreed with the file as it was in that state.
func (f *file) noteChecked(ctx context.Context, state fs.FileInfo, agreed bool) {
	if f.turn.take(ctx) == nil {
		defer f.turn.release()
		f.checked = agreed && (f.checked || sameState(state, f.tail.state))
	}
}

var errUnchecked = errors.New("the file has changed since it was compared with the log")

// append signs and syncs receipts, and returns them after those that [file.appendSoon] has left.
// Unless forced, it does not go on from a tail that the log may have passed.
func (f *file) append(drafts []issue.Draft, force bool) (added span, err error) {
	err = f.use(func() error {
		if !f.checked && !force {
			return errUnchecked
		}
		if err := f.write(drafts); err != nil {
			return err
		}
		added, err = f.sync()
		return err
	})
	return added, err
}

// flush syncs and returns what [file.appendSoon] has left, if anything.
func (f *file) flush(ctx context.Context) (span, error) {
	if f.turn.take(ctx) != nil {
		return span{}, nil // whoever waits for the lock does not hold it, so nothing is unsynced
	}
	defer f.release()
	return f.sync()
}

func (f *file) sync() (added span, err error) {
	if added = f.unsynced; len(added.links) == 0 {
		return added, nil
	}
	if f.unsynced = (span{}); f.timer != nil {
		f.timer.Stop()
		f.timer = nil
	}
	if err := f.locked.Sync(); err != nil {
		f.tail.state = nil // so that it is read again
		return span{}, errors.Join(err, f.locked.Truncate(added.start))
	}
	if added.state, err = f.locked.Stat(); err == nil {
		f.tail = span{links: []issue.Link{added.last()}, start: added.lastStart, state: added.state}
	}
	return added, err
}

// linger is how long receipts wait for a next call, to share its sync and its append.
const linger = 2 * time.Millisecond

// appendSoon writes receipts, so that they outlive the process, but does not wait for the disk.
func (f *file) appendSoon(drafts []issue.Draft) error {
	return f.use(func() error {
		if !f.checked {
			return errUnchecked
		}
		err := f.write(drafts)
		if err == nil && f.timer == nil {
			f.timer = time.AfterFunc(linger, f.overdue)
		}
		return err
	})
}

// write adds to the unsynced receipts.
func (f *file) write(drafts []issue.Draft) (err error) {
	var text, line []byte
	if f.unended {
		text = append(text, newline...)
	}
	added, link := f.unsynced, cmp.Or(f.unsynced.last(), f.tail.last())
	for _, draft := range drafts {
		if line, link, err = f.issuer.Sign(draft, link, f.clock.Now()); err != nil {
			return err
		}
		if added.lastStart = f.size + int64(len(text)); len(added.links) == 0 {
			added.start = added.lastStart
		}
		text, added.links = append(append(text, line...), newline...), append(added.links, link)
	}
	if _, err := f.locked.WriteAt(text, f.size); err != nil {
		return errors.Join(err, f.locked.Truncate(f.size))
	}
	f.unsynced, f.size, f.unended = added, f.size+int64(len(text)), false
	return nil
}

// readBefore returns up to limit receipts before the one at start, newest first, and the start of the oldest.
// It stops at one that is not linked.
func (f *file) readBefore(link issue.Link, start int64, limit int) (links []issue.Link, oldest int64, err error) {
	err = f.use(func() error {
		for lines := (backward{file: f.locked, end: start}); len(links) < limit && link.Sequence > 1; {
			line, err := lines.previous()
			before, notOurs := f.issuer.Read(withoutBOM(line), link.Previous)
			if notOurs != nil || before.Hash != link.Previous {
				return unlessEOF(err)
			}
			link, links, oldest = before, append(links, before), lines.end
		}
		return nil
	})
	return links, oldest, err
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
