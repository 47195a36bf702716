package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
)

// Resume lets stopped logs sign again at their next start, if they hold the last
// head that they signed. Only the operator can know which that is.
type Resume struct {
	Site Site
	// Tenant names the one log. If it is empty, LastHead is the default log's, and NoteDirs are for all.
	Tenant string
	// NoteDirs are the data directories of all the nodes that signed, as they were left.
	NoteDirs []string
	// LastHead is the operator's statement, in place of NoteDirs.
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
		if err := r.requireNotesOf(main.Head.LogID); err != nil {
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
	v := &verdict{Resume: r, name: name, store: store, state: state}
	err = v.prove(ctx)
	if errors.Is(err, storage.ErrDamaged) {
		return result, notProven(err.Error())
	}
	if _, refused := errors.AsType[notProven](err); refused {
		// The refusal must outlast this run, whatever an earlier one or a later one is told.
		if stopErr := replaceStop(ctx, store, state, stopForCopy(state.Stop), append(signedBefore(state.Stop), v.lacked...)); stopErr != nil {
			return result, stopErr
		}
	}
	if err != nil {
		return result, err
	}
	if name == tenant.Default && (state.Stop != nil || r.LastHead == nil) {
		if result.Notes, err = r.reserveLostTenants(ctx, db); err != nil {
			return result, err
		}
	}
	if result.Notes = append(result.Notes, v.notes...); state.Stop == nil {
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
// began after the backup. Without the notes, any tenant that had no tree may be one.
func (r Resume) reserveLostTenants(ctx context.Context, db *installation.Database) (notes []string, err error) {
	err = withRegister(ctx, db, func(register *tenant.Register) error {
		suspects, err := r.notedTenants()
		if err != nil {
			return err
		}
		for _, t := range register.All() {
			if r.LastHead != nil && !t.HasTree {
				suspects[t.Name] = t.LogID
			}
		}
		for _, name := range slices.Sorted(maps.Keys(suspects)) {
			if known := register.Get(name); known != nil && known.HasTree {
				continue
			}
			state, err := stateIfListed(ctx, db, name)
			if err == nil {
				err = register.Adopt(ctx, actor, name, suspects[name])
			}
			if err != nil {
				return err
			}
			if state == nil {
				notes = append(notes, fmt.Sprintf("tenant %s may have begun its tree after the backup, so it gets no new one: import its mirror, or disable it", name))
			}
		}
		return nil
	})
	return notes, err
}

// requireEndedNodes fails while a logd may still add to its notes.
func (r Resume) requireEndedNodes() error {
	for _, dir := range r.NoteDirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return fmt.Errorf("%s is not a directory: name the data directory that holds the note, not the note itself", dir)
		}
		if installation.InUse(dir) {
			return fmt.Errorf("%s is in use by a logd, so its notes are not the last: stop that logd for good first", dir)
		}
	}
	return nil
}

// requireNotesOf keeps another installation's tenants from being taken for ours, whose ids may be the same.
func (r Resume) requireNotesOf(logID string) error {
	for _, dir := range r.NoteDirs {
		if noted, _ := (Site{Dir: dir}).lastSigned(tenant.Default); noted != nil && noted.LogID != logID { // a bad one is that log's fault
			return fmt.Errorf("the notes in %s are of log %s, and the log here is %s: name the old data directory of this one", dir, noted.LogID, logID)
		}
	}
	return nil
}

// notedTenants returns the log ids of the tenants that have notes, by name.
func (r Resume) notedTenants() (map[string]string, error) {
	ids := map[string]string{}
	for _, dir := range r.NoteDirs {
		names, err := installation.TenantsIn(dir)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if noted, _ := (Site{Dir: dir}).lastSigned(name); noted != nil { // a bad one is that log's fault
				ids[name] = noted.LogID
			}
		}
	}
	return ids, nil
}
