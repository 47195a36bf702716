package recovery

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

// The files that agent-custody's log-export writes.
const (
	exportLeaves      = "log.jsonl"
	exportHead        = "head.json"
	exportKeys        = "keys.json"
	exportCheckpoints = "checkpoints.json"

	maxDocumentBytes = 1 << 20
	// maxCheckpointsBytes is some ten years of one every five minutes.
	maxCheckpointsBytes = 1 << 30
)

// agentCustodyLog is agent-custody's log, with all that it signed held to its leaves.
type agentCustodyLog struct {
	path   string
	leaves *fileLeaves
	// rest is the text after the last line end.
	rest []byte
	// head and keys are set for an export.
	head *checkpoint.Head
	keys []checkpoint.PublicKey
	// checkpoints may be larger than head, if the log grew during the export.
	checkpoints []checkpoint.SignedHead
}

type exportedHead struct {
	TreeHead checkpoint.Envelope `json:"treeHead"`
}

func (l *agentCustodyLog) lines(each func(leaf checkpoint.Hash, line []byte) error) error {
	file, err := os.Open(l.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s must be a regular file, since it is read twice", l.path)
	}
	var stopped error
	l.rest, err = logfile.Scan(file, func(leaf checkpoint.Hash, line []byte) error {
		stopped = each(leaf, line)
		return stopped
	})
	if err != nil && stopped == nil {
		return fmt.Errorf("%s: %w", l.path, err)
	}
	return err
}

func (l *agentCustodyLog) scanLeaves(ctx context.Context) (err error) {
	var sizes []uint64
	for _, head := range l.checkpoints {
		sizes = append(sizes, head.Tree.Size)
	}
	l.leaves, err = scanLeaves(ctx, func(each func([]checkpoint.Hash) error) error {
		return l.lines(func(leaf checkpoint.Hash, _ []byte) error { return each([]checkpoint.Hash{leaf}) })
	}, sizes...)
	return err
}

// issuedWith reports whether a leaf that the file holds whole was signed with key.
func (l *agentCustodyLog) issuedWith(key checkpoint.PublicKey) (found bool, err error) {
	id := []byte(key.ID())
	err = l.lines(func(_ checkpoint.Hash, line []byte) error {
		found = found || bytes.Contains(line, id)
		return nil
	})
	return found, err
}

func readLogFile(ctx context.Context, path string) (*agentCustodyLog, error) {
	l := &agentCustodyLog{path: path}
	if err := l.scanLeaves(ctx); err != nil {
		return nil, err
	}
	// A crash hardly ever takes just the line end, an editor often does, and an index cannot be given back.
	if _, err := logfile.Scan(bytes.NewReader(append(l.rest, '\n')), func(checkpoint.Hash, []byte) error { return nil }); err == nil && len(l.rest) > 0 {
		return nil, fmt.Errorf("the last line of %s is a whole entry with no line end: end it with a newline to keep it as leaf %d, or delete it", path, l.leaves.tree.Size)
	}
	if l.leaves.tree.Size == 0 {
		return nil, fmt.Errorf("%s has no whole line, so there is nothing to import", path)
	}
	return l, nil
}

func readJSON[Value any](dir, name string, limit int64) (value Value, err error) {
	path := filepath.Join(dir, name)
	text, err := disk.ReadText(path, limit)
	if err != nil {
		return value, fmt.Errorf("%w: run log-export again", err)
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return value, fmt.Errorf("%s is not as log-export writes it: %w", path, err)
	}
	return value, nil
}

// readExport takes the head on the word of trusted or, if there are none, of the export's own keys.
func readExport(ctx context.Context, dir string, trusted []checkpoint.PublicKey) (*agentCustodyLog, error) {
	l := &agentCustodyLog{path: filepath.Join(dir, exportLeaves)}
	if err := l.readHeads(dir, trusted); err != nil {
		return nil, err
	}
	if err := l.scanLeaves(ctx); err != nil {
		return nil, err
	}
	if l.leaves.tree != l.head.Tree {
		hint := ""
		if len(l.rest) > 0 {
			hint = ". Its last line has no line end, so it counts as cut short"
		}
		return nil, fmt.Errorf("%w: %s gives %v, but %s has %v%s", ErrMismatch, l.path, l.leaves.tree, exportHead, l.head.Tree, hint)
	}
	for _, head := range l.checkpoints {
		if covered, err := l.leaves.Covers(ctx, head.Tree); err != nil {
			return nil, err
		} else if !covered && head.Tree.Size <= l.head.Tree.Size {
			return nil, fmt.Errorf("%w: the leaves do not give the checkpoint of %v, so the log signed two histories", ErrMismatch, head.Tree)
		}
	}
	return l, nil
}

func (l *agentCustodyLog) readHeads(dir string, trusted []checkpoint.PublicKey) error {
	document, err := readJSON[wire.KeyDocument](dir, exportKeys, maxDocumentBytes)
	if err != nil {
		return err
	}
	for _, listed := range document.Keys {
		if listed.PublicKey.ID() != listed.KeyID {
			return fmt.Errorf("%w: %s lists key %s under another key id", ErrMismatch, exportKeys, listed.PublicKey.ID())
		}
		l.keys = append(l.keys, listed.PublicKey)
	}
	if len(trusted) == 0 {
		trusted = l.keys
	}
	stated, err := readJSON[exportedHead](dir, exportHead, maxDocumentBytes)
	if err != nil {
		return err
	}
	head, signer, err := stated.TreeHead.OpenHead(trusted...)
	if err != nil {
		return fmt.Errorf("%w: the tree head in %s: %w", ErrMismatch, exportHead, err)
	}
	l.head, l.keys = &head, append([]checkpoint.PublicKey{signer}, l.keys...)
	listed, err := readJSON[[]exportedHead](dir, exportCheckpoints, maxCheckpointsBytes)
	for i, stated := range listed {
		head, _, err := stated.TreeHead.OpenHead(l.keys...)
		if err != nil {
			return fmt.Errorf("%w: entry %d of %s: %w", ErrMismatch, i+1, exportCheckpoints, err)
		}
		l.checkpoints = append(l.checkpoints, checkpoint.SignedHead{Head: head, TreeHead: stated.TreeHead})
	}
	return err
}
