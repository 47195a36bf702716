package tlog

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// lateKind records list, as 8-byte indexes, the entries of trails that are not their leaf's first
// occurrence, and so cannot be found by its hash. They follow from the leaves: see [AddLeaves].
const lateKind = "late-entry"

// lateKeys returns the key for a leaf's first entry in any trail, and the key for a further one in this trail.
// Both begin with the leaf's first index, so that entering an old log in order touches few pages.
// Entries that share a key are told apart by the tree.
func lateKeys(first uint64, leaf checkpoint.Hash, trail checkpoint.Trail) [2]uint64 {
	sum, start := sha256.Sum256(append(leaf[:], trail[:]...)), first<<33>>1
	return [2]uint64{start, start | uint64(binary.BigEndian.Uint32(sum[:]))}
}

// lateEntries are the records of lateKind that are in play in one commit.
type lateEntries struct {
	indexes map[uint64][]uint64
	// added has the key of each index that the commit adds, in order.
	added []uint64
	// sum is what they add to [storage.State.LateSum]: each index, and its key.
	sum uint64
}

func decodeLate(record storage.Record) ([]uint64, error) {
	indexes := make([]uint64, len(record.Value)/8)
	if read, _ := binary.Decode(record.Value, binary.BigEndian, indexes); read != len(record.Value) {
		return nil, fmt.Errorf("%w: record %d of the trails' late entries is not a list of numbers", storage.ErrDamaged, record.Key)
	}
	return indexes, nil
}

// HasLateEntries reports whether the store still has the records of the snapshot's late entries as they were written.
func (s *Snapshot) HasLateEntries(ctx context.Context) (bool, error) {
	var sum uint64
	err := eachRecord(ctx, s.tree.store, lateKind, func(record storage.Record) error {
		indexes, err := decodeLate(record)
		for _, index := range indexes {
			if index < s.tree.Size {
				sum += record.Key + index
			}
		}
		return err
	})
	return sum == s.State.LateSum, err
}

// load reads the records that have keys. Neighbours share a query.
func (l *lateEntries) load(ctx context.Context, store storage.Store, keys []uint64) error {
	l.indexes = map[uint64][]uint64{}
	for slices.Sort(keys); len(keys) > 0; {
		limit := min(len(keys), recordPage)
		records, err := store.Records(ctx, lateKind, keys[0], limit)
		if err != nil {
			return err
		}
		for _, record := range records {
			if l.indexes[record.Key], err = decodeLate(record); err != nil {
				return err
			}
		}
		if len(records) < limit {
			break
		}
		next, _ := slices.BinarySearch(keys, records[limit-1].Key+1)
		keys = keys[next:]
	}
	return nil
}

func (l *lateEntries) add(key, index uint64) {
	l.indexes[key], l.added = append(l.indexes[key], index), append(l.added, key)
	l.sum += key + index
}

// truncate takes back what was added from the index size on.
func (l *lateEntries) truncate(size uint64) {
	for _, key := range slices.Backward(l.added) {
		indexes := l.indexes[key]
		if indexes[len(indexes)-1] < size {
			return
		}
		l.sum -= key + indexes[len(indexes)-1]
		l.indexes[key], l.added = indexes[:len(indexes)-1], l.added[:len(l.added)-1]
	}
}

// records returns those that have changed.
func (l *lateEntries) records() (records []storage.Record) {
	for _, key := range slices.Compact(slices.Sorted(slices.Values(l.added))) {
		value, _ := binary.Append(nil, binary.BigEndian, l.indexes[key]) // numbers always encode
		records = append(records, storage.Record{Kind: lateKind, Key: key, Value: value})
	}
	return records
}

// readTrails reads what it takes to place the requests' entries in their trails.
func (p *placement) readTrails(known *trailLengths, requests []*request) error {
	p.lengths = map[checkpoint.Trail]uint64{}
	var keys []uint64
	for _, r := range requests {
		for _, e := range r.entries {
			if e.Trail != nil {
				trail := checkpoint.TrailOf(*e.Trail)
				p.lengths[trail], keys = 0, p.appendLateKeys(keys, e.Leaf, trail)
			}
		}
	}
	if err := known.fill(p.stored.ctx, p.stored.tree, p.lengths); err != nil {
		return err
	}
	return p.late.load(p.stored.ctx, p.stored.tree.store, keys)
}

