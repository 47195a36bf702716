package lookups_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/lookups"
)

// Whatever one signer says, an honest one's answer is the finding.
func FuzzALiarBesideAnHonestWitness(f *testing.F) {
	leaves := append(naivetree.Range(0, 5), naivetree.Leaf(2))
	honest, liar := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	tree := lookups.Tree{
		Tree: leaves.Tree(), LogID: "example.com/log", Keys: []checkpoint.PublicKey{honest.Public(), liar.Public()},
		LeavesAt: func(_ context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error) {
			at := map[uint64]checkpoint.Hash{}
			for _, index := range indexes {
				at[index] = leaves[index]
			}
			return at, nil
		},
	}
	question := []checkpoint.Hash{naivetree.Leaf(2), naivetree.Leaf(9)}
	statement := func(indexes ...*uint64) []byte {
		return errtest.Must(json.Marshal(wire.LookupStatement{Log: tree.LogID, TreeSize: tree.Size, RootHash: tree.Root, LeafHashes: question, Indexes: indexes}))
	}
	first := new(uint64(2))
	truth := statement(first, nil)
	for _, lie := range [][]*uint64{{nil, nil}, {new(uint64(5)), nil}, {new(uint64(1)), nil}, {first, first}, {first, new(uint64(6))}, {first}} {
		f.Add(statement(lie...))
	}
	f.Add(truth)
	f.Fuzz(func(t *testing.T, said []byte) {
		answers := []checkpoint.Envelope{errtest.Must(liar.SignEnvelope(wire.LookupType, said)), errtest.Must(honest.SignEnvelope(wire.LookupType, truth))}
		found, err := tree.Weigh(t.Context(), question, answers)
		if err != nil || len(found.Indexes) != 1 || found.Indexes[question[0]] != *first || !slices.Contains(found.Agreed, honest.Public()) {
			t.Fatalf("beside %s: %+v, %v", said, found, err)
		}
		var claimed wire.LookupStatement
		_ = json.Unmarshal(said, &claimed) // what does not parse is not the truth either
		if slices.Contains(found.Agreed, liar.Public()) && !slices.Equal(statement(claimed.Indexes...), truth) {
			t.Errorf("%s counted as agreeing", said)
		}
	})
}
