// Package mirror holds a monitor's files: how far it has read a log, the entries that
// it has reported and, if it keeps a mirror, the leaves themselves.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

const (
	mirrorFile = "mirror.json"
	lockFile   = "lock"
)

// Mirror is what one monitor has read of one log. It is not safe for concurrent use.
type Mirror struct {
	progress *progress
	watched  map[checkpoint.Trail]*Trail
	// Without tiles, only the progress is kept, and there is no lock.
	tiles tileDir
	lock  *flock.Flock
}

// OpenProgress returns a Mirror that keeps no leaves, only its progress, in the file at path.
func OpenProgress(path string) (*Mirror, error) {
	p, err := readProgress(path)
	if err != nil {
		return nil, err
	}
	m := &Mirror{progress: p}
	return m, m.resetTrails()
}

// Open locks the mirror in dir, which it creates if need be, and checks every leaf in it.
func Open(ctx context.Context, dir string) (*Mirror, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, fmt.Errorf("opening the mirror: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("opening the mirror: %w", err)
	}
	foreign := func(e os.DirEntry) bool {
		return e.Name() != lockFile && e.Name() != "lost+found" && !disk.IsTemp(e.Name())
	}
	if !Exists(dir) && slices.ContainsFunc(entries, foreign) {
		return nil, fmt.Errorf("%s has files but no %s, so it is not a mirror: name an empty directory", dir, mirrorFile)
	}
	m := &Mirror{tiles: tileDir(filepath.Clean(dir)), lock: flock.New(filepath.Join(dir, lockFile))}
	if locked, err := m.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the mirror: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another monitor is using %s: stop it, or name another directory", dir)
	}
	if err := m.resume(ctx); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

func (m *Mirror) resume(ctx context.Context) (err error) {
	if m.progress, err = readProgress(filepath.Join(string(m.tiles), mirrorFile)); err != nil {
		return err
	}
	if err := m.resetTrails(); err != nil {
		return err
	}
	if len(m.Heads()) == 0 {
		return m.progress.save() // marks the directory before any tile is in it
	}
	for _, tree := range slices.Compact([]checkpoint.Tree{m.progress.whole(), m.progress.Read}) {
		if err := m.tiles.check(ctx, tree); err != nil {
			// It is not repaired: it may be the only copy of a history that the log now denies.
			return fmt.Errorf("the mirror in %s is damaged (%w): restore it, or move it aside to start afresh", m.tiles, err)
		}
	}
	return nil
}

// Close releases the directory.
func (m *Mirror) Close() error {
	if m.lock == nil {
		return nil
	}
	return m.lock.Unlock()
}

// Heads returns the heads whose leaves were read, in whole or in part, the older first.
func (m *Mirror) Heads() []checkpoint.SignedHead { return m.progress.heads() }

// Size returns how many leaves have been read.
func (m *Mirror) Size() uint64 { return m.progress.Read.Size }

// Next returns where reading goes on. Only whole tiles are written, so the last one is read again.
func (m *Mirror) Next() uint64 { return m.Size() - m.Size()%tiles.Width }

// Holds reports whether all of tree has been read, and recorded with key as the log's current one.
func (m *Mirror) Holds(tree checkpoint.Tree, key checkpoint.PublicKey) bool {
	p := m.progress
	return p.Read == tree && p.Checkpoint != "" && p.Keys[0] == key
}

// Restart forgets the progress, so that another log can be read. Leaves are never given up.
func (m *Mirror) Restart() error {
	if m.tiles != "" {
		return fmt.Errorf("%s mirrors another log, %q: give this one a directory of its own", m.tiles, m.progress.LogID)
	}
	m.progress = newProgress(m.progress.path)
	return m.resetTrails()
}

// Add durably records leaves of head's tree, which begin at [Mirror.Next] and
// which the caller has verified. It takes no leaves for a new head of the tree that was read.
// [Mirror.CatchUp] must come first.
func (m *Mirror) Add(log trust.Identity, head checkpoint.SignedHead, leaves []checkpoint.Hash) error {
	if m.tiles != "" {
		if err := m.tiles.write(m.Next(), leaves); err != nil {
			return fmt.Errorf("writing the mirror: %w", err)
		}
	}
	leaves = leaves[min(int(m.Size()-m.Next()), len(leaves)):]
	next, err := m.progress.with(leaves)
	if err != nil {
		return err
	}
	next.LogID, next.Keys, next.Handovers = log.LogID, log.Keys, trust.Envelopes(log.Handovers)
	switch {
	case next.Read.Size < head.Tree.Size:
		next.Reading = wire.HeadOf(head)
	case next.Read == head.Tree:
		next.Head, next.Reading = wire.HeadOf(head), wire.Head{}
	default: // the log has proved its tiles and its history, so only this record can be wrong
		return fmt.Errorf("the leaves recorded in %s give %v, not the log's %v: move it aside to start afresh", next.path, next.Read, head.Tree)
	}
	next.scanner.Add(leaves, m.collect)
	// The commit point. Tiles written before it are unused until then, and the
	// partial tile that it outdates is removed only after it.
	if err := next.save(); err != nil {
		return fmt.Errorf("saving its progress: %w", err)
	}
	before := m.progress.whole()
	if m.progress = next; m.tiles != "" && next.whole() != before {
		m.tiles.dropPartial(before.Size)
	}
	return nil
}
