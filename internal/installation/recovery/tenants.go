package recovery

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
)

// actor is who the audit log names for what this package does.
const actor = "logctl"

const lostTenantFault = "it has signed heads, but its store is missing: import it from an earlier backup or a mirror, or disable the tenant"

func withRegister(ctx context.Context, db *installation.Database, use func(*tenant.Register) error) error {
	return db.With(tenant.Default, func(store storage.Store) error {
		register, err := tenant.OpenRegister(ctx, store, slog.New(slog.DiscardHandler))
		if err != nil {
			return fmt.Errorf("the register of tenants: %w", err)
		}
		return use(register)
	})
}

// lostTenants returns the tenants that have signed heads and have no store. One
// that is disabled has been given up.
func lostTenants(ctx context.Context, db *installation.Database, seen []Result) (lost []*tenant.Tenant, err error) {
	have := make(map[string]bool, len(seen))
	for _, result := range seen {
		have[result.Name] = true
	}
	err = withRegister(ctx, db, func(register *tenant.Register) error {
		for _, t := range register.All() {
			if have[t.Name] || !t.HasTree || t.DisabledAt != nil {
				continue
			}
			// On a shared store it may just have begun. Borrowing a name would make it a directory.
			if state, err := stateIfListed(ctx, db, t.Name); err != nil {
				return err
			} else if state == nil {
				lost = append(lost, t)
			}
		}
		return nil
	})
	return lost, err
}

func stateIfListed(ctx context.Context, db *installation.Database, name string) (*storage.State, error) {
	names, err := db.Logs(ctx)
	if err != nil || !slices.Contains(names, name) {
		return nil, err
	}
	return stateOf(ctx, db, name)
}

// checkRegister holds the logs that were seen to the default log's register of tenants.
func checkRegister(ctx context.Context, db *installation.Database, seen []Result, each func(Result)) error {
	if seen[0].Name != tenant.Default {
		each(Result{Name: tenant.Default, Faults: []string{"its store is missing or empty, though tenants have theirs"}})
		return nil
	}
	if len(seen[0].Faults) > 0 {
		return nil // the register is among what was found damaged
	}
	lost, err := lostTenants(ctx, db, seen)
	if errors.Is(err, storage.ErrDamaged) {
		each(Result{Name: tenant.Default, Faults: []string{err.Error()}})
		return nil
	}
	if err != nil {
		return err
	}
	for _, t := range lost {
		each(Result{Name: t.Name, Faults: []string{lostTenantFault}})
	}
	return withRegister(ctx, db, func(register *tenant.Register) error {
		for _, log := range seen {
			if t := register.Get(log.Name); t != nil && len(log.Faults) == 0 && t.LogID != log.Head.LogID {
				each(Result{Name: t.Name, Faults: []string{fmt.Sprintf("its store holds log %s, but its log id is %s", log.Head.LogID, t.LogID)}})
			}
		}
		return nil
	})
}

// registerTenant registers a tenant's tree as it is begun, so that no logd begins another under its id.
func registerTenant(db *installation.Database, name string) func(*filler) error {
	if name == tenant.Default {
		return doNothing
	}
	return func(f *filler) error {
		return withRegister(f.ctx, db, func(register *tenant.Register) error {
			logID := resultOf(name, f.goal).Head.LogID
			if _, err := register.Add(f.ctx, actor, name, logID); err != nil {
				return err
			}
			// In this order, a crash leaves no tenant that seems to have lost its tree.
			if err := f.flush(); err != nil {
				return err
			}
			return register.Adopt(f.ctx, actor, name, logID)
		})
	}
}
