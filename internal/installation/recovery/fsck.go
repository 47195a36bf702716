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

// allNames also has the tenants of which only a node's note is left.
func (s Site) allNames(ctx context.Context, db *installation.Database) ([]string, error) {
	names, err := db.Logs(ctx)
	if err != nil || s.PostgresURL == "" || s.Dir == "" {
		return names, err
	}
	noted, err := installation.TenantsIn(s.Dir)
	tenants := slices.Concat(names[1:], noted)
	slices.Sort(tenants)
	return append(names[:1], slices.Compact(tenants)...), err
}

// checkLog returns nil for a log that was never begun.
func (s Site) checkLog(ctx context.Context, db *installation.Database, name string) (*Result, error) {
	result, found := Result{Name: name}, false
	// The note comes first: on a shared store the log may grow meanwhile.
	noted, noteErr := s.lastSigned(name)
	err := db.Read(ctx, name, func(store storage.Store, state storage.State) (err error) {
		result, found = resultOf(name, state), true
		result.Faults, err = s.checkStore(ctx, store, state, name, noted)
		return err
	})
	if errors.Is(err, storage.ErrDamaged) {
		result.Faults, found, err = append(result.Faults, err.Error()), true, nil
	}
	if noteErr != nil {
		result.Faults = append(result.Faults, noteErr.Error())
	}
	if !found && noted != nil {
		result.Faults = append(result.Faults, fmt.Sprintf("its store is missing or empty, but %s says that log %s was signed (%v)",
			installation.LastSignedFile(s.Dir, name), noted.LogID, noted.Tree))
	}
	if err != nil || (!found && len(result.Faults) == 0) {
		return nil, err
	}
	return &result, nil
}

func (s Site) checkStore(ctx context.Context, store storage.Store, state storage.State, name string, noted *checkpoint.Head) ([]string, error) {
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
	if faults, err = checkIndex(ctx, store, snapshot); err != nil || noted == nil {
		return faults, err
	}
	covered, err := snapshot.Covers(ctx, noted.Tree)
	if err == nil && (!covered || noted.LogID != snapshot.Head.LogID) {
		faults = append(faults, fmt.Sprintf("%s says that log %s was signed at %v, which the store does not hold: it is an older copy, or another log's",
			installation.LastSignedFile(s.Dir, name), noted.LogID, noted.Tree))
	}
	return faults, err
}
