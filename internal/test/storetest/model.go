package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
)

// ErrWrong reports an answer that differs from the [Model]'s.
var ErrWrong = errors.New("wrong answer")

// Model is what a store should hold. Its heads are synthetic: stores do not
// look into them. The zero Model is an empty store.
type Model struct {
	state   *storage.State
	levels  [][]checkpoint.Hash // every hash of each tile level
	records map[string]map[uint64][]byte
}

// Size returns the number of leaves.
func (m *Model) Size() int {
	if m.levels == nil {
		return 0
	}
	return len(m.levels[0])
}

// Append commits leaves and records to s and, if that succeeds, to the model.
func (m *Model) Append(t testing.TB, s storage.Store, leaves []checkpoint.Hash, records ...storage.Record) error {
	change, levels := m.plan(leaves, records)
	err := s.Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) { return change, nil })
	if err != nil {
		return err
	}
	m.state, m.levels = &change.State, levels
	if m.records == nil {
		m.records = map[string]map[uint64][]byte{}
	}
	for _, r := range records {
		if m.records[r.Kind] == nil {
			m.records[r.Kind] = map[uint64][]byte{}
		}
		m.records[r.Kind][r.Key] = slices.Clone(r.Value)
	}
	return nil
}

// Grow appends n new leaves, and ends the test if that fails.
func (m *Model) Grow(t testing.TB, s storage.Store, n int, records ...storage.Record) {
	t.Helper()
	must(t, m.Append(t, s, naivetree.Range(m.Size(), m.Size()+n), records...))
}

func (m *Model) plan(leaves []checkpoint.Hash, records []storage.Record) (*storage.Change, [][]checkpoint.Hash) {
	change := &storage.Change{State: stateOfSize(m.Size() + len(leaves)), Leaves: leaves, Records: records}
	levels := slices.Clone(m.levels)
	for level := 0; len(leaves) > 0; level++ {
		if level == len(levels) {
			levels = append(levels, nil)
		}
		firstTile := len(levels[level]) / storage.TileWidth
		levels[level], leaves = append(levels[level], leaves...), nil
		for i, hashes := range slices.Collect(slices.Chunk(levels[level][firstTile*storage.TileWidth:], storage.TileWidth)) {
			id := storage.TileID{Level: uint8(level), Index: uint64(firstTile + i)}
			change.Tiles = append(change.Tiles, storage.Tile{ID: id, Hashes: slices.Clone(hashes)})
			if len(hashes) == storage.TileWidth {
				leaves = append(leaves, subtreeRoot(hashes))
			}
		}
	}
	return change, levels
}

func subtreeRoot(hashes []checkpoint.Hash) checkpoint.Hash {
	if len(hashes) == 1 {
		return hashes[0]
	}
	left, right := subtreeRoot(hashes[:len(hashes)/2]), subtreeRoot(hashes[len(hashes)/2:])
	return checkpoint.Hash(tlog.NodeHash(tlog.Hash(left), tlog.Hash(right)))
}

func stateOfSize(size int) storage.State {
	return storage.State{
		Key:        checkpoint.PublicKey{1},
		KeySince:   time.Date(2026, 1, 2, 3, 4, 5, 6e6, time.UTC),
		Tree:       checkpoint.Tree{Size: uint64(size), Root: naivetree.Leaf(-size)},
		TreeHead:   checkpoint.Envelope{PayloadType: "synthetic", Payload: "e30=", Signatures: []checkpoint.Signature{{KeyID: "k", Sig: "s"}}},
		Checkpoint: checkpoint.Note(fmt.Sprintf("synthetic\n%d\n\n— <signature>\n", size)),
	}
}

// Compare reads everything from s. It returns [ErrWrong] if any answer differs
// from the model's, and otherwise the errors of the reads that failed.
func (m *Model) Compare(t testing.TB, s storage.Store) error {
	state, err := currentState(t, s)
	errs := []error{same("the state", state, m.state, err), m.compareIndexes(t, s)}
	for level, all := range m.levels {
		for index, want := range slices.Collect(slices.Chunk(all, storage.TileWidth)) {
			got, err := s.ReadTile(t.Context(), storage.TileID{Level: uint8(level), Index: uint64(index)})
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("%w for tile %d of level %d", ErrWrong, index, level)
			}
			errs = append(errs, err)
		}
	}
	for kind := range m.records {
		errs = append(errs, m.compareRecords(t, s, kind))
	}
	return errors.Join(errs...)
}

// compareIndexes asks for a few hundred leaves spread over the log, and one that is absent.
func (m *Model) compareIndexes(t testing.TB, s storage.Store) error {
	hashes, want := []checkpoint.Hash{{0xAB}}, []uint64{storage.Absent}
	first := make(map[checkpoint.Hash]uint64, m.Size())
	for i := m.Size() - 1; i >= 0; i-- {
		first[m.levels[0][i]] = uint64(i)
	}
	for i := m.Size() - 1; i >= 0; i -= 1 + m.Size()/300 {
		hashes, want = append(hashes, m.levels[0][i]), append(want, first[m.levels[0][i]])
	}
	got, err := s.Find(t.Context(), hashes)
	return same("the indexes", got, want, err)
}

func (m *Model) compareRecords(t testing.TB, s storage.Store, kind string) error {
	var want []storage.Record
	for _, key := range slices.Sorted(maps.Keys(m.records[kind])) {
		want = append(want, storage.Record{Kind: kind, Key: key, Value: m.records[kind][key]})
	}
	last, err := s.LastRecord(t.Context(), kind)
	errs := []error{same("the last record", last, &want[len(want)-1], err)}
	for i, r := range want {
		got, err := s.Records(t.Context(), kind, r.Key, 2)
		errs = append(errs, same("records", got, want[i:min(i+2, len(want))], err))
	}
	return errors.Join(errs...)
}

func same[T any](what string, got, want T, err error) error {
	if err == nil && !reflect.DeepEqual(got, want) {
		return fmt.Errorf("%w for %s: got %+v, want %+v", ErrWrong, what, got, want)
	}
	return err
}

func currentState(t testing.TB, s storage.Store) (state *storage.State, err error) {
	err = s.Update(t.Context(), func(_ context.Context, current *storage.State) (*storage.Change, error) {
		state = current
		return nil, nil
	})
	return state, err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
