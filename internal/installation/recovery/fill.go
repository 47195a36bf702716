package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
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
	db    *installation.Database
	name  string
	store storage.Store
	// source names the kind of input, for the state in between.
	source string
	goal   storage.State
	// stored is the state that the next commit must find.
	stored *storage.State
	// remarks go into the result.
	remarks []string

	leaves      []checkpoint.Hash
	records     []storage.Record
	recordBytes int
}

// fill lends use the filler of one log, and describes what use has left in the store.
func fill(ctx context.Context, db *installation.Database, name, source string, use func(*filler) error) (result Result, err error) {
	err = db.With(name, func(store storage.Store) error {
		f := &filler{ctx: ctx, db: db, name: name, store: store, source: source}
		state, err := store.State(ctx)
		if err != nil {
			return err
		}
		if installation.HasTree(state) {
			f.stored = state
		}
		if err := use(f); err != nil {
			return err
		}
		result = resultOf(name, *f.stored)
		result.Remarks = f.remarks
		return nil
	})
	return result, err
}

func (f *filler) remark(format string, args ...any) {
	f.remarks = append(f.remarks, fmt.Sprintf(format, args...))
}

// setCopyOf makes the goal a read-only copy of state.
func (f *filler) setCopyOf(state storage.State) {
	f.goal, f.records = state, signedBefore(state.Stop)
	f.goal.Stop = stopForCopy(state.Stop)
}

func treeOf(state *storage.State) checkpoint.Tree {
	if state == nil {
		return checkpoint.EmptyTree()
	}
	return state.Tree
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

// takeLeaves adds those that the store lacks.
func (f *filler) takeLeaves(from leafSource) error {
	if err := f.requireExtension(from); err != nil {
		return err
	}
	// A whole installation brings its own register.
	if f.name != tenant.Default && f.source != wholeSource {
		if err := f.registerTenant(); err != nil {
			return err
		}
	}
	return from.Leaves(f.ctx, treeOf(f.stored).Size, f.Leaves)
}

// registerTenant registers a tenant's tree as it is begun, so that no logd begins another under its id.
func (f *filler) registerTenant() error {
	register, err := f.db.OpenRegister(f.ctx)
	if err != nil {
		return err
	}
	if _, err := register.Add(f.ctx, actor, f.name, resultOf(f.name, f.goal).Head.LogID); err != nil {
		return err
	}
	// In this order, a crash leaves no tenant that seems to have lost its tree.
	if err := f.flush(); err != nil {
		return err
	}
	return register.RecordTree(f.ctx, f.name)
}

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
		onto := cmp.Or(current, &storage.State{Tree: checkpoint.EmptyTree()})
		if change, err = tlog.AddLeaves(ctx, f.store, *onto, f.leaves); err != nil {
			return nil, err
		}
		grown := change.State
		change.State, err = stateFor(grown.Tree)
		change.State.Free, change.State.LateSum = grown.Free, grown.LateSum
		change.Records = append(change.Records, f.records...)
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

var errChanged = errors.New("the source changed while it was read: stop whatever writes to it, and run the import again")

// scanner reads leaves from files, from the first on.
type scanner func(each func([]checkpoint.Hash) error) error

// fileLeaves is a [leafSource] in files. A leaf cannot be taken out of a store
// again, so the files are read once to be judged, and again to be copied.
type fileLeaves struct {
	scan scanner
	tree checkpoint.Tree
	// roots has the root at the end of each commit, and at the sizes that were asked for.
	roots  map[uint64]checkpoint.Hash
	tagged tagCount
}

// scanLeaves reads all the leaves. It makes Covers quick for the given sizes.
func scanLeaves(ctx context.Context, scan scanner, sizes ...uint64) (*fileLeaves, error) {
	s := &fileLeaves{scan: scan, roots: map[uint64]checkpoint.Hash{0: checkpoint.EmptyTree().Root}}
	wanted := map[uint64]bool{}
	for _, size := range sizes {
		wanted[size] = true
	}
	var read checkpoint.TreeBuilder
	err := scan(func(leaves []checkpoint.Hash) error {
		s.tagged.add(leaves)
		for _, leaf := range leaves {
			if read.Add(leaf); read.Size()%commitLeaves == 0 || wanted[read.Size()] {
				s.roots[read.Size()] = read.Tree().Root
			}
		}
		return ctx.Err()
	})
	s.tree = read.Tree()
	s.roots[s.tree.Size] = s.tree.Root
	return s, err
}

func (s *fileLeaves) Covers(ctx context.Context, other checkpoint.Tree) (bool, error) {
	if _, known := s.roots[other.Size]; !known && other.Size < s.tree.Size {
		again, err := scanLeaves(ctx, s.scan, other.Size)
		if err == nil && again.tree != s.tree {
			err = errChanged
		}
		if err != nil {
			return false, err
		}
		s.roots[other.Size] = again.roots[other.Size]
	}
	return other.Size <= s.tree.Size && s.roots[other.Size] == other.Root, nil
}

func (s *fileLeaves) Leaves(ctx context.Context, from uint64, each func([]checkpoint.Hash) error) error {
	var batch []checkpoint.Hash
	var read checkpoint.TreeBuilder
	release := func() error {
		if root, known := s.roots[read.Size()]; !known || root != read.Tree().Root {
			return errChanged
		}
		err := each(batch)
		batch = batch[:0]
		return err
	}
	err := s.scan(func(leaves []checkpoint.Hash) error {
		for _, leaf := range leaves {
			if read.Add(leaf); read.Size() > from {
				batch = append(batch, leaf)
			}
			if read.Size()%commitLeaves == 0 {
				if err := release(); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	})
	if err == nil && read.Size() != s.tree.Size {
		err = errChanged
	}
	if err != nil {
		return err
	}
	return release()
}
