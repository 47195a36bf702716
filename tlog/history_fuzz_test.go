package tlog

import (
	"errors"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

func FuzzDecodeKept(f *testing.F) {
	signed, err := checkpoint.GenerateKey().Sign(checkpoint.Head{LogID: "example.com/log", Tree: checkpoint.EmptyTree()})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(keptTree{first: signed}.record().Value)
	f.Add(keptTree{first: signed, last: signed}.record().Value)
	f.Fuzz(func(t *testing.T, value []byte) {
		kept, err := decodeKept(storage.Record{Value: value})
		if errors.Is(err, storage.ErrDamaged) {
			return
		}
		if again, err := decodeKept(kept.merge(kept).record()); err != nil || again.first.Tree != kept.first.Tree || !again.same(kept.merge(kept)) {
			t.Errorf("%q does not read back: %v", value, err)
		}
	})
}
