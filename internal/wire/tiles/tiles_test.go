package tiles_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

var leaves = naivetree.Range(0, 2*tiles.Width+7)

func source(_ context.Context, tile tlog.Tile) (data []byte, _ error) {
	span := 1 << (tile.L * tile.H)
	for i := range tile.W {
		first := (int(tile.N)*tiles.Width + i) * span
		root := leaves[first : first+span].Tree().Root
		data = append(data, root[:]...)
	}
	return data, nil
}

func TestEveryAnswerIsTheNaiveTrees(t *testing.T) {
	ctx, reader := t.Context(), tiles.NewReader(source)
	for _, size := range []int{1, 5, 256, 257, 512, len(leaves)} {
		tree := leaves[:size].Tree()
		for _, at := range []int{0, size / 2, size - 1} {
			indexes := []uint64{uint64(at), tree.Size + 1}
			var rest []checkpoint.Hash
			for run, err := range reader.Leaves(ctx, tree, uint64(at)) {
				rest = append(rest, errtest.Must(run, err)...)
			}
			found, prefixes := errtest.Must(reader.LeavesAt(ctx, tree, indexes)), errtest.Must(reader.Prefixes(ctx, tree, indexes))
			if !slices.Equal(rest, leaves[at:size]) || len(found) != 1 || found[uint64(at)] != leaves[at] {
				t.Errorf("the leaves at %d of %d are wrong", at, size)
			}
			if len(prefixes) != 1 || prefixes[uint64(at)] != leaves[:at].Tree() {
				t.Errorf("the first %d of %d: got %v", at, size, prefixes)
			}
			if inclusion := errtest.Must(reader.Inclusions(ctx, tree, indexes[:1]))[0]; tree.VerifyInclusion(leaves[at], inclusion) != nil {
				t.Errorf("the proof of leaf %d of %d is wrong", at, size)
			}
			if at == 0 {
				continue
			}
			if proof := errtest.Must(reader.Prove(ctx, leaves[:at].Tree(), tree)); !slices.Equal(proof, leaves[:size].Consistency(at)) {
				t.Errorf("the proof from %d to %d is wrong", at, size)
			}
			other := leaves[1 : at+1].Tree()
			if relation, _ := trust.Compare(other, tree, errtest.Must(reader.Prove(ctx, other, tree))); relation != trust.Forked {
				t.Errorf("the proof from another tree of %d to %d shows no fork", at, size)
			}
		}
	}
}

func TestAWrongTileFailsACheckAndAMissingOneDoesNot(t *testing.T) {
	for name, test := range map[string]struct {
		change func([]byte) ([]byte, error)
		want   error
	}{
		"altered": {func(data []byte) ([]byte, error) { data[len(data)-1] ^= 1; return data, nil }, trust.ErrCheckFailed},
		"short":   {func(data []byte) ([]byte, error) { return data[1:], nil }, trust.ErrCheckFailed},
		"long":    {func(data []byte) ([]byte, error) { return append(data, 0), nil }, trust.ErrCheckFailed},
		"missing": {func([]byte) ([]byte, error) { return nil, io.EOF }, io.EOF},
	} {
		for _, bad := range []tlog.Tile{{L: 0, N: 0}, {L: 0, N: 1}, {L: 0, N: 2}, {L: 1, N: 0}} {
			reader := tiles.NewReader(func(ctx context.Context, tile tlog.Tile) ([]byte, error) {
				data, err := source(ctx, tile)
				if tile.L == bad.L && tile.N == bad.N {
					return test.change(data)
				}
				return data, err
			})
			var got error
			for _, got = range reader.Leaves(t.Context(), leaves.Tree(), 0) {
				if got == nil {
					t.Errorf("%s tile %d of level %d: leaves were returned", name, bad.N, bad.L)
				}
			}
			for range 2 { // a tile that failed is not remembered
				if _, err := reader.LeavesAt(t.Context(), leaves.Tree(), []uint64{0, 256, 512}); !errors.Is(err, test.want) {
					t.Errorf("%s tile %d of level %d: single leaves gave %v", name, bad.N, bad.L, err)
				}
			}
			if !errors.Is(got, test.want) || errors.Is(got, trust.ErrCheckFailed) == (name == "missing") {
				t.Errorf("%s tile %d of level %d: got %v", name, bad.N, bad.L, got)
			}
		}
	}
}
