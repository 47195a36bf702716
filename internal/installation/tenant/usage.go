package tenant

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// Usage returns how many leaves a log gained in a month, and its size. It signs
// nothing and asks no witness, so it suits a report on every tenant.
func (h *Host) Usage(ctx context.Context, t *Tenant, month time.Time) (added, size uint64, err error) {
	if !t.HasTree {
		return 0, 0, nil
	}
	err = h.config.Database.With(t.Name, func(store storage.Store) error {
		if state, err := store.State(ctx); state == nil {
			return cmp.Or(err, errors.New("its store is missing: put it back"))
		}
		added, size, err = tlog.Usage(ctx, store, month)
		return err
	})
	return added, size, err
}
