package witness

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// state is all that the witness knows of one log. Once a [knownLog] holds it, it is never changed.
type state struct {
	// Origin is empty for an agent-custody log with no id, which is known by its one key.
	Origin    string       `json:"origin"`
	Keys      []trustedKey `json:"keys"`
	Handovers []handover   `json:"handovers,omitempty"`
	// URLs are those at which the log has answered a poll. No other log may answer there.
	URLs []string `json:"urls,omitempty"`
	// Tenant is the log's directory on the witness host.
	Tenant string `json:"tenant,omitempty"`

	// QPD is how many requests a day its list allows it, or 0 for any number.
	QPD int `json:"qpd,omitempty"`

	// Tip is the largest head. Whatever was signed, in either form, is a prefix of its tree.
	Tip           head           `json:"tip"`
	Cosigned      *cosigned      `json:"cosigned,omitempty"`
	Countersigned *countersigned `json:"countersigned,omitempty"`
	// Sizes counts the log's entries in sizesBucket.
	Sizes  int        `json:"sizes,omitempty"`
	Alarms []alarmRef `json:"alarms,omitempty"`
}

// head is a tree in the forms in which the log signed it.
type head struct {
	checkpoint.Tree
	wire.Head
}

func (h head) signed() checkpoint.SignedHead {
	signed := h.Signed()
	signed.Tree = h.Tree
	return signed
}

func newState(origin string, key verifierKey) *state {
	return &state{Origin: origin, Keys: []trustedKey{{VKey: key}}, Tip: head{Tree: checkpoint.EmptyTree()}}
}

func originHash(origin string) checkpoint.Hash { return sha256.Sum256([]byte(origin)) }

// hash identifies the log. No origin has a newline.
func (s *state) hash() checkpoint.Hash {
	if s.Origin == "" {
		return originHash("\n" + s.Keys[0].VKey.text)
	}
	return originHash(s.Origin)
}

// label names the log in a message or a metric.
func (s *state) label() string {
	if s.Origin == "" {
		return "no id, key " + printable.Short(s.Keys[0].VKey.ed25519.ID())
	}
	return printable.Line(s.Origin)
}

func (s *state) clone() *state {
	next := *s
	next.Keys, next.Handovers = slices.Clone(s.Keys), slices.Clone(s.Handovers)
	next.URLs, next.Alarms = slices.Clip(s.URLs), slices.Clip(s.Alarms)
	return &next
}

func (s *state) put(tx *bbolt.Tx) error {
	hash := s.hash()
	return put(tx, logsBucket, hash[:], s)
}

// knownLog holds the state of one log, as it is on disk but for its times.
type knownLog struct {
	state  atomic.Pointer[state]
	limits *limits
	// poller is the last that had an answer from the log, or nil.
	poller atomic.Pointer[poller]

	// swapping is held from the comparison until the commit is synced.
	swapping sync.Mutex
	// refreshedAt is when the state first had a later time than the disk, or zero.
	refreshedAt time.Time
}

// change is a state to be stored, with whatever must be stored along with it.
type change struct {
	next *state
	also []write
	// signs says that only a head is signed. If that is the one on disk, a crash could lose nothing but a time.
	signs bool
}

// maxUnstored is how long a later time on the same tree may stay in memory, so that idle logs cost no writes.
const maxUnstored = time.Hour

func (c change) onlyRefreshes(s *state) bool {
	return c.signs && len(c.also) == 0 && s.Cosigned != nil && c.next.Cosigned.Checkpoint == s.Cosigned.Checkpoint && c.next.Tip.Checkpoint == s.Tip.Checkpoint
}

// storeRefreshes writes the times that are only in memory.
func (w *Witness) storeRefreshes() error {
	var writes []write
	for _, log := range w.logs.all() {
		log.swapping.Lock()
		defer log.swapping.Unlock()
		if !log.refreshedAt.IsZero() {
			writes, log.refreshedAt = append(writes, log.state.Load().put), time.Time{}
		}
	}
	if len(writes) == 0 {
		return nil
	}
	return w.store.commit(writes...)
}

