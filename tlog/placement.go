package tlog

import (
	"context"
	"errors"
	"fmt"

	"github.com/transparency-dev/merkle/compact"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// placement decides which leaves one commit adds, and each entry's index.
type placement struct {
	stored *reader
	// first is the first occurrence of each hash in play that has one.
	first map[checkpoint.Hash]uint64
	added []checkpoint.Hash
}

// place sets each request's indexes, or its error if a slot is taken or the quota
// is spent, and returns the leaves to add to t.
func place(ctx context.Context, t *tree, requests []*request, allowed allowance) ([]checkpoint.Hash, error) {
	var hashes []checkpoint.Hash
	for _, r := range requests {
		for _, e := range r.entries {
			hashes = append(hashes, e.Leaf)
			if e.Slot != nil {
				hashes = append(hashes, *e.Slot)
			}
		}
	}
	found, err := t.store.Find(ctx, hashes)
	if err != nil {
		return nil, err
	}
	p := placement{
		stored: t.reader(ctx),
		first:  make(map[checkpoint.Hash]uint64, len(hashes)),
		added:  make([]checkpoint.Hash, 0, len(hashes)),
	}
	for i, index := range found {
		if index != storage.Absent {
			p.first[hashes[i]] = index
		}
	}
	for _, r := range requests {
		before := p.size()
		r.indexes, r.err = p.placeAll(r.entries)
		if _, conflict := errors.AsType[*SlotConflictError](r.err); r.err != nil && !conflict {
			return nil, r.err
		}
		if refusal := allowed.check(before, p.size()); refusal != nil {
			p.truncate(before)
			r.indexes, r.err = nil, refusal
		}
	}
	return p.added, nil
}

// placeAll places every entry or none.
func (p *placement) placeAll(entries []Entry) ([]uint64, error) {
	before := p.size()
	indexes := make([]uint64, len(entries))
	for i, e := range entries {
		if e.Slot == nil {
			indexes[i] = p.findOrAdd(e.Leaf)
			continue
		}
		indexes[i] = p.findOrAdd(*e.Slot) + 1
		if indexes[i] == p.size() {
			p.add(e.Leaf)
			continue
		}
		holds, err := p.leaf(indexes[i])
		if err == nil && holds != e.Leaf {
			err = &SlotConflictError{Entry: i, Slot: *e.Slot, Holds: holds}
		}
		if err != nil {
			p.truncate(before)
			return nil, err
		}
	}
	return indexes, nil
}

func (p *placement) size() uint64 { return p.stored.tree.Size + uint64(len(p.added)) }

func (p *placement) findOrAdd(hash checkpoint.Hash) uint64 {
	if index, ok := p.first[hash]; ok {
		return index
	}
	p.add(hash)
	return p.size() - 1
}

func (p *placement) add(hash checkpoint.Hash) {
	if _, ok := p.first[hash]; !ok {
		p.first[hash] = p.size()
	}
	p.added = append(p.added, hash)
}

func (p *placement) leaf(index uint64) (checkpoint.Hash, error) {
	if stored := p.stored.tree.Size; index >= stored {
		return p.added[index-stored], nil
	}
	return p.stored.node(compact.NewNodeID(0, index))
}

func (p *placement) truncate(size uint64) {
	keep := size - p.stored.tree.Size
	for _, hash := range p.added[keep:] {
		if p.first[hash] >= size {
			delete(p.first, hash)
		}
	}
	p.added = p.added[:keep]
}

// allowance is how far a tree may grow in the current month.
type allowance struct {
	monthStart uint64
	quota      uint64 // 0 if there is none
}

func (l *Log) allowance(base *View) allowance {
	a := allowance{monthStart: base.Tree.Size}
	if l.quota == nil {
		return a
	}
	a.quota = l.quota()
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	if monthKey(l.now()) <= l.history.month {
		a.monthStart = min(a.monthStart, l.history.monthStart)
	}
	return a
}

// check lets a request that adds nothing through, so that a retry still gets its proof.
func (a allowance) check(sizeBefore, sizeAfter uint64) error {
	if a.quota == 0 || sizeAfter == sizeBefore || sizeAfter-a.monthStart <= a.quota {
		return nil
	}
	return fmt.Errorf("%w: the log has gained %d of its %d leaves this month, and this request would add %d; nothing was appended",
		ErrQuota, sizeBefore-a.monthStart, a.quota, sizeAfter-sizeBefore)
}
