// Package tlog is the log: it sequences leaves, commits them to a store, signs
// heads and makes proofs.
//
// One goroutine, the sequencer, commits whatever has queued and signs once for
// each commit. Nothing signed is released before its commit is durable. A log
// that cannot be sure that its tree extends all it has signed stops signing and
// goes on serving reads.
//
// Several processes may open one log on a shared store. The store's lock orders
// their commits, and each calls [Log.Refresh] before it reads.
package tlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/coalesce"
	"github.com/receiptlog/receiptlog/storage"
)

// Config describes a log to [Open]. Store is required.
type Config struct {
	Store storage.Store
	// Key may be nil only for a log that has stopped.
	Key *checkpoint.PrivateKey
	// LogID must be the stored log's id, or empty. A new log's defaults to one
	// derived from Key.
	LogID string
	// Create allows a new tree in an empty store. A key that has signed one tree
	// must never start another under the same id.
	Create bool
	// LastSignedFile is where the log records, outside the store, the last head it
	// signed. Without one, a store restored from a backup goes unnoticed.
	LastSignedFile string
	// MonthlyQuota returns how many leaves the log may gain in a UTC month. Nil or 0 means any number.
	MonthlyQuota func() uint64
	// CachedTiles is how many tiles are kept in memory; 0 means 1,024. Each costs 16 KB,
	// and in a log of 12,000 leaves for each, 30 KB more.
	CachedTiles int
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Now defaults to [time.Now].
	Now func() time.Time
}

// Log is one open log. Its methods are safe for concurrent use.
type Log struct {
	id     string
	store  storage.Store
	cache  *tileCache
	logger *slog.Logger
	now    func() time.Time
	quota  func() uint64

	redates    coalesce.Group
	refreshes  coalesce.Group
	unreadable bool // owned by refreshes: the last one failed

	view atomic.Pointer[View]         // the newest durable head; replaced under signMu
	stop atomic.Pointer[storage.Stop] // the strictest so far; nil while the log signs
	// offered is the last key that Overlap was given, to which another node may hand over at any time.
	offered atomic.Pointer[checkpoint.PrivateKey]
	// fault is why the last commit failed, or nil if it succeeded.
	fault atomic.Pointer[error]

	signMu     sync.Mutex
	signedAt   time.Time // the latest time signed so far
	committing bool      // a head of signedAt awaits its commit, so the clock stands still
	unsure     bool      // a commit failed, and the store has not been read since
	lastSigned *lastSignedFile
	changed    chan struct{} // closed and replaced when a commit is published

	queue    queue
	tasks    chan func() // run by the sequencer, between commits
	history  history
	recorded stopState // owned by the sequencer: what the store has been told

	ctx        context.Context // ends background work and store calls
	cancel     context.CancelFunc
	background sync.WaitGroup
	drained    chan struct{} // closed when the sequencer has ended
}

// Open loads or creates a log and starts its sequencer. It refuses a store that
// belongs to another key or id, is damaged, or is behind what the log last signed.
func Open(ctx context.Context, config Config) (*Log, error) {
	cache, err := newTileCache(cmp.Or(config.CachedTiles, cachedTiles))
	if err != nil {
		return nil, err
	}
	l := &Log{
		id:      config.LogID,
		changed: make(chan struct{}),
		tasks:   make(chan func()),
		store:   config.Store,
		cache:   cache,
		logger:  cmp.Or(config.Logger, slog.Default()),
		now:     config.Now,
		quota:   config.MonthlyQuota,
		queue:   queue{ready: make(chan struct{}, 1)},
		drained: make(chan struct{}),
	}
	if l.now == nil {
		l.now = time.Now
	}
	if err := l.load(ctx, config); err != nil {
		return nil, err
	}
	l.ctx, l.cancel = context.WithCancel(context.WithoutCancel(ctx))
	l.checkLargeTree()
	l.background.Go(l.sequence)
	return l, nil
}

// Close commits and answers what has been accepted. If ctx ends first, the
// store may still be in use. Closing the store is left to the caller.
func (l *Log) Close(ctx context.Context) error {
	l.queue.close()
	select {
	case <-l.drained:
	case <-ctx.Done():
		l.cancel()
		return fmt.Errorf("the store did not finish its last commit: %w", ctx.Err())
	}
	l.cancel()
	l.background.Wait()
	return l.lastSigned.close()
}

// ID returns the log id.
func (l *Log) ID() string { return l.id }

// View returns the newest head, as last signed.
func (l *Log) View() *View { return l.view.Load() }

// Changed returns a channel that is closed once the log has another tree or other keys.
func (l *Log) Changed() <-chan struct{} {
	l.signMu.Lock()
	defer l.signMu.Unlock()
	return l.changed
}

// Queued returns how many entries wait for the next commit.
func (l *Log) Queued() int {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	return l.queue.entries
}

// Ready returns nil if the log takes appends, and otherwise why not.
func (l *Log) Ready() error {
	if stop := l.stopped(); stop != nil {
		return stop
	}
	if fault := l.fault.Load(); fault != nil {
		return *fault
	}
	if l.queue.isClosed() {
		return ErrClosed
	}
	return nil
}

var (
	// ErrNoLog reports an empty store when [Config.Create] is not set.
	ErrNoLog = errors.New("the store holds no log")
	// ErrInvalid reports entries that no log would take (HTTP 400).
	ErrInvalid = errors.New("invalid entry")
	// ErrOutOfRange reports a size or an index that the log does not have (HTTP 400).
	ErrOutOfRange = errors.New("out of range")
	// ErrOverloaded reports a full queue. Nothing was appended (HTTP 503, with Retry-After).
	ErrOverloaded = errors.New("the log's queue is full; retry shortly")
	// ErrQuota reports entries that would exceed [Config.MonthlyQuota]. Nothing was
	// appended (HTTP 429, with Retry-After).
	ErrQuota = errors.New("monthly quota reached")
	// ErrClosed reports a log that is shutting down. Nothing was appended (HTTP 503).
	ErrClosed = errors.New("the log is shutting down; retry shortly")
	// ErrStopped reports a log that signs nothing, to avoid a fork (HTTP 503).
	ErrStopped = errors.New("the log has stopped signing")
	// ErrStore reports a commit that failed and may or may not have been applied.
	// Repeating the append is safe (HTTP 503).
	ErrStore = errors.New("the log could not write to its store")
)

// SlotConflictError reports a slot that already holds another leaf (HTTP 409).
type SlotConflictError struct {
	// Entry is the position, in the call to Append, of the entry that named the slot.
	Entry int
	Slot  checkpoint.Hash
	Holds checkpoint.Hash
}

func (e *SlotConflictError) Error() string {
	return fmt.Sprintf("slot %s already holds leaf %s, and a slot is filled only once; nothing was appended", e.Slot, e.Holds)
}