func (p *placement) appendLateKeys(keys []uint64, leaf checkpoint.Hash, trail checkpoint.Trail) []uint64 {
	first, logged := p.first[leaf]
	if !logged {
		return keys
	}
	both := lateKeys(first, leaf, trail)
	return append(keys, both[:]...)
}

// position returns where leaf is in trail, or 0, and whether it is in any trail.
func (p *placement) position(leaf checkpoint.Hash, trail checkpoint.Trail) (position uint64, entered bool, err error) {
	first, logged := p.first[leaf]
	if !logged {
		return 0, false, nil
	}
	keys := lateKeys(first, leaf, trail)
	for _, index := range slices.Concat([]uint64{first}, p.late.indexes[keys[0]], p.late.indexes[keys[1]]) {
		entry, ok, err := p.entryAt(index)
		if err != nil {
			return 0, false, err
		}
		if ok = ok && entry.Leaf == leaf; ok && entry.Trail == trail {
			return entry.Position, true, nil
		}
		entered = entered || ok
	}
	return 0, entered, nil
}

// entryAt returns the entry of a trail whose leaf is at index, if there is one.
func (p *placement) entryAt(index uint64) (entry checkpoint.TrailEntry, ok bool, err error) {
	for back := uint64(1); back <= min(2, index) && index < p.size(); back++ {
		before, err := p.leaf(index - back)
		if err != nil {
			return entry, false, err
		}
		if marker, ok := checkpoint.ParseMarker(before); ok && marker.LeafIndex(index-back) == index {
			leaf, err := p.leaf(index)
			return checkpoint.TrailEntry{Marker: marker, Index: index, Leaf: leaf}, true, err
		}
	}
	return entry, false, nil
}

// account takes note of an entry that was just added. anchor is the leaf after its marker, and
// entered says that another trail has its leaf.
//
// A marker is free. So are the copies that bring a logged leaf into its first trail, but not
// into further ones, or one leaf could grow the log without end.
func (p *placement) account(entry checkpoint.TrailEntry, anchor checkpoint.Hash, entered bool) {
	p.free++
	first := p.first[entry.Leaf]
	if first == entry.Index {
		return
	}
	keys := lateKeys(first, entry.Leaf, entry.Trail)
	if entered {
		p.late.add(keys[1], entry.Index)
		return
	}
	p.late.add(keys[0], entry.Index)
	if p.first[anchor] < entry.MarkerIndex() {
		p.free += entry.Index - entry.MarkerIndex()
	}
}

// replay accounts for the entries that end in leaves, as the commits that first wrote them did.
func replay(ctx context.Context, t *tree, leaves []checkpoint.Hash) (*placement, error) {
	read := placement{stored: t.reader(ctx), added: leaves}
	var entries []checkpoint.TrailEntry
	var hashes []checkpoint.Hash // each entry's anchor and leaf
	for index := t.Size; index < read.size(); index++ {
		entry, ok, err := read.entryAt(index)
		if ok && err == nil {
			var anchor checkpoint.Hash
			anchor, err = read.leaf(entry.MarkerIndex() + 1)
			entries, hashes = append(entries, entry), append(hashes, anchor, entry.Leaf)
		}
		if err != nil {
			return nil, err
		}
	}
	if entries == nil {
		return &read, nil
	}
	p, err := newPlacement(ctx, t, hashes)
	if err != nil {
		return nil, err
	}
	for _, leaf := range leaves {
		p.add(leaf)
	}
	var keys []uint64
	for _, entry := range entries {
		if p.first[entry.Leaf] < entry.Index {
			keys = p.appendLateKeys(keys, entry.Leaf, entry.Trail)
		}
	}
	if err := p.late.load(ctx, t.store, keys); err != nil {
		return nil, err
	}
	for i, entry := range entries {
		_, entered, err := p.position(entry.Leaf, entry.Trail)
		if err != nil {
			return nil, err
		}
		p.account(entry, hashes[2*i], entered)
	}
	return p, nil
}
