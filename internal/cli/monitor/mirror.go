package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
	"golang.org/x/mod/sumdb/tlog"
	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	tileWidth     = 1 << wire.TileHeight
	parallelTiles = 8

	mirrorFile = "mirror.json"
	lockFile   = "lock"
)

// mirror is a directory of leaf tiles, laid out as in c2sp.org/tlog-tiles.
type mirror struct {
	dir  string
	lock *flock.Flock
}

// openMirror also checks every leaf against the progress that it returns.
func openMirror(ctx context.Context, dir string) (*mirror, *progress, error) {
	m := &mirror{dir: filepath.Clean(dir), lock: flock.New(filepath.Join(dir, lockFile))}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, nil, fmt.Errorf("--mirror: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, fmt.Errorf("--mirror: %w", err)
	}
	begun := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == mirrorFile })
	foreign := func(e os.DirEntry) bool {
		return e.Name() != lockFile && e.Name() != "lost+found" && !disk.IsTemp(e.Name())
	}
	if !begun && slices.ContainsFunc(entries, foreign) {
		return nil, nil, fmt.Errorf("%s has files but no %s, so it is not a mirror: name an empty directory", dir, mirrorFile)
	}
	if locked, err := m.lock.TryLock(); err != nil {
		return nil, nil, fmt.Errorf("locking the mirror: %w", err)
	} else if !locked {
		return nil, nil, fmt.Errorf("another monitor is using %s: stop it, or name another directory", dir)
	}
	p, err := m.resume(ctx)
	if err != nil {
		return nil, nil, errors.Join(err, m.lock.Unlock())
	}
	return m, p, nil
}

func (m *mirror) resume(ctx context.Context) (*progress, error) {
	p, err := readProgress(filepath.Join(m.dir, mirrorFile))
	if err != nil {
		return nil, err
	}
	if len(p.heads()) == 0 {
		return p, p.save(client.Identity{}) // marks the directory before any tile is in it
	}
	for _, tree := range slices.Compact([]checkpoint.Tree{p.whole(), p.Read}) {
		if err := m.check(ctx, tree); err != nil {
			// It is not mended: it may be the only copy of a history that the log now denies.
			return nil, fmt.Errorf("the mirror in %s is damaged (%w): restore it, or move it aside to start afresh", m.dir, err)
		}
	}
	return p, nil
}

func (m *mirror) check(ctx context.Context, tree checkpoint.Tree) error {
	p := newProgress("")
	for p.Read.Size < tree.Size && ctx.Err() == nil {
		leaves, err := m.readTile(p.Read.Size, min(tree.Size-p.Read.Size, tileWidth))
		if err == nil {
			p, err = p.with(leaves)
		}
		if err != nil {
			return err
		}
	}
	if ctx.Err() == nil && p.Read != tree {
		return fmt.Errorf("its tiles give %v, where %v is recorded", p.Read, tree)
	}
	return context.Cause(ctx)
}

// tilePath is that of the width leaves from index first on.
func (m *mirror) tilePath(first, width uint64) string {
	return filepath.Join(m.dir, filepath.FromSlash(wire.TilePath(tlog.Tile{H: wire.TileHeight, N: int64(first / tileWidth), W: int(width)})))
}

func (m *mirror) readTile(first, width uint64) ([]checkpoint.Hash, error) {
	path := m.tilePath(first, width)
	if info, err := os.Stat(path); err == nil && uint64(info.Size()) != width*tlog.HashSize {
		return nil, fmt.Errorf("%s has %d bytes, not %d hashes", path, info.Size(), width)
	}
	data, err := os.ReadFile(path)
	leaves := make([]checkpoint.Hash, len(data)/tlog.HashSize)
	for i := range leaves {
		leaves[i] = checkpoint.Hash(data[i*tlog.HashSize:])
	}
	return leaves, err
}

// write makes leaves durable. first is where a tile begins.
func (m *mirror) write(first uint64, leaves []checkpoint.Hash) error {
	var writing errgroup.Group
	writing.SetLimit(parallelTiles)
	parents := map[string]bool{}
	for tile := range slices.Chunk(leaves, tileWidth) {
		path := m.tilePath(first, uint64(len(tile)))
		first += tileWidth
		for dir := filepath.Dir(path); dir != m.dir; {
			dir = filepath.Dir(dir)
			parents[dir] = true
		}
		writing.Go(func() error { return writeTile(path, tile) })
	}
	err := writing.Wait()
	for dir := range parents { // each may have gained a directory
		if err == nil {
			err = disk.SyncDir(dir)
		}
	}
	return err
}

func writeTile(path string, leaves []checkpoint.Hash) error {
	data := make([]byte, 0, len(leaves)*tlog.HashSize)
	for i := range leaves {
		data = append(data, leaves[i][:]...)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return disk.WriteFile(path, data, 0o644)
}

// dropPartial removes the last tile of an earlier size. One that stays does no harm.
func (m *mirror) dropPartial(size uint64) {
	if width := size % tileWidth; width != 0 {
		path := m.tilePath(size-width, width)
		_ = os.Remove(path)
		_ = os.Remove(filepath.Dir(path)) // only if empty
	}
}
