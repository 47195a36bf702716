package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// One commit takes about this much.
const (
	commitLeaves      = 1 << 16
	commitRecordBytes = 2 << 20
)

// leafSource holds leaves that are known to be right.
type leafSource interface {
	Covers(context.Context, checkpoint.Tree) (bool, error)
	Leaves(ctx context.Context, from uint64, each func([]checkpoint.Hash) error) error
}

// filler grows a store to a signed state, in as many commits as that takes.
// Until the last, the stored state has no tree head, so no logd opens it.
type filler struct {
	ctx   context.Context
	store storage.Store
	// source names the kind of input, for the state in between.
	source string
	goal   storage.State
	// stored is the state that the next commit must find.
	stored *storage.State

	leaves      []checkpoint.Hash
	records     []storage.Record
	recordBytes int
}

// load reads the state to build on.
func (f *filler) load() error {
	state, err := f.store.State(f.ctx)
	if installation.HasTree(state) {
		f.stored = state
	}
	return err
}

func treeOf(state *storage.State) checkpoint.Tree {
	if state == nil {
		return checkpoint.EmptyTree()
	}
	return state.Tree
}

func isUnfinished(state *storage.State) bool {
	return state != nil && state.Stop.Is(storage.StopUnfinished)
}

// requireExtension fails unless the goal is the stored log, with from's leaves after those that it has.
func (f *filler) requireExtension(from leafSource) error {
	if f.stored == nil {
		return nil
	}
	// An unfinished state has the checkpoint that it was to reach.
	signed, err := f.stored.Checkpoint.UnverifiedHead()
	if err != nil {
		return fmt.Errorf("%w: the stored head: %w", storage.ErrDamaged, err)
	}
	covered, err := from.Covers(f.ctx, signed.Tree)
	if err != nil {
		return err
	}
	goal, _ := f.goal.Checkpoint.UnverifiedHead() // it has been opened, or just signed
	switch same := covered && signed.LogID == goal.LogID; {
	case isUnfinished(f.stored) && (!same || f.stored.Key != f.goal.Key || f.stored.Stop.Source != f.source):
		return fmt.Errorf("%s, of log %s (%v): run that one again, or import into an empty place", f.stored.Stop.Reason, signed.LogID, signed.Tree)
	case signed.LogID != goal.LogID:
		return fmt.Errorf("the log here is %s, and the one to import is %s: import it into another tenant or an empty place", signed.LogID, goal.LogID)
	case !same:
		return fmt.Errorf("%w: the leaves to import (%v) do not begin with those of the log here (%v). Nothing was changed", ErrMismatch, f.goal.Tree, signed.Tree)
	}
	return nil
}

// takeLeaves adds those that the store lacks. It calls begin once it is sure to write.
func (f *filler) takeLeaves(from leafSource, begin func(*filler) error) error {
	if err := f.requireExtension(from); err != nil {
		return err
	}
	if err := begin(f); err != nil {
		return err
	}
	return from.Leaves(f.ctx, treeOf(f.stored).Size, f.Leaves)
}

func doNothing(*filler) error { return nil }

// Leaves adds leaves at the end of the tree.
func (f *filler) Leaves(leaves []checkpoint.Hash) error {
	if f.leaves = append(f.leaves, leaves...); len(f.leaves) < commitLeaves {
		return nil
	}
	return f.flush()
}

// Record adds a record, or replaces one.
func (f *filler) Record(record storage.Record) error {
	if record.Kind == moveKind {
		return nil // it is about the store, not the log
	}
	f.records = append(f.records, record)
	if f.recordBytes += len(record.Kind) + len(record.Value); f.recordBytes < commitRecordBytes {
		return nil
	}
	return f.flush()
}

func (f *filler) flush() error {
	return f.commit(func(grown checkpoint.Tree) (storage.State, error) {
		return storage.State{Key: f.goal.Key, KeySince: f.goal.KeySince, Tree: grown, Checkpoint: f.goal.Checkpoint, Stop: unfinishedStop(f.source)}, nil
	})
}

// finish is the commit point: the store then holds a log that can be served.
func (f *filler) finish() error {
	return f.commit(func(grown checkpoint.Tree) (storage.State, error) {
		if grown != f.goal.Tree {
			return f.goal, fmt.Errorf("%w: the leaves give %v, but the signed head has %v", ErrMismatch, grown, f.goal.Tree)
		}
		return f.goal, nil
	})
}

func (f *filler) commit(stateFor func(grown checkpoint.Tree) (storage.State, error)) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	var change *storage.Change
	err := f.store.Update(f.ctx, func(ctx context.Context, current *storage.State) (_ *storage.Change, err error) {
		if !installation.HasTree(current) {
			current = nil
		}
		if !sameState(current, f.stored) {
			return nil, errors.New("the log changed during the import: stop every logd and any other import, and run it again")
		}
		if change, err = tlog.Graft(ctx, f.store, treeOf(current), f.leaves); err != nil {
			return nil, err
		}
		change.Records = f.records
		change.State, err = stateFor(change.State.Tree)
		return change, err
	})
	if err == nil {
		f.stored, f.leaves, f.records, f.recordBytes = &change.State, f.leaves[:0], nil, 0
	}
	return err
}

func sameState(a, b *storage.State) bool {
	if a == nil || b == nil {
		return a == b
	}
	sameStop := (a.Stop == nil) == (b.Stop == nil) && (a.Stop == nil || a.Stop.Kind == b.Stop.Kind && a.Stop.Reason == b.Stop.Reason)
	return a.Tree == b.Tree && a.Checkpoint == b.Checkpoint && sameStop
}
