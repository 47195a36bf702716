// Package judge holds a log to its promises, for every fault test: each
// acknowledged leaf is at its index, each head handed out is in the final tree,
// no leaf was called absent from a tree that holds it, no signer's time went back,
// and each trail's positions are dense and hold the leaves that were acknowledged at them.
package judge

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/transparency-dev/merkle/compact"
	"github.com/transparency-dev/merkle/rfc6962"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Judge collects what a log has said. It is safe for concurrent use.
type Judge struct {
	mu      sync.Mutex
	indexes map[checkpoint.Hash]uint64
	roots   map[uint64]checkpoint.Hash
	absent  map[checkpoint.Hash]uint64 // the largest size without each leaf
	times   map[string]time.Time
	// positions has the acknowledged position of each leaf in each trail.
	positions map[trailLeaf]uint64
	broken    error
}

type trailLeaf struct {
	trail checkpoint.Trail
	leaf  checkpoint.Hash
}

// New returns a judge that has heard nothing.
func New() *Judge {
	return &Judge{
		indexes: map[checkpoint.Hash]uint64{}, roots: map[uint64]checkpoint.Hash{},
		absent: map[checkpoint.Hash]uint64{}, times: map[string]time.Time{}, positions: map[trailLeaf]uint64{},
	}
}

// Acknowledged records the index that the log gave a leaf.
func (j *Judge) Acknowledged(leaf checkpoint.Hash, index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if first, ok := j.indexes[leaf]; ok && first != index && j.broken == nil {
		j.broken = fmt.Errorf("leaf %s got index %d and then %d", leaf, first, index)
	}
	j.indexes[leaf] = index
}

// Entered records the position that the log gave a leaf in the trail with that id.
func (j *Judge) Entered(trailID, leaf checkpoint.Hash, position uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	entry := trailLeaf{checkpoint.TrailOf(trailID), leaf}
	if first, ok := j.positions[entry]; ok && first != position && j.broken == nil {
		j.broken = fmt.Errorf("leaf %s got position %d and then %d", leaf, first, position)
	}
	j.positions[entry] = position
}

// Signed records a head that the log handed out.
func (j *Judge) Signed(tree checkpoint.Tree) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if root, ok := j.roots[tree.Size]; ok && root != tree.Root && j.broken == nil {
		j.broken = fmt.Errorf("size %d was signed with two roots", tree.Size)
	}
	j.roots[tree.Size] = tree.Root
}

// Absent records the log's word that a leaf is not among its first size.
func (j *Judge) Absent(leaf checkpoint.Hash, size uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.absent[leaf] = max(j.absent[leaf], size)
}

// Dated records a time that was signed after all that the same signer was heard to sign before.
func (j *Judge) Dated(signer string, at time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if last := j.times[signer]; at.Before(last) && j.broken == nil {
		j.broken = fmt.Errorf("%s signed %v after %v", signer, at, last)
	}
	j.times[signer] = at
}

// Count returns how many leaves were acknowledged.
func (j *Judge) Count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.indexes)
}

// Verdict compares all that was said with the log's final leaves, of which only a new entry of a trail may repeat one.
func (j *Judge) Verdict(leaves []checkpoint.Hash) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for leaf, index := range j.indexes {
		if index >= uint64(len(leaves)) || leaves[index] != leaf {
			return fmt.Errorf("leaf %s was acknowledged at %d, and is not there among %d leaves", leaf, index, len(leaves))
		}
	}
	// A head that could not be read is heard as this size, with no root.
	if root, ok := j.roots[0]; ok && root != checkpoint.EmptyTree().Root {
		return errors.New("the head signed at size 0 is not the empty tree")
	}
	for size := range j.roots {
		if size > uint64(len(leaves)) {
			return fmt.Errorf("size %d was signed, and only %d leaves are left", size, len(leaves))
		}
	}
	inEntry, err := j.judgeTrails(leaves)
	if err != nil {
		return err
	}
	return errors.Join(j.broken, j.replay(leaves, inEntry))
}

// judgeTrails returns which leaves are the slot or the leaf of an entry. It shares no rule with the log's own scanner.
func (j *Judge) judgeTrails(leaves []checkpoint.Hash) (inEntry []bool, err error) {
	inEntry = make([]bool, len(leaves))
	lengths, positions := map[checkpoint.Trail]uint64{}, map[trailLeaf]uint64{}
	for i := range leaves {
		marker, ok := checkpoint.ParseMarker(leaves[i])
		if !ok {
			continue
		}
		if lengths[marker.Trail]++; marker.Position != lengths[marker.Trail] {
			return nil, fmt.Errorf("the marker at %d has position %d, where %d was due", i, marker.Position, lengths[marker.Trail])
		}
		at := marker.LeafIndex(uint64(i))
		if inEntry[i] || at >= uint64(len(leaves)) {
			return nil, fmt.Errorf("the entry at or before %d is cut short", i)
		}
		entry := trailLeaf{marker.Trail, leaves[at]}
		if positions[entry] != 0 {
			return nil, fmt.Errorf("leaf %s is entered again at %d", entry.leaf, at)
		}
		positions[entry], inEntry[i+1], inEntry[at] = marker.Position, true, true
	}
	for entry, position := range j.positions {
		if position == 0 || positions[entry] != position {
			return nil, fmt.Errorf("leaf %s was acknowledged at position %d, and has %d", entry.leaf, position, positions[entry])
		}
	}
	return inEntry, nil
}

func (j *Judge) replay(leaves []checkpoint.Hash, inEntry []bool) error {
	tree := (&compact.RangeFactory{Hash: rfc6962.DefaultHasher.HashChildren}).NewEmptyRange(0)
	seen := make(map[checkpoint.Hash]bool, len(leaves))
	for i := range leaves {
		if seen[leaves[i]] && !inEntry[i] {
			return fmt.Errorf("leaf %s is logged again at %d", leaves[i], i)
		}
		seen[leaves[i]] = true
		if size := j.absent[leaves[i]]; uint64(i) < size {
			return fmt.Errorf("leaf %s is at %d, and was called absent at size %d", leaves[i], i, size)
		}
		if err := tree.Append(leaves[i][:], nil); err != nil {
			return err
		}
		if signed, ok := j.roots[tree.End()]; ok {
			if root, err := tree.GetRootHash(nil); err != nil || checkpoint.Hash(root) != signed {
				return fmt.Errorf("the head signed at size %d is not in the final tree", tree.End())
			}
		}
	}
	return nil
}
