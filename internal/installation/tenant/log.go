package tenant

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

// cachedTiles costs a tenant at most 6 MB, outlines included.
const cachedTiles = 128

// ErrUnopened reports a tenant's log that cannot be opened. The host has logged why.
var ErrUnopened = errors.New("log unavailable")

// Log is a tenant's open log.
type Log struct {
	*tlog.Log
	Name string
	// Witnesses is nil if the installation has none.
	Witnesses *collect.Collector

	release  func() error
	aligning sync.Mutex
}

func (h *Host) open(ctx context.Context, name string) (*Log, error) {
	t := h.Get(name)
	if t == nil || name == database.DefaultLog {
		return nil, ErrUnknown
	}
	store, release, err := h.config.Database.Borrow(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnopened, err)
	}
	l := &Log{Name: name, release: release}
	if err := h.start(ctx, l, t, store); err != nil {
		if errors.Is(err, tlog.ErrNoLog) {
			err = fmt.Errorf("%w, though the tenant has signed heads, and a second tree would fork it: put its store back, or add a new tenant", err)
		}
		return nil, fmt.Errorf("%w: %w", ErrUnopened, errors.Join(err, l.close(context.WithoutCancel(ctx))))
	}
	return l, nil
}

func (h *Host) start(ctx context.Context, l *Log, t *Tenant, store storage.Store) error {
	logger := h.config.Logger.With("tenant", t.Name)
	config := tlog.Config{
		Store: store, LogID: t.LogID, LastSignedFile: h.config.Database.LastSignedFile(t.Name),
		MonthlyQuota: func() uint64 { return h.QuotaOf(t.Name) }, CachedTiles: cachedTiles, Logger: logger, Now: h.config.Now,
	}
	state, err := store.State(ctx)
	if err != nil {
		return err
	}
	if state != nil {
		config.Key, err = h.keyFor(state)
	} else {
		err = h.mayCreate(ctx, t.Name, &config)
	}
	if err != nil {
		return err
	}
	// The first attempt records a stop that it finds, and the second serves reads.
	if l.Log, err = tlog.Open(ctx, config); errors.Is(err, tlog.ErrStopped) {
		l.Log, err = tlog.Open(ctx, config)
	}
	if err != nil {
		return err
	}
	// No head leaves before this is durable.
	if !t.HasTree {
		if err := h.noteTree(ctx, t.Name); err != nil {
			return err
		}
	}
	if witnesses := h.config.Witnesses; witnesses.Policy != nil {
		witnesses.Log, witnesses.Logger = l.Log, logger
		l.Witnesses, err = collect.Start(ctx, witnesses)
	}
	return err
}

// mayCreate lets config start a tree, if the newest register knows of none.
func (h *Host) mayCreate(ctx context.Context, name string, config *tlog.Config) error {
	if err := errors.Join(h.Sync(ctx), h.config.Default.Refresh(ctx)); err != nil {
		return err
	}
	config.Key = h.key(h.config.Default.Keys().Current)
	t := h.Get(name)
	config.Create = t != nil && !t.HasTree
	// A stopped installation may be a copy, or moved, and the tenant's tree begun elsewhere.
	if stop := h.config.Default.Ready(); config.Create && errors.Is(stop, tlog.ErrStopped) {
		return stop
	}
	return nil
}

// QuotaOf returns a log's [Tenant.Quota] as the register has it now.
func (r *Register) QuotaOf(name string) uint64 {
	if t := r.Get(name); t != nil {
		return t.Quota()
	}
	return 0
}

func (l *Log) close(ctx context.Context) error {
	if l.Witnesses != nil {
		l.Witnesses.Close()
	}
	var err error
	if l.Log != nil {
		// A store that is stuck in a commit cannot be closed.
		if err = l.Close(ctx); ctx.Err() != nil {
			return err
		}
	}
	return errors.Join(err, l.release())
}
