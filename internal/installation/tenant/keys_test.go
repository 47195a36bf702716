package tenant

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// rotateAfterUse gives t0 a tree, closes it, and has the default log hand over.
func (h *Host) rotateAfterUse(t *testing.T) {
	_, err := h.appendLeaf(t.Context(), 0, 0)
	must(t, err)
	h.dismissAll(h.leavers(func(*seat) bool { return true }))
	next := checkpoint.GenerateKey()
	h.AddKey(next)
	must(t, h.config.Default.Overlap(t.Context(), next))
	must(t, h.config.Default.HandOver(t.Context()))
}

func TestAStoppedTenantHoldsUpARotationUntilItIsDisabled(t *testing.T) {
	h := startHost(t, HostConfig{}, 1)
	h.rotateAfterUse(t)
	must(t, h.Database().With("t0", func(store storage.Store) error {
		return store.Update(t.Context(), func(_ context.Context, state *storage.State) (*storage.Change, error) {
			change := &storage.Change{State: *state}
			change.State.Stop = &storage.Stop{Kind: storage.StopBehind, Reason: "it is behind", LastSigned: &checkpoint.Tree{Size: 2}}
			return change, nil
		})
	}))
	if err := h.Sweep(t.Context(), map[string]bool{}); !errors.Is(err, tlog.ErrStopped) {
		t.Fatalf("the key that it needs to resume would be destroyed: %v", err)
	}
	h.dismissAll(h.leavers(func(*seat) bool { return true }))
	if open, troubles := h.Survey(); len(open) > 0 || !errors.Is(troubles["t0"], tlog.ErrStopped) {
		t.Errorf("once it is closed, its trouble is %v", troubles)
	}
	must(t, h.SetDisabled(t.Context(), "test", "t0", true))
	must(t, h.Sweep(t.Context(), map[string]bool{}))
}

func TestASoundTenantIsNotLeftBehindThoughDisabled(t *testing.T) {
	h := startHost(t, HostConfig{}, 1)
	retired := h.key(h.config.Default.Keys().Current)
	h.rotateAfterUse(t)
	must(t, h.SetDisabled(t.Context(), "test", "t0", true))
	delete(h.keys, retired.Public())
	done := map[string]bool{}
	if err := h.Sweep(t.Context(), done); !errors.Is(err, errRetiredKey) || done["t0"] {
		t.Fatalf("without the retired key the sweep gave %v", err)
	}
	h.AddKey(retired)
	must(t, h.Sweep(t.Context(), done))

	for cause, broken := range map[error]bool{
		storage.ErrUnavailable: false, storage.ErrFull: false, syscall.EMFILE: false, storage.ErrDamaged: true, tlog.ErrNoLog: true,
	} {
		if isBroken(fmt.Errorf("%w: %w", ErrUnopened, cause)) != broken {
			t.Errorf("%q: broken should be %v", cause, broken)
		}
	}
}
