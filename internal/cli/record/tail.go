package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/issue"
)

// readTail reads the file only if someone else has changed it.
func (f *file) readTail() error {
	state, err := f.locked.Stat()
	switch {
	case err != nil || disk.Unchanged(state, f.tail.state):
		return err
	case !state.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file, so it could not keep receipts", f.path)
	}
	lines := backward{file: f.locked, end: state.Size()}
	line, err := lines.previous()
	whole, torn := lines.end, err == nil && isTorn(line)
	if torn {
		line, err = lines.previous()
	}
	tail := span{start: lines.end, state: state, source: f.tail.source}
	if err == nil {
		tail.links = make([]issue.Link, 1)
		tail.links[0], err = f.issuer.Read(withoutBOM(line), checkpoint.Hash{})
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("the last line of %s: %w. Give each key a file of its own", f.path, err)
	}
	if torn {
		// Nothing is logged before it is synced whole, so no one relies on this.
		f.warn(fmt.Errorf("%s ended in half a receipt, as after a crash, and that half is now removed", f.path))
		if err := f.locked.Truncate(whole); err != nil {
			return err
		}
		return f.readTail()
	}
	if had, has := f.tail.last(), tail.last(); has.Chain == had.Chain && has.Sequence <= had.Sequence && has != had {
		return f.diverged(fmt.Sprintf("had sequence %d, and no longer has it", had.Sequence))
	}
	// The last writer may have died before its sync.
	if err := cmp.Or(f.locked.Sync(), disk.SyncDir(filepath.Dir(f.path))); err != nil {
		return err
	}
	if !os.SameFile(state, f.tail.state) {
		if tail.source, err = reopen(f.path, state); err != nil {
			return err
		}
	}
	f.checked = len(tail.links) == 0
	if had := f.tail.last(); had.Sequence > 0 && had.Chain != tail.last().Chain {
		f.checked = false // its backlog comes first
		f.moved(f.tail)
	}
	f.tail = tail
	f.size, f.unended = state.Size(), len(line) > 0 && !bytes.HasSuffix(line, newline)
	return nil
}

var errMoved = errors.New("the file was moved while it was being opened")

// reopen returns the locked file with no lock on it. It is closed when nothing refers to it.
func reopen(path string, locked fs.FileInfo) (*os.File, error) {
	source, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMoved
	} else if err != nil {
		return nil, err
	}
	if state, err := source.Stat(); err != nil || !os.SameFile(state, locked) {
		return nil, cmp.Or(err, source.Close(), errMoved)
	}
	return source, nil
}

// isTorn reports the start of one receipt and no more, but for the zeros that a power cut may leave.
func isTorn(line []byte) bool {
	text := bytes.TrimRight(line, "\x00")
	known := min(len(text), len(issue.Start))
	if bytes.HasSuffix(line, newline) || string(text[:known]) != issue.Start[:known] {
		return false
	}
	return len(text) == 0 || errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// errDiverged matches the fault of a file whose chain cannot go on without a sequence being signed twice.
var errDiverged = errors.New("it was cut, edited or replaced by an old copy, or is in use on two machines. Restore it, or move it away to start a new chain")

func (f *file) diverged(how string) error { return fmt.Errorf("%s %s: %w", f.path, how, errDiverged) }

// readBefore returns up to limit receipts before the one at start, newest first, and the start of the oldest.
// It stops at one that is not linked. It needs no lock, since what is synced stays as it is.
func (f *file) readBefore(source io.ReaderAt, link issue.Link, start int64, limit int) (links []issue.Link, oldest int64, err error) {
	for lines := (backward{file: source, end: start}); len(links) < limit && link.Sequence > 1; {
		line, err := lines.previous()
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, 0, err
		}
		before, _ := f.issuer.Read(withoutBOM(line), link.Previous) // what is not ours has no sequence
		if before.Sequence == 0 || before.Hash != link.Previous {
			break
		}
		link, links, oldest = before, append(links, before), lines.end
	}
	return links, oldest, nil
}
