package recovery

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// Fsck checks every log of a site, and changes nothing. An error means that it
// could not finish; what it found is in the results' Faults.
func Fsck(ctx context.Context, site Site, each func(Result)) error {
	const whenInUse = "stop its logd first, or check a copy: `logctl backup --log-url URL --out DIR` reads every tile, and checks what it gets"
	return site.read(ctx, whenInUse, func(db *installation.Database) error {
		names, err := site.allNames(ctx, db)
		if err != nil {
			return err
		}
		var seen []Result
		for _, name := range names {
			result, err := site.checkLog(ctx, db, name)
			if err != nil {
				return fmt.Errorf("log %s: %w", name, err)
			}
			if result != nil {
				seen = append(seen, *result)
				each(*result)
			}
		}
		if len(seen) == 0 {
			return errors.Join(errors.New("there is no log to check"), site.requireLog())
		}
		return checkRegister(ctx, db, seen, each)
	})
}

// allNames also has the tenants of which only a node's last-signed file is left.
func (s Site) allNames(ctx context.Context, db *installation.Database) ([]string, error) {
	names, err := db.Logs(ctx)
	if err != nil || s.PostgresURL == "" || s.Dir == "" {
		return names, err
	}
	local, err := installation.TenantsIn(s.Dir)
	tenants := slices.Concat(names[1:], local)
	slices.Sort(tenants)
	return append(names[:1], slices.Compact(tenants)...), err
}

// checkLog returns nil for a log that was never begun.
func (s Site) checkLog(ctx context.Context, db *installation.Database, name string) (*Result, error) {
	result, found := Result{Name: name}, false
	// The last-signed file comes first: on a shared store the log may grow meanwhile.
	last, lastErr := s.lastSigned(name)
	err := db.Read(ctx, name, func(store storage.Store, state storage.State) (err error) {
		result, found = resultOf(name, state), true
		result.Faults, err = s.checkStore(ctx, store, state, name, last)
		return err
	})
	if errors.Is(err, storage.ErrDamaged) {
		result.Faults, found, err = append(result.Faults, err.Error()), true, nil
	}
	if lastErr != nil {
		result.Faults = append(result.Faults, lastErr.Error())
	}
	if !found && last != nil {
		result.Faults = append(result.Faults, fmt.Sprintf("its store is missing or empty, but %s says that log %s was signed (%v)",
			installation.LastSignedFile(s.Dir, name), last.LogID, last.Tree))
	}
	if err != nil || (!found && len(result.Faults) == 0) {
		return nil, err
	}
	return &result, nil
}

func (s Site) checkStore(ctx context.Context, store storage.Store, state storage.State, name string, last *checkpoint.Head) ([]string, error) {
	if isUnfinished(&state) {
		return []string{state.Stop.Reason + ": run it again"}, nil
	}
	faults, err := tlog.Check(ctx, store, state)
	if s.PostgresURL == "" {
		for i := range faults {
			faults[i] = filepath.Join(installation.LogDir(s.Dir, name), bolt.FileName) + ", " + faults[i]
		}
	}
	if err != nil || len(faults) > 0 {
		return faults, err // the rest would be judged by leaves that are wrong
	}
	snapshot, err := tlog.ReadSnapshot(ctx, store, state)
	if err != nil {
		return nil, err
	}
	if faults, err = checkIndex(ctx, store, snapshot); err != nil || last == nil {
		return faults, err
	}
	covered, err := snapshot.Covers(ctx, last.Tree)
	if err == nil && (!covered || last.LogID != snapshot.Head.LogID) {
		faults = append(faults, fmt.Sprintf("%s says that log %s was signed at %v, which the store does not hold: it is an older copy, or another log's",
			installation.LastSignedFile(s.Dir, name), last.LogID, last.Tree))
	}
	return faults, err
}

const (
	lookupsAtOnce  = 16 * storage.TileWidth
	maxIndexFaults = 20
)

var errEnoughFaults = errors.New("the check of the index ends here: there may be more")

// indexChecker is a store whose index lies in files of its own.
type indexChecker interface {
	CheckIndex(context.Context) (faults []string, err error)
}

// lookups asks a store for each of its leaves.
type lookups struct {
	store   storage.Store
	next    uint64
	pending []checkpoint.Hash
	faults  []string
}

// checkIndex requires that each leaf is found at its first index.
func checkIndex(ctx context.Context, store storage.Store, snapshot *tlog.Snapshot) ([]string, error) {
	if files, ok := store.(indexChecker); ok {
		return files.CheckIndex(ctx)
	}
	l := &lookups{store: store}
	err := snapshot.Leaves(ctx, 0, func(leaves []checkpoint.Hash) error {
		if l.pending = append(l.pending, leaves...); len(l.pending) < lookupsAtOnce && l.next+uint64(len(l.pending)) < snapshot.Head.Tree.Size {
			return nil
		}
		return l.ask(ctx)
	})
	if errors.Is(err, errEnoughFaults) {
		return append(l.faults, err.Error()), nil
	}
	return l.faults, err
}

// ask allows an earlier index for a repeated leaf. If that is not the first, the first fails.
func (l *lookups) ask(ctx context.Context) error {
	found, err := l.store.Find(ctx, l.pending)
	if err != nil {
		return fmt.Errorf("the index, for leaves %d to %d: %w", l.next, l.next+uint64(len(l.pending))-1, err)
	}
	for i, at := range found {
		index := l.next + uint64(i)
		right := at == index
		if at < index {
			tile, err := l.store.ReadTile(ctx, storage.TileID{Index: at / storage.TileWidth})
			if err != nil {
				return err
			}
			right = tile[at%storage.TileWidth] == l.pending[i]
		}
		switch {
		case right:
		case len(l.faults) == maxIndexFaults:
			return errEnoughFaults
		case at == storage.Absent:
			l.faults = append(l.faults, fmt.Sprintf("the index lacks leaf %d (%s)", index, l.pending[i]))
		default:
			l.faults = append(l.faults, fmt.Sprintf("the index puts leaf %d (%s) at %d", index, l.pending[i], at))
		}
	}
	l.next, l.pending = l.next+uint64(len(l.pending)), l.pending[:0]
	return nil
}
