package record

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/rogpeppe/go-internal/lockedfile"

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
	// moved is told the last receipt of a file that has been moved away.
	moved func(tail span)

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
	// source is the file, even once it has been moved.
	source io.ReaderAt
}

func (s span) last() issue.Link {
	if len(s.links) == 0 {
		return issue.Link{}
	}
	return s.links[len(s.links)-1]
}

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
		f.checked = agreed && (f.checked || disk.Unchanged(state, f.tail.state))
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
	added.source = f.tail.source
	if added.state, err = f.locked.Stat(); err == nil {
		f.tail = span{links: []issue.Link{added.last()}, start: added.lastStart, state: added.state, source: added.source}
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
