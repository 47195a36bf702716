package tenant

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

const (
	defaultIdle    = time.Minute
	defaultMaxOpen = 256
	// tickInterval is how soon another node's revocation holds here.
	tickInterval = time.Second
	// closeDeadline frees the host from a store that hangs.
	closeDeadline = time.Minute
	closingAtOnce = 16
)

// HostConfig describes a host to [NewHost]. Database and Default are required.
type HostConfig struct {
	Database *database.Database
	// Default is the open default log. Every tenant signs with the keys that it does.
	Default *tlog.Log
	// Witnesses has all but the log and the logger. Its Policy is nil if there are none.
	Witnesses collect.Config
	// A log is closed once it has been Idle, or once more than MaxOpen are open.
	Idle    time.Duration
	MaxOpen int
	Logger  *slog.Logger
	Now     func() time.Time
}

// Host opens tenants' logs while they are in use, so that an idle one costs only
// its entry in the register. Its methods are safe for concurrent use.
type Host struct {
	*Register
	config     HostConfig
	releaseOwn func() error

	keysMu sync.Mutex
	keys   map[checkpoint.PublicKey]*checkpoint.PrivateKey

	mu     sync.Mutex
	seats  map[string]*seat
	closed bool
	// troubles are why logs could not sign when they were last tried or closed.
	troubles map[string]error

	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// NewHost reads the register. It opens no tenant's log.
func NewHost(ctx context.Context, config HostConfig) (*Host, error) {
	config.Idle, config.MaxOpen = cmp.Or(config.Idle, defaultIdle), cmp.Or(config.MaxOpen, defaultMaxOpen)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	store, release, err := config.Database.Borrow(database.DefaultLog)
	if err != nil {
		return nil, err
	}
	register, err := OpenRegister(ctx, store, config.Logger)
	if err != nil {
		return nil, errors.Join(err, release())
	}
	h := &Host{
		Register: register, config: config, releaseOwn: release,
		keys: map[checkpoint.PublicKey]*checkpoint.PrivateKey{}, seats: map[string]*seat{}, troubles: map[string]error{},
	}
	h.ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	h.background.Go(h.watch)
	return h, nil
}

// Database returns where the logs are kept.
func (h *Host) Database() *database.Database { return h.config.Database }

// Use calls use with a tenant's open log. The default log is not the host's to lend.
func (h *Host) Use(ctx context.Context, name string, use func(*Log) error) error {
	s, err := h.sit(ctx, name)
	if err != nil {
		return err
	}
	defer h.rise(s)
	select {
	case <-s.opened:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.err != nil {
		return s.err
	}
	// Its own key still serves, and a sweep reports what goes on failing.
	_ = h.alignKeys(ctx, s.log)
	return use(s.log)
}

func (h *Host) watch() {
	ticker := time.NewTicker(min(tickInterval, h.config.Idle))
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ticker.C:
		case <-h.ctx.Done():
			return
		}
		err := h.Sync(h.ctx)
		if err != nil && !failing && h.ctx.Err() == nil {
			h.config.Logger.Error("cannot read the register of tenants", "error", err)
		}
		failing = err != nil
		if idle := h.leavers(func(s *seat) bool { return s.users == 0 && time.Since(s.lastUsed) > h.config.Idle }); idle != nil {
			h.background.Go(func() { h.dismissAll(idle) })
		}
	}
}

// Survey returns the logs that are open, and by tenant why a log, open or not,
// could not sign when this node last looked.
func (h *Host) Survey() (open []*Log, troubles map[string]error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	troubles = maps.Clone(h.troubles)
	for name, s := range h.seats {
		if s.isOpen() {
			open = append(open, s.log)
			troubles[name] = s.log.Ready()
		}
	}
	maps.DeleteFunc(troubles, func(_ string, trouble error) bool { return trouble == nil })
	return open, troubles
}

// Close answers the appends that were accepted, and closes every tenant's log.
func (h *Host) Close() error {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.cancel()
	h.background.Wait()
	h.dismissAll(h.leavers(func(*seat) bool { return true }))
	return h.releaseOwn()
}
