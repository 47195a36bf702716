package witness

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

// state is all that the witness knows of one log. A published one is never changed.
type state struct {
	// Origin is empty for an agent-custody log with no id, which is known by its one key.
	Origin    string       `json:"origin"`
	Keys      []trustedKey `json:"keys"`
	Handovers []handover   `json:"handovers,omitempty"`
	// URLs are those at which the log has answered a poll. No other log may answer there.
	URLs []string `json:"urls,omitempty"`
	// Tenant is the log's directory on the witness host.
	Tenant string `json:"tenant,omitempty"`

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
	logstate.Head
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
		return "no id, key " + printable.Short(s.Keys[0].VKey.plain.ID())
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

// knownLog holds the state of one log, as it is on disk.
type knownLog struct {
	state atomic.Pointer[state]
	// swapping is held from the comparison until the commit is synced.
	swapping sync.Mutex
}

// change is a state to be stored, with whatever must be stored along with it.
type change struct {
	next *state
	also []write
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
	// The commit point. If a failed commit did reach the disk, nothing was signed
	// for it, so the next may overwrite it and a restart may build on it.
	if err := w.store.commit(append(c.also, c.next.put)...); err != nil {
		return false, fmt.Errorf("storing the state of %s: %w", seen.label(), err)
	}
	log.state.Store(c.next)
	return true, nil
}
