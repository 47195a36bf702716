package tlog

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

// A copy is a store that holds the leaves and the kept heads of a log which signs elsewhere.
// The head in its state vouches for its leaves, and may have more than the store does so far.

// copyCachedTiles is small, since a witness may have many copies open.
const copyCachedTiles = 128

func copyStop() *storage.Stop {
	return &storage.Stop{Kind: storage.StopCopy, Reason: "it is a copy of a log, and has no key"}
}

// CopyLeaves adds to a copy those that it lacks of leaves, which begin at index from.
// The caller has shown them to be head's, and head to extend all that the copy has.
func CopyLeaves(ctx context.Context, store storage.Store, head checkpoint.SignedHead, from uint64, leaves []checkpoint.Hash) error {
	return store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		have := checkpoint.EmptyTree()
		if state != nil {
			have = state.Tree
		}
		if from > have.Size {
			return nil, fmt.Errorf("%w: it has %d leaves, where it had %d", storage.ErrDamaged, have.Size, from)
		}
		lacked := leaves[min(have.Size-from, uint64(len(leaves))):]
		if len(lacked) == 0 && state != nil {
			return nil, nil
		}
		t, err := loadTree(ctx, store, have)
		if err != nil {
			return nil, err
		}
		grown, err := t.extend(ctx, lacked)
		next := storage.State{Tree: grown.Tree, TreeHead: head.TreeHead, Checkpoint: head.Checkpoint, Stop: copyStop()}
		return &storage.Change{State: next, Leaves: lacked, Tiles: grown.changed}, err
	})
}

// CopyHeads adds opened heads to those that a copy keeps: of each tree the earliest and the latest, with
// each witness's earliest and latest cosignature. It passes over those that are not of the copy's tree.
func CopyHeads(ctx context.Context, store storage.Store, heads []checkpoint.SignedHead) error {
	return store.Update(ctx, func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		if state == nil {
			return nil, storage.ErrNoHead
		}
		t, err := loadTree(ctx, store, state.Tree)
		if err != nil {
			return nil, err
		}
		bySize := map[uint64][]checkpoint.SignedHead{}
		for _, head := range heads {
			if covered, err := t.covers(ctx, head.Tree); err != nil {
				return nil, err
			} else if covered && !head.Superseded {
				bySize[head.Tree.Size] = append(bySize[head.Tree.Size], head)
			}
		}
		change := &storage.Change{State: *state}
		for size, forms := range bySize {
			stored, err := readKept(ctx, store, size, size+1, 1)
			if err != nil {
				return nil, err
			}
			kept := append(stored, keptTree{first: forms[0]})[0]
			for _, head := range forms {
				kept = kept.merge(keptTree{first: head, last: head})
			}
			if len(stored) == 0 || !kept.same(stored[0]) {
				change.Records = append(change.Records, kept.record())
			}
		}
		if len(change.Records) == 0 {
			return nil, nil
		}
		return change, nil
	})
}

// CopyConfig describes a copy to [OpenCopy].
type CopyConfig struct {
	Store storage.Store
	// Log says who signed Head, whose leaves Store must have.
	Log  trust.Identity
	Head checkpoint.SignedHead
	// Breaks are those of the copy's trails.
	Breaks []*trust.TrailBreak
	// Key, unless nil, signs the lookups.
	Key *checkpoint.PrivateKey
}

// OpenCopy returns a log that serves a copy's reads as of one head. It needs no Close.
func OpenCopy(ctx context.Context, config CopyConfig) (*Log, error) {
	state, err := config.Store.State(ctx)
	if err != nil {
		return nil, err
	}
	if state == nil {
		return nil, storage.ErrNoHead
	}
	t, err := loadTree(ctx, config.Store, state.Tree)
	if err != nil {
		return nil, err
	}
	if covered, err := t.covers(ctx, config.Head.Tree); err != nil {
		return nil, err
	} else if !covered {
		return nil, fmt.Errorf("%w: its leaves (%v) do not begin with those of its head (%v)", storage.ErrDamaged, t.Tree, config.Head.Tree)
	}
	if t.cache, err = newTileCache(copyCachedTiles); err != nil {
		return nil, err
	}
	l := &Log{id: config.Log.LogID, store: config.Store, copy: &config, logger: slog.New(slog.DiscardHandler), now: time.Now}
	if err := l.history.load(ctx, l.store, config.Head.Tree.Size); err != nil {
		return nil, err
	}
	l.stop.Store(copyStop())
	keys := &keyring{Keys: Keys{Current: config.Log.Keys[0], Handovers: config.Log.Handovers}}
	l.view.Store(&View{SignedHead: config.Head, log: l, tree: t, keys: keys})
	return l, nil
}

// IsCopy reports whether the log is from [OpenCopy].
func (l *Log) IsCopy() bool { return l.copy != nil }

// signLookup refuses a question about a broken trail, since a lookup cannot show a repeated
// marker, and would make the trail look whole.
func (c *CopyConfig) signLookup(hashes []checkpoint.Hash, size uint64, statement []byte) (checkpoint.Envelope, error) {
	if c.Key == nil {
		return checkpoint.Envelope{}, nil
	}
	for _, hash := range hashes {
		marker, isMarker := checkpoint.ParseMarker(hash)
		at := slices.IndexFunc(c.Breaks, func(b *trust.TrailBreak) bool { return isMarker && b.Trail == marker.Trail && b.Index < size })
		if at >= 0 {
			return checkpoint.Envelope{}, c.Breaks[at]
		}
	}
	return c.Key.SignEnvelope(wire.LookupType, statement)
}
