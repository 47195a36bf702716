package tlog

import (
	"context"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// maxKnownTrails costs about 3 MB.
	maxKnownTrails = 1 << 16
	// maxCatchUp is how many leaves are read sooner than looking the lengths up again.
	maxCatchUp = 32 * tileWidth
)

// trailLengths remembers the lengths of some trails in one tree. They are used only for a tree that
// extends it, so neither a failed commit nor another node's can make them wrong.
type trailLengths struct {
	tree  checkpoint.Tree
	known map[checkpoint.Trail]uint64
}

// fill sets the length in t of each trail in lengths.
func (k *trailLengths) fill(ctx context.Context, t *tree, lengths map[checkpoint.Trail]uint64) error {
	if err := k.catchUp(ctx, t); err != nil {
		return err
	}
	var unknown []trust.TrailAt
	for trail := range lengths {
		length, ok := k.known[trail]
		if lengths[trail] = length; !ok {
			unknown = append(unknown, trust.TrailAt{Trail: trail, Size: t.Size})
		}
	}
	found, err := trust.TrailLookup{Find: t.findLogged}.Lengths(ctx, unknown...)
	if err != nil {
		return err
	}
	for i, length := range found {
		lengths[unknown[i].Trail] = length
	}
	k.keep(t.Tree, lengths)
	return nil
}

// catchUp makes what is known true of t.
func (k *trailLengths) catchUp(ctx context.Context, t *tree) (err error) {
	from, known := k.tree, k.known
	if from == t.Tree && known != nil {
		return nil
	}
	k.tree, k.known = t.Tree, map[checkpoint.Trail]uint64{}
	if len(known) == 0 || from.Size+maxCatchUp < t.Size {
		return nil
	}
	if extends, err := t.covers(ctx, from); err != nil || !extends {
		return err
	}
	err = t.reader(ctx).hashes(0, from.Size, t.Size, func(leaves []checkpoint.Hash) error {
		for _, leaf := range leaves {
			if marker, ok := checkpoint.ParseMarker(leaf); ok {
				if length, ok := known[marker.Trail]; ok {
					known[marker.Trail] = max(length, marker.Position)
				}
			}
		}
		return nil
	})
	if err == nil {
		k.known = known
	}
	return err
}

// keep takes in a tree that extends the last one filled for, in which only the trails in lengths have grown.
func (k *trailLengths) keep(to checkpoint.Tree, lengths map[checkpoint.Trail]uint64) {
	if len(lengths) == 0 {
		return
	}
	if len(k.known)+len(lengths) > maxKnownTrails {
		clear(k.known)
	}
	k.tree = to
	maps.Copy(k.known, lengths)
}

// findLogged returns the first index of each of hashes that the store has.
func (t *tree) findLogged(ctx context.Context, hashes []checkpoint.Hash) (map[checkpoint.Hash]uint64, error) {
	logged := map[checkpoint.Hash]uint64{}
	for some := range slices.Chunk(hashes, wire.MaxBatch) {
		found, err := t.store.Find(ctx, some)
		if err != nil {
			return nil, err
		}
		for i, index := range found {
			if index != storage.Absent {
				logged[some[i]] = index
			}
		}
	}
	return logged, nil
}
