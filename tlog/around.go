package tlog

import (
	"context"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// readKept returns the first limit kept trees of from up to but not including to leaves.
func readKept(ctx context.Context, store storage.Store, from, to uint64, limit int) ([]keptTree, error) {
	records, err := keptRecords(ctx, store, from, to, limit)
	if err != nil {
		return nil, err
	}
	return decodeAllKept(records)
}

func keptRecords(ctx context.Context, store storage.Store, from, to uint64, limit int) ([]storage.Record, error) {
	if from >= to {
		return nil, nil
	}
	records, err := store.Records(ctx, keptKind, from, int(min(uint64(limit), to-from)))
	return slices.DeleteFunc(records, func(record storage.Record) bool { return record.Key >= to }), err
}

// lastKeptRecords is keptRecords for the last limit of them. A store reads only upwards, so it halves the range.
func lastKeptRecords(ctx context.Context, store storage.Store, from, to uint64, limit int) ([]storage.Record, error) {
	records, err := keptRecords(ctx, store, from, to, limit+1)
	if err != nil || len(records) <= limit {
		return records, err
	}
	from = records[1].Key
	middle := from + (to-from)/2
	upper, err := lastKeptRecords(ctx, store, middle, to, limit)
	if err != nil || len(upper) == limit {
		return upper, err
	}
	lower, err := lastKeptRecords(ctx, store, from, middle, limit-len(upper))
	return append(lower, upper...), err
}

func decodeAllKept(records []storage.Record) (trees []keptTree, err error) {
	trees = make([]keptTree, len(records))
	for i, record := range records {
		if trees[i], err = decodeKept(record); err != nil {
			return nil, err
		}
	}
	return trees, nil
}

// kept leaves out larger trees than the view's, whose commit may not be durable.
func (v *View) kept(ctx context.Context, fromSize uint64, limit int) ([]keptTree, error) {
	trees, err := readKept(ctx, v.log.store, fromSize, v.Tree.Size+1, limit)
	return trees, v.log.haltIfDamaged(err)
}

// History returns up to limit kept trees of fromSize or more leaves, smallest first, as
// first signed. The log keeps about one for each minute in which it grew.
func (v *View) History(ctx context.Context, fromSize uint64, limit int) (heads []checkpoint.SignedHead, err error) {
	trees, err := v.kept(ctx, max(fromSize, 1), limit)
	for _, tree := range trees {
		heads = append(heads, tree.first)
	}
	return heads, err
}

// SplitAt returns the size that parts the kept trees first signed before at from the others, which
// have that size or more. The view's own tree is among the others. It is a binary search.
func (v *View) SplitAt(ctx context.Context, at time.Time) (uint64, error) {
	low, high := uint64(0), v.Tree.Size
	for low < high {
		middle := low + (high-low)/2
		trees, err := v.kept(ctx, middle, 1)
		switch {
		case err != nil:
			return 0, err
		case len(trees) > 0 && trees[0].first.Time.Before(at):
			low = min(trees[0].size()+1, high)
		default:
			high = middle
		}
	}
	return low, nil
}

// HeadsBelow returns the heads of the largest limit kept trees below a size, smallest first.
// A tree has two: as first signed, with its earliest cosignatures, and as last signed while
// it was the newest, with its latest.
func (v *View) HeadsBelow(ctx context.Context, size uint64, limit int) ([]checkpoint.SignedHead, error) {
	var trees []keptTree
	records, err := lastKeptRecords(ctx, v.log.store, 0, min(size, v.Tree.Size), limit)
	if err == nil {
		trees, err = decodeAllKept(records)
	}
	return v.log.history.copy().formsOf(trees), v.log.haltIfDamaged(err)
}

// HeadsFrom is [View.HeadsBelow] for the smallest limit kept trees of that size or more. Where
// those end it adds the largest tree that has a quorum, and the view's own.
func (v *View) HeadsFrom(ctx context.Context, size uint64, limit int) ([]checkpoint.SignedHead, error) {
	trees, err := readKept(ctx, v.log.store, size, v.Tree.Size, limit)
	known := v.log.history.copy()
	if err != nil || len(trees) == limit || size > v.Tree.Size {
		return known.formsOf(trees), v.log.haltIfDamaged(err)
	}
	if len(trees) > 0 {
		size = trees[len(trees)-1].size() + 1
	}
	if witnessed := known.witnessed.size(); max(size, 1) <= witnessed && witnessed < v.Tree.Size {
		trees = append(trees, known.witnessed)
	}
	return known.formsOf(append(trees, keptTree{first: v.SignedHead, last: v.SignedHead})), nil
}

// formsOf adds the cosignatures that have yet to be written.
func (k *knownTrees) formsOf(trees []keptTree) (heads []checkpoint.SignedHead) {
	for _, tree := range trees {
		heads = append(heads, k.known(tree).forms()...)
	}
	return heads
}
