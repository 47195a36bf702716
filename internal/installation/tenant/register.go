package tenant

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/coalesce"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// journalKind records, in the default log's store, are numbered from 1 and hold a [journalEntry].
	journalKind = "admin"
	journalPage = 1000
	// maxStale is how long a node that cannot read the journal goes on trusting its tokens.
	maxStale = 3 * SyncInterval
	// bindingLease is how long a node takes a trail to be unbound without asking again. Minting
	// a bound token waits that out, which spares each append a query.
	bindingLease = 200 * time.Millisecond

	// SyncInterval is how often a node should call [Register.Sync], and so how soon another node's revocation holds there.
	SyncInterval = time.Second
)

type journalEntry struct {
	Version int `json:"version"`
	wire.AuditEntry
}

// versionFor keeps a release that knows no trails from taking a bound token for an unbound one.
func versionFor(e wire.AuditEntry) int {
	if len(e.Detail.IssuerKeys) > 0 {
		return 2
	}
	return 1
}

// Register is the list of tenants. It is stored as the journal of what was done
// to it, which is also the audit log. Its methods are safe for concurrent use.
type Register struct {
	store  storage.Store
	logger *slog.Logger
	main   Tenant
	syncs  coalesce.Group
	// syncedAt is when the last Sync that succeeded began.
	syncedAt atomic.Pointer[time.Time]

	mu       sync.RWMutex
	contents *contents
}

// contents are what a journal adds up to.
type contents struct {
	entries []wire.AuditEntry
	last    []byte // the newest entry as stored
	tenants map[string]*Tenant
	// Names are unique in any letter case, as directories must be on some systems.
	byFoldedName, byLogID map[string]string
}

// OpenRegister reads the register from the default log's store, which must hold a log.
func OpenRegister(ctx context.Context, store storage.Store, logger *slog.Logger) (*Register, error) {
	state, err := store.State(ctx)
	if err != nil {
		return nil, err
	}
	if state == nil {
		return nil, errors.New("there is no default log yet: start logd once")
	}
	head, err := state.TreeHead.UnverifiedHead()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	}
	r := &Register{store: store, logger: logger}
	r.main = Tenant{Name: Default, LogID: head.LogID, CreatedAt: state.KeySince, Plan: wire.Plan{Plan: UnlimitedPlan}, HasTree: true}
	r.contents = r.emptyContents()
	return r, r.catchUp(ctx)
}

func (r *Register) emptyContents() *contents {
	c := &contents{tenants: map[string]*Tenant{}, byFoldedName: map[string]string{}, byLogID: map[string]string{}}
	c.put(new(r.main))
	return c
}

func (c *contents) put(t *Tenant) {
	c.tenants[t.Name], c.byFoldedName[strings.ToLower(t.Name)], c.byLogID[t.LogID] = t, t.Name, t.Name
}

// read adds the next record. Skipping one that is not understood could revive a token.
func (c *contents) read(record storage.Record) error {
	var e journalEntry
	if err := json.Unmarshal(record.Value, &e); err != nil || e.ID != record.Key || e.ID != uint64(len(c.entries))+1 {
		return fmt.Errorf("%w: entry %d of the tenants' journal is missing or cannot be read", storage.ErrDamaged, len(c.entries)+1)
	}
	t, known := c.tenants[e.TenantID]
	if known {
		t, known = t.after(e.AuditEntry)
	} else if known = e.Action == actionAdd; known {
		t = &Tenant{Name: e.TenantID, LogID: e.Detail.LogID, CreatedAt: e.At, Plan: wire.Plan{Plan: UnlimitedPlan}}
	}
	if !known || e.Version != versionFor(e.AuditEntry) {
		return fmt.Errorf("entry %d of the tenants' journal (version %d, %.40q) is from a later release: upgrade this one", e.ID, e.Version, e.Action)
	}
	c.put(t)
	c.entries, c.last = append(c.entries, e.AuditEntry), record.Value
	return nil
}

// Sync takes in what other nodes had done when it was called.
func (r *Register) Sync(ctx context.Context) error {
	if !r.store.Shared() {
		return nil
	}
	return r.syncs.Do(ctx, func() error {
		began := time.Now()
		err := r.catchUp(context.WithoutCancel(ctx))
		if err == nil {
			r.syncedAt.Store(&began)
		}
		return err
	})
}

// SyncIfStale is [Register.Sync] if none has succeeded of late. Call it before trusting
// a token, which another node may have revoked.
func (r *Register) SyncIfStale(ctx context.Context) error { return r.syncIfOlder(ctx, maxStale) }

