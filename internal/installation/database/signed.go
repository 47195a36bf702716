package database

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// signedKind records hold a [signedTree], and are keyed by the first 63 bits of its root.
	signedKind    = "signed"
	signedVersion = 1
)

type signedTree struct {
	Version int `json:"version"`
	checkpoint.Tree
}

// SignedBefore keeps what a stop knew of the last signed head, when the stop is replaced.
func SignedBefore(stop *storage.Stop) []storage.Record {
	if stop == nil || stop.LastSigned == nil {
		return nil
	}
	return []storage.Record{SignedRecord(*stop.LastSigned)}
}

// SignedRecord says that the log signed a tree, which it must cover to be resumed.
func SignedRecord(tree checkpoint.Tree) storage.Record {
	value, _ := json.Marshal(signedTree{signedVersion, tree}) // numbers and hashes always encode
	return storage.Record{Kind: signedKind, Key: binary.BigEndian.Uint64(tree.Root[:]) >> 1, Value: value}
}

// SignedTrees returns the trees of every [SignedRecord] in a store.
func SignedTrees(ctx context.Context, store storage.Store) (trees []checkpoint.Tree, err error) {
	records, err := store.Records(ctx, signedKind, 0, math.MaxInt32)
	for _, record := range records {
		var signed signedTree
		if json.Unmarshal(record.Value, &signed) != nil || signed.Version != signedVersion {
			return nil, fmt.Errorf("a record of kind %q is damaged or from a later release", signedKind)
		}
		trees = append(trees, signed.Tree)
	}
	return trees, err
}
