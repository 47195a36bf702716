package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

var errRetiredKey = errors.New("it has not handed over, and this node was not given the retired key")

// addKeys gives the host keys that the default log signs with, did, or soon will. Any may be nil.
func (h *Host) addKeys(keys ...*checkpoint.PrivateKey) {
	h.keysMu.Lock()
	defer h.keysMu.Unlock()
	for _, key := range keys {
		if key != nil {
			h.keys[key.Public()] = key
		}
	}
}

func (h *Host) key(public checkpoint.PublicKey) *checkpoint.PrivateKey {
	h.keysMu.Lock()
	defer h.keysMu.Unlock()
	return h.keys[public]
}

func aligned(have, want tlog.Keys) bool {
	if want.Next == nil {
		return have.Current == want.Current && have.Next == nil
	}
	// Another node may be a step ahead of this one.
	return have.Current == *want.Next || (have.Current == want.Current && have.Next != nil && *have.Next == *want.Next)
}

// alignKeys takes a tenant's log through the steps of a rotation that the default log has taken.
func (h *Host) alignKeys(ctx context.Context, l *openLog) error {
	if aligned(l.Keys(), h.main.Keys()) || errors.Is(l.Ready(), tlog.ErrStopped) {
		return nil
	}
	l.rotating.Lock()
	defer l.rotating.Unlock()
	have, want := l.Keys(), h.main.Keys()
	switch _, retired := trust.Retirement(want.Handovers, have.Current); {
	case aligned(have, want):
		return nil
	case retired:
		return h.handOver(ctx, l, want.Current)
	case have.Current != want.Current:
		return fmt.Errorf("it signs with key %s, which was never the default log's", have.Current.ID())
	case want.Next == nil:
		return l.Overlap(ctx, nil)
	}
	return l.Overlap(ctx, h.key(*want.Next))
}

func (h *Host) handOver(ctx context.Context, l *openLog, to checkpoint.PublicKey) error {
	next := h.key(to)
	if next == nil {
		return fmt.Errorf("this node was not given key %s", to.ID())
	}
	err := l.Overlap(ctx, next)
	if l.Keys().Current == to {
		return nil // another node was first
	}
	if err != nil {
		return err
	}
	return l.HandOver(ctx)
}

// handOverTenants hands every tenant's log over to the default log's key, so that the retired
// one can be destroyed. It skips the names in done, and adds to them.
func (h *Host) handOverTenants(ctx context.Context, done map[string]bool) error {
	if err := h.Register().Sync(ctx); err != nil {
		return err
	}
	var first error
	for _, t := range h.Register().All() {
		if done[t.Name] || t.Name == tenant.Default || ctx.Err() != nil {
			continue
		}
		err := h.handOverTenant(ctx, t)
		broken := ctx.Err() == nil && isBroken(err)
		// A disabled tenant that is broken must not hold up the others' key for ever.
		done[t.Name] = err == nil || (broken && t.DisabledAt != nil)
		switch {
		case done[t.Name] || first != nil:
		case broken:
			first = fmt.Errorf("tenant %s has not handed over, so repair or disable it: %w", t.Name, err)
		default:
			first = fmt.Errorf("tenant %s has not handed over yet: %w", t.Name, err)
		}
	}
	return errors.Join(first, ctx.Err())
}

// isBroken tells a fault of a tenant's own from one that passes. A sound log
// that is left behind by a rotation could never be opened again.
func isBroken(err error) bool {
	passing := []error{storage.ErrUnavailable, storage.ErrFull, syscall.EMFILE, syscall.ENFILE, syscall.ENOSPC, context.Canceled, errRetiredKey, tlog.ErrHeld}
	return (errors.Is(err, tenant.ErrUnopened) || errors.Is(err, tlog.ErrStopped)) &&
		!slices.ContainsFunc(passing, func(cause error) bool { return errors.Is(err, cause) })
}

// keyFor returns the key of a stored log, or nil if this node lacks it.
func (h *Host) keyFor(state *storage.State) (*checkpoint.PrivateKey, error) {
	key, handovers := h.key(state.Key), h.main.Keys().Handovers
	if key == nil && state.Stop == nil && len(handovers) > 0 && handovers[len(handovers)-1].From == state.Key {
		return nil, fmt.Errorf("%w, %s: while rotation.json is there, start logd with that key until it has", errRetiredKey, state.Key.ID())
	}
	return key, nil
}

func (h *Host) handOverTenant(ctx context.Context, t *tenant.Tenant) error {
	var state *storage.State
	err := h.db.With(t.Name, func(store storage.Store) (err error) {
		state, err = store.State(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", tenant.ErrUnopened, err)
	}
	// A log that is being opened may be about to start its tree under the retired key.
	h.db.mu.Lock()
	handle := h.db.handles[t.Name]
	open := handle != nil && handle.log != nil
	h.db.mu.Unlock()
	t = cmp.Or(h.Register().Get(t.Name), t)
	if state == nil && !open && !t.HasTree || state != nil && state.Key == h.main.Keys().Current {
		return nil
	}
	l, err := h.acquire(ctx, t.Name)
	if err != nil {
		return err
	}
	defer h.Release(&l.Log)
	if err := h.alignKeys(ctx, l); err != nil || l.Keys().Current == h.main.Keys().Current {
		return err
	}
	// A stopped log cannot hand over, and needs the retired key to resume.
	return cmp.Or(l.Ready(), errors.New("it still signs with the retired key"))
}
