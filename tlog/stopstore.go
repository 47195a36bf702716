package tlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// stopState is a node's stop, with the newest tree that it has handed out.
type stopState struct {
	stop      *storage.Stop
	published checkpoint.Tree
}

// unrecordedStop reports whether the log is stopped, and the store has yet to learn of it as it stands.
func (l *Log) unrecordedStop() (stopState, bool) {
	now := stopState{l.stop.Load(), l.View().Tree}
	return now, now.stop != nil && now != l.recorded
}

// recordStop makes a stop outlast this process. It runs between commits, so it
// also accounts for the head of a commit that was under way when the log halted.
func (l *Log) recordStop() {
	now, due := l.unrecordedStop()
	if !due {
		return
	}
	err := l.store.Update(l.ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		if state == nil {
			return nil, nil
		}
		return withStop(ctx, l.store, *state, now.stop, now.published), nil
	})
	if err == nil {
		l.recorded = now
	}
}

// AddStop stops a log, which need not be open, on every node. In an empty store
// the stop stands for a log that is lost whole, so that no node starts it afresh.
func AddStop(ctx context.Context, store storage.Store, stop *storage.Stop) error {
	return store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		return withStop(ctx, store, *cmp.Or(state, new(storage.State)), stop), nil
	})
}

// withStop returns the change that adds a stop to a state, or nil if it adds nothing.
// The stricter stop stays. No head that either stop knows, or that is in signed, is
// forgotten: one that the store is not shown to cover becomes LastSigned or a [SignedRecord].
func withStop(ctx context.Context, store storage.Store, state storage.State, stop *storage.Stop, signed ...checkpoint.Tree) *storage.Change {
	for _, s := range []*storage.Stop{state.Stop, stop} {
		if s != nil && s.LastSigned != nil {
			signed = append(signed, *s.LastSigned)
		}
	}
	lacked, unreadable := uncovered(ctx, store, state.Tree, signed)
	change := &storage.Change{State: state}
	merged := *storage.Stricter(state.Stop, stop)
	change.State.Stop = &merged
	if merged.LiftedAtStart() {
		if len(lacked) > 0 {
			merged.LastSigned = new(slices.MaxFunc(lacked, func(a, b checkpoint.Tree) int { return cmp.Compare(a.Size, b.Size) }))
		} else if _, err := openStoredHead(state); err == nil {
			merged.LastSigned = &state.Tree // any node may have handed it out
		}
	}
	recorded, _ := SignedTrees(ctx, store) // writing one again does no harm
	for _, t := range slices.Concat(lacked, unreadable) {
		if !slices.Contains(recorded, t) && (merged.LastSigned == nil || *merged.LastSigned != t) {
			recorded, change.Records = append(recorded, t), append(change.Records, SignedRecord(t))
		}
	}
	if len(change.Records) == 0 && reflect.DeepEqual(state.Stop, &merged) {
		return nil
	}
	return change
}

// uncovered returns the signed trees that the stored one does not begin with, and
// those for which a failed read leaves that open.
func uncovered(ctx context.Context, store storage.Store, stored checkpoint.Tree, signed []checkpoint.Tree) (lacked, unreadable []checkpoint.Tree) {
	t, loadErr := loadTree(ctx, store, stored)
	for _, other := range signed {
		covered, err := other == stored, error(nil)
		if other.Size < stored.Size {
			if err = loadErr; err == nil {
				covered, err = t.covers(ctx, other)
			}
		}
		if err != nil {
			unreadable = append(unreadable, other)
		} else if !covered {
			lacked = append(lacked, other)
		}
	}
	return lacked, unreadable
}

// mayLift reports whether a start may sign t in spite of a recorded stop.
func mayLift(ctx context.Context, t *tree, stop *storage.Stop) bool {
	if !stop.LiftedAtStart() {
		return false
	}
	signed, err := SignedTrees(ctx, t.store)
	lacked, unreadable := uncovered(ctx, t.store, t.Tree, append(signed, *stop.LastSigned))
	return err == nil && len(lacked)+len(unreadable) == 0 && t.check(ctx) == nil
}

// CheckLastSigned records a stop in a store whose tree does not cover the head in
// a [Config.LastSignedFile]. The log need not be open. If the store has no log
// though a head was signed, the error matches [ErrNoLog].
func CheckLastSigned(ctx context.Context, store storage.Store, file string) error {
	last, err := ReadLastSigned(file)
	if last == nil {
		return err
	}
	return store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		if state == nil {
			return nil, fmt.Errorf("%w, but log %s was signed (%v)", ErrNoLog, last.LogID, last.Tree)
		}
		if head, err := state.TreeHead.UnverifiedHead(); err == nil && head.LogID != last.LogID {
			return nil, anotherLog(head.LogID, last.LogID)
		}
		if state.Tree == last.Tree {
			return nil, nil
		}
		var stop *storage.Stop
		t, err := loadTree(ctx, store, state.Tree)
		if err == nil {
			stop, err = stopUnlessCovered(ctx, t, last.Tree, time.Now())
		}
		if errors.Is(err, storage.ErrDamaged) {
			stop = damagedStop(err, last.Tree, time.Now())
		}
		if stop == nil {
			return nil, err
		}
		return withStop(ctx, store, *state, stop), nil
	})
}

const (
	// signedKind records hold a [signedTree], and are keyed by the first 63 bits of its root.
	signedKind    = "signed"
	signedVersion = 1
)

type signedTree struct {
	Version int `json:"version"`
	checkpoint.Tree
}

// SignedRecord says that the log signed a tree, which it must cover to be resumed.
func SignedRecord(tree checkpoint.Tree) storage.Record {
	value, _ := json.Marshal(signedTree{signedVersion, tree}) // numbers and hashes always encode
	return storage.Record{Kind: signedKind, Key: binary.BigEndian.Uint64(tree.Root[:]) >> 1, Value: value}
}

// SignedTrees returns the trees of every [SignedRecord] in a store.
func SignedTrees(ctx context.Context, store storage.Store) (trees []checkpoint.Tree, err error) {
	records, err := store.Records(ctx, signedKind, 0, math.MaxInt32)
	for _, record := range records {
		var signed signedTree
		if json.Unmarshal(record.Value, &signed) != nil || signed.Version != signedVersion {
			return nil, fmt.Errorf("a record of kind %q is damaged or from a later release", signedKind)
		}
		trees = append(trees, signed.Tree)
	}
	return trees, err
}
