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

	// turn guards the rest.
	turn turn
	// tail is the last receipt, as of the last use.
	tail span
	// unended says that its line has no line end.
	unended bool
	// checked says that the log has no receipt beyond the tail, unless it is one of ours.
	checked bool
}

// span is receipts that follow each other in the file.
type span struct {
	links []issue.Link
	// start is the offset of the first.
	start int64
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
func (f *file) use(work func(*lockedfile.File) error) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), f.wait, fmt.Errorf("another process has kept %s locked for %v", f.path, f.wait))
	defer cancel()
	if err := f.turn.take(ctx); err != nil {
		return err
	}
	var locked *lockedfile.File
	opened := make(chan error, 1)
	go func() {
		var err error
		locked, err = lockedfile.OpenFile(f.path, os.O_RDWR|os.O_CREATE, 0o600)
		opened <- err
	}()
	select {
	case err := <-opened:
		defer f.turn.release()
		if err != nil {
			return err
		}
		defer locked.Close()
		if err := f.readTail(locked); err != nil {
			return err
		}
		return work(locked)
	case <-ctx.Done():
		go func() { // the wait for a lock cannot be cancelled
			if <-opened == nil {
				locked.Close()
			}
			f.turn.release()
		}()
		return context.Cause(ctx)
	}
}

// readTail reads the file only if someone else has changed it.
func (f *file) readTail(locked *lockedfile.File) error {
	state, err := locked.Stat()
	switch {
	case err != nil || sameState(state, f.tail.state):
		return err
	case !state.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so it could not keep receipts", f.path)
	}
	lines := backward{file: locked, end: state.Size()}
	line, err := lines.previous()
	if err == nil && isTorn(line) {
		// Nothing is logged before it is synced whole, so no one relies on this.
		f.warn(fmt.Errorf("%s ended in half a receipt, as after a crash, and that half is now removed", f.path))
		if err := locked.Truncate(lines.end); err != nil {
			return err
		}
		return f.readTail(locked)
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
	if err := cmp.Or(locked.Sync(), disk.SyncDir(filepath.Dir(f.path))); err != nil {
		return err
	}
	f.tail, f.unended, f.checked = tail, len(line) > 0 && !bytes.HasSuffix(line, newline), len(tail.links) == 0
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

// readLast returns the last receipt, or none.
func (f *file) readLast() (tail span, err error) {
	err = f.use(func(*lockedfile.File) error {
		tail = f.tail
		return nil
	})
	return tail, err
}

// noteChecked notes whether the log agreed with the file as it was in that state.
func (f *file) noteChecked(ctx context.Context, state fs.FileInfo, agreed bool) {
	if f.turn.take(ctx) == nil {
		defer f.turn.release()
		f.checked = agreed && (f.checked || sameState(state, f.tail.state))
	}
}

var errUnchecked = errors.New("the file has changed since it was compared with the log")

// append signs and syncs receipts. Unless forced, it does not go on from a tail that the log may have passed.
func (f *file) append(drafts []issue.Draft, force bool) (added span, err error) {
	err = f.use(func(locked *lockedfile.File) error {
		if !f.checked && !force {
			return errUnchecked
		}
		var text []byte
		if f.unended {
			text = append(text, newline...)
		}
		size, last := f.tail.state.Size(), f.tail
		added.start = size + int64(len(text))
		for _, draft := range drafts {
			line, link, err := f.issuer.Sign(draft, last.last(), f.clock.Now())
			if err != nil {
				return err
			}
			last = span{links: []issue.Link{link}, start: size + int64(len(text))}
			text, added.links = append(append(text, line...), newline...), append(added.links, link)
		}
		_, err := locked.WriteAt(text, size)
		if err = cmp.Or(err, locked.Sync()); err != nil {
			return errors.Join(err, locked.Truncate(size))
		}
		if last.state, err = locked.Stat(); err == nil {
			f.tail, f.unended, added.state = last, false, last.state
		}
		return err
	})
	return added, err
}

// readBefore returns up to limit receipts before the one at start, newest first, and the start of the oldest.
// It stops at one that is not linked.
func (f *file) readBefore(link issue.Link, start int64, limit int) (links []issue.Link, oldest int64, err error) {
	err = f.use(func(locked *lockedfile.File) error {
		for lines := (backward{file: locked, end: start}); len(links) < limit && link.Sequence > 1; {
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
