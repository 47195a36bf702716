package logtest

import (
	"context"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// plant signs the Leaves of options into an empty store.
func plant(store storage.Store, options Options) error {
	if len(options.Leaves) == 0 {
		return nil
	}
	now := time.Now()
	if options.Now != nil {
		now = options.Now()
	}
	return store.Update(context.Background(), func(ctx context.Context, _ *storage.State) (*storage.Change, error) {
		change, err := tlog.AddLeaves(ctx, store, storage.State{Tree: checkpoint.EmptyTree()}, options.Leaves)
		if err != nil {
			return nil, err
		}
		head, err := options.Key.Sign(checkpoint.Head{LogID: options.LogID, Tree: change.State.Tree, Time: now})
		change.State = storage.State{Key: options.Key.Public(), KeySince: head.Time, Tree: head.Tree, TreeHead: head.TreeHead, Checkpoint: head.Checkpoint}
		return change, err
	})
}
