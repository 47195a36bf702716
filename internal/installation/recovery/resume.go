package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// Resume lets stopped logs sign again at their next start, if they hold the last
// head that they signed. Only the operator can know which that is.
type Resume struct {
	Site Site
	// Tenant names the one log. If it is empty, LastHead is the default log's, and LastSignedDirs are for all.
	Tenant string
	// LastSignedDirs are the data directories of all the nodes that signed, as they were left.
	LastSignedDirs []string
	// LastHead is the operator's statement, in place of LastSignedDirs.
	LastHead *checkpoint.Tree
}

// notProven is why a log must stay stopped.
type notProven string

func (e notProven) Error() string { return string(e) }

func notProvenf(format string, args ...any) error { return notProven(fmt.Sprintf(format, args...)) }

// Run gives each log that stays stopped a fault.
func (r Resume) Run(ctx context.Context, each func(Result)) error {
	if err := r.Site.requireLog(); err != nil {
		return err
	}
	if err := r.requireEndedNodes(); err != nil {
		return err
	}
	return r.Site.write(ctx, installation.Write, func(db *installation.Database) error {
		main, err := defaultSnapshot(ctx, db)
		if err != nil {
			return err
		}
		if err := r.requireSameInstallation(main.Head.LogID); err != nil {
			return err
		}
		names, err := r.names(ctx, db)
		for i := 0; err == nil && i < len(names); i++ {
			err = db.Read(ctx, names[i], func(store storage.Store, state storage.State) error {
				result, err := r.resume(ctx, db, names[i], store, state)
				if why, ok := errors.AsType[notProven](err); ok {
					result.Faults, err = []string{string(why)}, nil
				}
				if err == nil {
					each(result)
				}
				return err
			})
		}
		return err
	})
}

func (r Resume) names(ctx context.Context, db *installation.Database) ([]string, error) {
	switch {
	case r.Tenant != "":
		state, err := stateIfListed(ctx, db, r.Tenant)
		if err == nil && state == nil {
			err = fmt.Errorf("there is no log %s here: import it from a backup or a mirror first", r.Tenant)
		}
		return []string{r.Tenant}, err
	case r.LastHead != nil:
		return []string{tenant.Default}, nil
	}
	return db.Logs(ctx)
}

func (r Resume) resume(ctx context.Context, db *installation.Database, name string, store storage.Store, state storage.State) (result Result, err error) {
	result = resultOf(name, state)
	c := &resumeCheck{Resume: r, name: name, store: store, state: state}
	err = c.prove(ctx)
	if errors.Is(err, storage.ErrDamaged) {
		return result, notProven(err.Error())
	}
	if _, refused := errors.AsType[notProven](err); refused {
		// The refusal must outlast this run, whatever an earlier one or a later one is told.
		if stopErr := replaceStop(ctx, store, state, stopForCopy(state.Stop), append(signedBefore(state.Stop), c.lacked...)); stopErr != nil {
			return result, stopErr
		}
	}
	if err != nil {
		return result, err
	}
	if name == tenant.Default && (state.Stop != nil || r.LastHead == nil) {
		if result.Remarks, err = r.reserveLostTenants(ctx, db); err != nil {
			return result, err
		}
	}
	if result.Remarks = append(result.Remarks, c.remarks...); state.Stop == nil {
		return result, nil
	}
	result.Stop = resumedStop(state.Tree)
	return result, replaceStop(ctx, store, state, result.Stop, nil)
}

func replaceStop(ctx context.Context, store storage.Store, state storage.State, stop *storage.Stop, records []storage.Record) error {
	if stop == state.Stop && len(records) == 0 {
		return nil
	}
	return store.Update(ctx, func(_ context.Context, current *storage.State) (*storage.Change, error) {
		if !sameState(current, &state) {
			return nil, errors.New("the log changed meanwhile: stop every logd, and run this again")
		}
		change := &storage.Change{State: *current, Records: records}
		change.State.Stop = stop
		return change, nil
	})
}

// reserveLostTenants keeps logd from beginning a second tree for a tenant whose first
// began after the backup. Without the last-signed files, any tenant that had no tree may be one.
func (r Resume) reserveLostTenants(ctx context.Context, db *installation.Database) (remarks []string, err error) {
	err = withRegister(ctx, db, func(register *tenant.Register) error {
		maybeLost, err := r.signedTenants()
		if err != nil {
			return err
		}
		for _, t := range register.All() {
			if r.LastHead != nil && !t.HasTree {
				maybeLost[t.Name] = t.LogID
			}
		}
		for _, name := range slices.Sorted(maps.Keys(maybeLost)) {
			if known := register.Get(name); known != nil && known.HasTree {
				continue
			}
			state, err := stateIfListed(ctx, db, name)
			if err == nil {
				err = register.Adopt(ctx, actor, name, maybeLost[name])
			}
			if err != nil {
				return err
			}
			if state == nil {
				remarks = append(remarks, fmt.Sprintf("tenant %s may have begun its tree after the backup, so it gets no new one: import its mirror, or disable it", name))
			}
		}
		return nil
	})
	return remarks, err
}

// requireEndedNodes fails while a logd may still write to its last-signed files.
func (r Resume) requireEndedNodes() error {
	for _, dir := range r.LastSignedDirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return fmt.Errorf("%s is not a directory: name the data directory that holds the last-signed file, not the file itself", dir)
		}
		if installation.InUse(dir) {
			return fmt.Errorf("%s is in use by a logd, so it may sign more: stop that logd for good first", dir)
		}
	}
	return nil
}

