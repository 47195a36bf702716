package mirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

// All that a monitor keeps of trails is derived from the leaves. What is missing,
// damaged or of another version is derived again, and so never held against the log.

const trailsVersion = 1

// savedTrails is how far every trail of the log has got.
type savedTrails struct {
	Version int    `json:"version"`
	State   []byte `json:"state"`
}

func saveTrails(scanner *trust.TrailScanner) savedTrails {
	return savedTrails{Version: trailsVersion, State: withChecksum(scanner.State())}
}

// scannerAt returns the scanner that was given size leaves, or else a new one.
func (s savedTrails) scannerAt(size uint64) *trust.TrailScanner {
	if state, sound := cutChecksum(s.State); sound && s.Version == trailsVersion {
		if scanner, err := trust.ResumeTrailScanner(state); err == nil && scanner.Size() == size {
			return scanner
		}
	}
	return &trust.TrailScanner{}
}

// Breaks returns where the log has numbered a trail wrongly, in all the leaves that were read.
func (m *Mirror) Breaks() []*trust.TrailBreak { return m.progress.scanner.Breaks() }

// Watch returns a trail to which [Mirror.CatchUp] and [Mirror.Follow] add their entries from now on.
func (m *Mirror) Watch(id checkpoint.Trail) (*Trail, error) {
	if m.watched[id] == nil {
		trail, err := readTrail(m.trailPrefix() + id.String() + trailSuffix)
		if err != nil {
			return nil, err
		}
		m.watched[id] = trail
	}
	return m.watched[id], nil
}

func (m *Mirror) trailPrefix() string { return strings.TrimSuffix(m.progress.path, ".json") + "-" }

// resetTrails watches nothing. Before a first scan it also removes the files of trails, which may be another log's.
func (m *Mirror) resetTrails() error {
	if m.watched = map[checkpoint.Trail]*Trail{}; m.progress.scanner.Size() > 0 {
		return nil
	}
	dir, prefix := filepath.Split(m.trailPrefix())
	files, err := os.ReadDir(filepath.Clean(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if strings.HasPrefix(file.Name(), prefix) && strings.HasSuffix(file.Name(), trailSuffix) {
			err = errors.Join(err, os.Remove(dir+file.Name()))
		}
	}
	return err
}

func (m *Mirror) collect(entry checkpoint.TrailEntry) {
	if trail := m.watched[entry.Trail]; trail != nil && entry.Index > trail.last().Index {
		trail.Entries = append(trail.Entries, entry)
	}
}

// Fetch yields the log's verified leaves from index from on, at least as far as they have been read.
type Fetch func(from uint64) iter.Seq2[[]checkpoint.Hash, error]

// each tells the log's faults, which become a [LogError], from those of visit.
func (fetch Fetch) each(from uint64, visit func([]checkpoint.Hash) error) error {
	for leaves, err := range fetch(from) {
		if err != nil {
			return LogError{err}
		}
		if err := visit(leaves); err != nil {
			return err
		}
	}
	return nil
}

// CatchUp goes over leaves that were read before, if an earlier release read them or a watched trail
// lacks entries among them. A mirror has them, and otherwise they are fetched. An error of fetch is a [LogError].
func (m *Mirror) CatchUp(ctx context.Context, fetch Fetch) error {
	from, unscanned := m.Size(), m.progress.scanner.Size() < m.Size()
	for id, trail := range m.watched {
		if last := trail.last(); last.Index < m.progress.scanner.Last(id) {
			from = min(from, last.Index-min(last.Index, 2)) // no later entry begins before that
		}
	}
	if unscanned {
		from = 0
	}
	if from == m.Size() {
		return nil
	}
	scanner := trust.NewTrailScanner(from - from%tiles.Width)
	scan := func(leaves []checkpoint.Hash) error {
		scanner.Add(leaves[:min(uint64(len(leaves)), m.Size()-scanner.Size())], m.collect)
		return context.Cause(ctx)
	}
	if m.dir == "" {
		if err := fetch.each(scanner.Size(), scan); err != nil {
			return err
		}
	} else if store, err := m.openStore(ctx); err != nil {
		return err
	} else if err := leavesIn(ctx, store).each(ctx, scanner.Size(), m.Size(), scan); err != nil {
		return fmt.Errorf("reading the mirror: %w", err)
	}
	if !unscanned {
		return nil
	}
	m.progress.scanner = scanner
	return m.save(m.progress)
}
