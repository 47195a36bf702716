package recovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	lookupsAtOnce  = 16 * storage.TileWidth
	maxIndexFaults = 20
)

var errEnoughFaults = errors.New("the check of the index ends here: there may be more")

// indexChecker is a store whose index lies in files of its own.
type indexChecker interface {
	CheckIndex(context.Context) (faults []string, err error)
}

// lookups asks a store for each of its leaves.
type lookups struct {
	store   storage.Store
	next    uint64
	pending []checkpoint.Hash
	faults  []string
}

// checkIndex requires that each leaf is found at its first index.
func checkIndex(ctx context.Context, store storage.Store, snapshot *tlog.Snapshot) ([]string, error) {
	if files, ok := store.(indexChecker); ok {
		return files.CheckIndex(ctx)
	}
	l := &lookups{store: store}
	err := snapshot.Leaves(ctx, 0, func(leaves []checkpoint.Hash) error {
		if l.pending = append(l.pending, leaves...); len(l.pending) < lookupsAtOnce && l.next+uint64(len(l.pending)) < snapshot.Head.Tree.Size {
			return nil
		}
		return l.ask(ctx)
	})
	if errors.Is(err, errEnoughFaults) {
		return append(l.faults, err.Error()), nil
	}
	return l.faults, err
}

// ask allows an earlier index for a repeated leaf. If that is not the first, the first fails.
func (l *lookups) ask(ctx context.Context) error {
	found, err := l.store.Find(ctx, l.pending)
	if err != nil {
		return fmt.Errorf("the index, for leaves %d to %d: %w", l.next, l.next+uint64(len(l.pending))-1, err)
	}
	for i, at := range found {
		index := l.next + uint64(i)
		right := at == index
		if at < index {
			tile, err := l.store.ReadTile(ctx, storage.TileID{Index: at / storage.TileWidth})
			if err != nil {
				return err
			}
			right = tile[at%storage.TileWidth] == l.pending[i]
		}
		switch {
		case right:
		case len(l.faults) == maxIndexFaults:
			return errEnoughFaults
		case at == storage.Absent:
			l.faults = append(l.faults, fmt.Sprintf("the index lacks leaf %d (%s)", index, l.pending[i]))
		default:
			l.faults = append(l.faults, fmt.Sprintf("the index puts leaf %d (%s) at %d", index, l.pending[i], at))
		}
	}
	l.next, l.pending = l.next+uint64(len(l.pending)), l.pending[:0]
	return nil
}