// requireSameInstallation keeps another installation's tenants from being taken for ours, whose ids may be the same.
func (r Resume) requireSameInstallation(logID string) error {
	for _, dir := range r.LastSignedDirs {
		if last, _ := (Site{Dir: dir}).lastSigned(tenant.Default); last != nil && last.LogID != logID { // a bad one is that log's fault
			return fmt.Errorf("the last-signed files in %s are of log %s, and the log here is %s: name the old data directory of this one", dir, last.LogID, logID)
		}
	}
	return nil
}

// signedTenants returns the log ids of the tenants that have last-signed files, by name.
func (r Resume) signedTenants() (map[string]string, error) {
	ids := map[string]string{}
	for _, dir := range r.LastSignedDirs {
		names, err := installation.TenantsIn(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if last, _ := (Site{Dir: dir}).lastSigned(name); last != nil { // a bad one is that log's fault
				ids[name] = last.LogID
			}
		}
	}
	return ids, nil
}

// resumeCheck decides whether one log may sign.
type resumeCheck struct {
	Resume
	name  string
	store storage.Store
	state storage.State

	// lacked has the records of trees that the log is known to have signed, and that this copy does not hold.
	lacked  []storage.Record
	remarks []string
}

// prove requires that the log covers all that it is known or said to have signed and, if it is stopped,
// that its tree is the last. One with no stop is judged too: it may have been put back as plain files.
func (c *resumeCheck) prove(ctx context.Context) error {
	switch stop := c.state.Stop; {
	case isUnfinished(&c.state):
		return notProvenf("%s: run it again", stop.Reason)
	case stop.Is(storage.StopMoved) && c.LastHead == nil:
		return notProvenf("%s. No last-signed file here knows what it signed there", stop.Reason)
	case stop.Is(storage.StopContradicted):
		return notProvenf("it is known to lack what it signed, so refill it first: %s", stop.Reason)
	case stop != nil:
		if err := requireKnown(stop); err != nil {
			return notProven(err.Error())
		}
	}
	snapshot, err := tlog.ReadSnapshot(ctx, c.store, c.state)
	if err != nil {
		return err
	}
	said, err := lastSignedTrees(c.LastSignedDirs, c.name, snapshot.Head.LogID)
	if err != nil {
		return err
	}
	known, err := c.knownHeads(ctx, snapshot.Head.LogID)
	if err != nil {
		return err
	}
	// The operator's word may be mistyped, so it is not kept.
	known = append(known, said...)
	if c.LastHead != nil {
		said = append(said, *c.LastHead)
	}
	var refusal error
	for _, signed := range slices.Concat(known, said) {
		if covered, err := snapshot.Covers(ctx, signed); err != nil {
			return err
		} else if !covered {
			refusal = notProvenf("it signed %v, which this copy (%v) does not hold. Refill it from a later mirror, or go on under a new log id", signed, c.state.Tree)
			if slices.Contains(known, signed) {
				c.lacked = append(c.lacked, tlog.SignedRecord(signed))
			}
		}
	}
	switch {
	case c.state.Stop == nil && refusal == nil:
		return nil
	case len(said) == 0 && c.state.Stop != nil:
		return notProven("no directory that was given has its last-signed file")
	case refusal != nil:
		return refusal
	case !slices.Contains(said, c.state.Tree):
		return notProvenf("this copy's own head (%v) is later than the one given, which is therefore not the last", c.state.Tree)
	}
	return requireSound(ctx, c.store, c.state)
}

// knownHeads can only speak against a log.
func (c *resumeCheck) knownHeads(ctx context.Context, logID string) ([]checkpoint.Tree, error) {
	trees, err := tlog.SignedTrees(ctx, c.store)
	if err != nil {
		return nil, err
	}
	if stop := c.state.Stop; stop != nil && stop.LastSigned != nil {
		trees = append(trees, *stop.LastSigned)
	}
	for _, dir := range c.LastSignedDirs {
		old := c.oldState(ctx, dir, logID)
		switch {
		case old == nil:
			continue
		case old.Stop.Is(storage.StopMoved):
			return nil, notProvenf("the log in %s was moved to another database, and the last-signed files there do not know what it has signed since", dir)
		case old.Stop == nil || old.Stop.LiftedAtStart():
			file := filepath.Join(installation.LogDir(dir, c.name), bolt.FileName)
			c.remarks = append(c.remarks, fmt.Sprintf("%s could sign too, which would fork the log: move it away before any logd starts", file))
		}
		trees = append(trees, old.Tree)
	}
	last, err := lastSignedTrees([]string{c.Site.Dir}, c.name, logID)
	return append(trees, last...), err
}

// oldState returns the log's state in the store beside a last-signed file, if that has survived. It may be ahead of that file.
func (c *resumeCheck) oldState(ctx context.Context, dir, logID string) *storage.State {
	if c.Site.PostgresURL == "" && sameFile(dir, c.Site.Dir) {
		return nil
	}
	state, _ := stateOf(ctx, installation.ReadDirectory(dir), c.name) // its damage may be why the log is restored
	if state == nil {
		return nil
	}
	if tree, _, err := state.Checkpoint.Open(logID, state.Key); err != nil || tree != state.Tree {
		return nil
	}
	return state
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func lastSignedTrees(dirs []string, name, logID string) (trees []checkpoint.Tree, err error) {
	for _, dir := range dirs {
		last, err := Site{Dir: dir}.lastSigned(name)
		switch {
		case err != nil:
			return nil, notProvenf("the last-signed file in %s cannot be read, so it proves nothing: %v", dir, err)
		case last == nil:
		case last.LogID != logID:
			return nil, notProvenf("the last-signed file in %s is of log %s", dir, last.LogID)
		default:
			trees = append(trees, last.Tree)
		}
	}
	return trees, nil
}
