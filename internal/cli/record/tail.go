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

func sameState(a, b fs.FileInfo) bool {
	return a != nil && b != nil && os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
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