// update asks decide for a change, and stores it unless the state has changed
// meanwhile, in which case it asks again. It returns the state that is on disk.
func (w *Witness) update(log *knownLog, decide func(*state) (change, error)) (*state, error) {
	for {
		seen := log.state.Load()
		c, err := decide(seen)
		if err != nil || c.next == nil {
			return seen, err
		}
		if w.config.stall != nil {
			w.config.stall()
		}
		swapped, err := w.swap(log, seen, c)
		if err != nil {
			return seen, err
		}
		if swapped {
			return c.next, nil
		}
	}
}

func (w *Witness) swap(log *knownLog, seen *state, c change) (bool, error) {
	log.swapping.Lock()
	defer log.swapping.Unlock()
	if log.state.Load() != seen {
		return false, nil
	}
	if log.refreshedAt = cmp.Or(log.refreshedAt, time.Now()); c.onlyRefreshes(seen) && time.Since(log.refreshedAt) < maxUnstored {
		log.state.Store(c.next)
		return true, nil
	}
	log.refreshedAt = time.Time{}
	// The commit point. If a failed commit did reach the disk, nothing was signed
	// for it, so the next may overwrite it and a restart may build on it.
	if err := w.store.commit(append(c.also, c.next.put)...); err != nil {
		return false, fmt.Errorf("storing the state of %s: %w", seen.label(), err)
	}
	log.state.Store(c.next)
	return true, nil
}

const maxLogs = 10_000

// registry finds logs. None is ever removed: added again, it could be forked.
type registry struct {
	// adding is held while a log is created, or given a URL and a tenant.
	adding sync.Mutex

	mu       sync.RWMutex
	byHash   map[checkpoint.Hash]*knownLog
	byTenant map[string]*knownLog
}

func (r *registry) insert(s *state) {
	log := &knownLog{limits: newLimits(s.QPD)}
	log.state.Store(s)
	r.index(log)
}

func (r *registry) index(log *knownLog) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byHash == nil {
		r.byHash, r.byTenant = map[checkpoint.Hash]*knownLog{}, map[string]*knownLog{}
	}
	s := log.state.Load()
	r.byHash[s.hash()] = log
	if s.Tenant != "" {
		r.byTenant[s.Tenant] = log
	}
}

func (r *registry) find(hash checkpoint.Hash) *knownLog {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byHash[hash]
}

// inDirectory finds a log by its origin's hash, or by its tenant.
func (r *registry) inDirectory(name string) *knownLog {
	if hash, err := checkpoint.ParseHash(name); err == nil && r.find(hash) != nil {
		return r.find(hash)
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.byTenant[name]
}

func (r *registry) all() []*knownLog {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.byHash))
}

// create stores a log that has one key and no head yet, unless its origin is known.
func (w *Witness) create(origin string, key verifierKey) (*knownLog, error) {
	s := newState(origin, key)
	err := w.createAll(s)
	return w.logs.find(s.hash()), err
}

// createAll stores all of the logs that are not known, or none.
func (w *Witness) createAll(states ...*state) error {
	w.logs.adding.Lock()
	defer w.logs.adding.Unlock()
	states = slices.DeleteFunc(states, func(s *state) bool { return w.logs.find(s.hash()) != nil })
	var writes []write
	for _, s := range states {
		if s.Keys[0].VKey.ed25519 == w.identity.Key {
			return errOwnKey
		}
		writes = append(writes, s.put)
	}
	if len(writes) == 0 {
		return nil
	}
	if len(w.logs.byHash)+len(states) > maxLogs { // only holders of adding write the map
		return fmt.Errorf("this witness has %d logs, and %d is its limit: run another", len(w.logs.byHash), maxLogs)
	}
	if err := w.store.commit(writes...); err != nil {
		return err
	}
	for _, s := range states {
		w.config.Logger.Info("witnessing a new log", "log", s.label(), "key", s.Keys[0].VKey.text)
		w.logs.insert(s)
	}
	return nil
}