// SyncNow is [Register.Sync] with the deadline and the error of [Register.SyncIfStale].
func (r *Register) SyncNow(ctx context.Context) error { return r.syncIfOlder(ctx, 0) }

// SyncBindings takes in every binding for which [Register.Mint] has returned, on any node.
func (r *Register) SyncBindings(ctx context.Context) error { return r.syncIfOlder(ctx, bindingLease) }

func (r *Register) syncIfOlder(ctx context.Context, age time.Duration) error {
	if at := r.syncedAt.Load(); !r.store.Shared() || at != nil && time.Since(*at) < age {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxStale)
	defer cancel()
	if err := r.Sync(ctx); err != nil {
		return fmt.Errorf("%w: %w", storage.ErrUnavailable, err)
	}
	return nil
}

// catchUp holds no lock while it reads, so that a slow store delays no request.
func (r *Register) catchUp(ctx context.Context) error {
	for {
		r.mu.RLock()
		c, have, last := r.contents, len(r.contents.entries), r.contents.last
		r.mu.RUnlock()
		records, err := r.store.Records(ctx, journalKind, uint64(have), journalPage)
		if err != nil {
			return err
		}
		if have > 0 && (len(records) == 0 || !bytes.Equal(records[0].Value, last)) {
			return r.readAgain(ctx)
		}
		current, err := r.add(c, records)
		if err != nil || (current && len(records) < journalPage) {
			return err
		}
	}
}

// add returns false if c is no longer what the register has.
func (r *Register) add(c *contents, records []storage.Record) (current bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, record := range records {
		if err == nil && record.Key > uint64(len(c.entries)) {
			err = c.read(record)
		}
	}
	return c == r.contents, err
}

func (r *Register) readAgain(ctx context.Context) error {
	fresh := &Register{store: r.store, logger: r.logger, contents: r.emptyContents(), main: r.main}
	if err := fresh.catchUp(ctx); err != nil {
		return err
	}
	r.logger.Error("the database has lost the newest administrative actions: compare the audit log with yours, and revoke tokens again",
		"entries", len(fresh.contents.entries))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.contents = fresh.contents
	return nil
}

// record journals what decide returns for the newest contents, as the store's only writer.
func (r *Register) record(ctx context.Context, actor string, decide func(*contents) ([]wire.AuditEntry, error)) error {
	// A client that hangs up must not leave this node behind its own store.
	ctx = context.WithoutCancel(ctx)
	err := r.store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		if state == nil {
			return nil, storage.ErrNoHead
		}
		if err := r.catchUp(ctx); err != nil {
			return nil, err
		}
		r.mu.RLock()
		defer r.mu.RUnlock()
		entries, err := decide(r.contents)
		if err != nil {
			return nil, err
		}
		// Even with nothing to add, a write makes what an earlier, failed one left durable.
		change := &storage.Change{State: *state}
		for i, e := range entries {
			e.ID, e.At, e.Actor = uint64(len(r.contents.entries)+1+i), time.Now().UTC().Truncate(time.Millisecond), actor
			value, err := json.Marshal(journalEntry{versionFor(e), e})
			if err != nil {
				return nil, err
			}
			change.Records = append(change.Records, storage.Record{Kind: journalKind, Key: e.ID, Value: value})
		}
		return change, nil
	})
	if err != nil {
		return err
	}
	return r.catchUp(ctx)
}

// Get returns a tenant as this node knows it, or nil.
func (r *Register) Get(name string) *Tenant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.contents.tenants[name]
}

// Find is [Register.Get] for a tenant that another node may just have added.
func (r *Register) Find(ctx context.Context, name string) (*Tenant, error) {
	if t := r.Get(name); t != nil {
		return t, nil
	}
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	if t := r.Get(name); t != nil {
		return t, nil
	}
	return nil, ErrUnknown
}

// Len counts the tenants, without the default log.
func (r *Register) Len() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return len(r.contents.tenants) - 1
}

// All returns the default log and the tenants, by name.
func (r *Register) All() []*Tenant {
	r.mu.RLock()
	all := slices.Collect(maps.Values(r.contents.tenants))
	r.mu.RUnlock()
	slices.SortFunc(all, func(a, b *Tenant) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Audit returns the newest actions on one tenant, or on all if name is empty, newest first.
func (r *Register) Audit(name string, limit int) []wire.AuditEntry {
	r.mu.RLock()
	entries := r.contents.entries
	r.mu.RUnlock()
	found := []wire.AuditEntry{}
	for i := len(entries) - 1; i >= 0 && len(found) < limit; i-- {
		if (name == "" || entries[i].TenantID == name) && entries[i].Action != actionCreateTree {
			found = append(found, entries[i])
		}
	}
	return found
}
