// Package storetest is the test suite that every [storage.Store] must pass.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
)

// Opener opens one log's store. Each call closes the store that the last one gave.
type Opener func() storage.Store

// Run checks the contract. newLog makes an empty log, and cleans up after the test.
func Run(t *testing.T, newLog func(*testing.T) Opener) {
	for name, test := range map[string]func(*testing.T, Opener){
		"empty":               empty,
		"tile boundaries":     tileBoundaries,
		"first occurrence":    firstOccurrence,
		"markers":             markers,
		"records":             records,
		"refused change":      refusedChange,
		"stop":                stop,
		"no shared memory":    noSharedMemory,
		"reads during change": readsDuringChange,
		"one writer":          oneWriter,
		"concurrent readers":  concurrentReaders,
	} {
		t.Run(name, func(t *testing.T) { test(t, newLog(t)) })
	}
}

func empty(t *testing.T, open Opener) {
	var m Model
	for range 2 {
		s := open()
		must(t, m.Compare(t, s))
		if _, err := s.ReadTile(t.Context(), storage.TileID{}); !errors.Is(err, storage.ErrDamaged) {
			t.Errorf("a missing tile gave %v", err)
		}
		last, err := s.LastRecord(t.Context(), "kind")
		must(t, same("the last record", last, nil, err))
		found, err := s.Find(t.Context(), nil)
		must(t, same("the number of indexes", len(found), 0, err))
	}
	m.Grow(t, open(), 0) // a log of no leaves is still a log
	must(t, m.Compare(t, open()))
}

func tileBoundaries(t *testing.T, open Opener) {
	var m Model
	s := open()
	for _, size := range []int{1, 2, 255, 256, 257, 512, 1300, 65535, 65536, 65537} {
		m.Grow(t, s, size-m.Size())
		must(t, m.Compare(t, s))
		s = open()
		must(t, m.Compare(t, s))
	}
}

// markers differ only in their last bytes, which must not matter to an index.
func markers(t *testing.T, open Opener) {
	var m Model
	var leaves, absent []checkpoint.Hash
	for n := range uint64(3000) {
		marker := checkpoint.Marker{Trail: checkpoint.Trail{17: byte(n % 3)}, Position: 1 + n/3}
		leaves = append(leaves, marker.Hash())
		marker.Slotted = true
		absent = append(absent, marker.Hash())
	}
	must(t, m.Append(t, open(), leaves))
	s := open()
	must(t, m.Compare(t, s))
	found, err := s.Find(t.Context(), absent)
	must(t, same("the least index of markers that were not written", slices.Min(found), storage.Absent, err))
}

func firstOccurrence(t *testing.T, open Opener) {
	var m Model
	random := rand.New(rand.NewPCG(1, 2))
	s := open()
	for range 30 {
		leaves := make([]checkpoint.Hash, random.IntN(40))
		for i := range leaves {
			leaves[i] = checkpoint.Hash{31: byte(random.IntN(200))}
		}
		must(t, m.Append(t, s, leaves))
		if random.IntN(4) == 0 {
			s = open()
		}
		must(t, m.Compare(t, s))
	}
}

func records(t *testing.T, open Opener) {
	var m Model
	s := open()
	record := func(kind string, key uint64, value string) storage.Record {
		return storage.Record{Kind: kind, Key: key, Value: []byte(value)}
	}
	m.Grow(t, s, 1, record("a", 256, "old"), record("a", 1, "\x00\xff"), record("ab", 0, "other"))
	m.Grow(t, s, 0, record("a", math.MaxInt64, "last"), record("a", 256, "new"), record("a", 255, "x"))
	for key := range uint64(20) {
		m.Grow(t, s, 0, record("long", key, fmt.Sprintf("%1000d", key)))
	}
	s = open()
	must(t, m.Compare(t, s))
	for _, c := range []struct {
		kind  string
		from  uint64
		limit int
		want  []uint64
	}{
		{"a", 0, 10, []uint64{1, 255, 256, math.MaxInt64}},
		{"a", 2, 2, []uint64{255, 256}},
		{"a", 257, 1, []uint64{math.MaxInt64}},
		{"a", math.MaxUint64, 1, nil},
		{"a", 0, 0, nil},
		{"ab", 1, 10, nil},
		{"none", 0, 10, nil},
	} {
		got, err := s.Records(t.Context(), c.kind, c.from, c.limit)
		var keys []uint64
		for _, r := range got {
			keys = append(keys, r.Key)
		}
		must(t, same(fmt.Sprint(c), keys, c.want, err))
	}
	kinds, err := s.Kinds(t.Context())
	must(t, same("the kinds", kinds, []string{"a", "ab", "long"}, err))
}

func refusedChange(t *testing.T, open Opener) {
	var m Model
	s := open()
	m.Grow(t, s, 3)
	refusal := errors.New("refused")
	leaves := naivetree.Range(3, 300)
	err := s.Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) {
		change, _ := m.plan(leaves, nil)
		return change, refusal
	})
	if !errors.Is(err, refusal) {
		t.Fatalf("got %v, want the change's own error", err)
	}
	found, err := s.Find(t.Context(), leaves[:1])
	must(t, same("a refused leaf", found, []uint64{storage.Absent}, err))
	must(t, m.Compare(t, s))
	must(t, m.Compare(t, open()))
}

func stop(t *testing.T, open Opener) {
	stopped := stateOfSize(0)
	stopped.Stop = &storage.Stop{Kind: storage.StopBehind, Reason: "a fork", Time: time.Unix(1e9, 0).UTC(), LastSigned: &checkpoint.Tree{Size: 9}}
	for _, want := range []storage.State{stopped, stateOfSize(0)} {
		must(t, open().Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) {
			return &storage.Change{State: want}, nil
		}))
		got, err := currentState(t, open())
		must(t, same("the state", got, &want, err))
	}
}

func noSharedMemory(t *testing.T, open Opener) {
	var m Model
	s := open()
	m.Grow(t, s, 2)
	change, levels := m.plan(naivetree.Range(2, 5), []storage.Record{{Kind: "a", Value: []byte("v")}})
	must(t, s.Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) { return change, nil }))
	m = Model{new(stateOfSize(5)), levels, map[string]map[uint64][]byte{"a": {0: []byte("v")}}}
	clear(change.Leaves)
	clear(change.Tiles[0].Hashes)
	clear(change.Records[0].Value)
	clear(change.State.TreeHead.Signatures)

	state, err := currentState(t, s)
	must(t, err)
	clear(state.TreeHead.Signatures)
	state.Stop = &storage.Stop{Kind: storage.StopCopy, Reason: "never committed"}
	tile, err := s.ReadTile(t.Context(), storage.TileID{})
	must(t, err)
	clear(tile)
	last, err := s.LastRecord(t.Context(), "a")
	must(t, err)
	clear(last.Value)
	must(t, m.Compare(t, s))
}

func readsDuringChange(t *testing.T, open Opener) {
	var m Model
	s := open()
	m.Grow(t, s, 3, storage.Record{Kind: "a", Value: []byte("v")})
	must(t, s.Update(t.Context(), func(context.Context, *storage.State) (*storage.Change, error) {
		tile, err := s.ReadTile(t.Context(), storage.TileID{})
		return nil, errors.Join(same("the tile", tile, m.levels[0], err), m.compareIndexes(t, s), m.compareRecords(t, s, "a"))
	}))
}

func oneWriter(t *testing.T, open Opener) {
	const writers = 40
	s := open()
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			return s.Update(t.Context(), func(_ context.Context, state *storage.State) (*storage.Change, error) {
				next := stateOfSize(0)
				if state != nil {
					next.KeySince = state.KeySince.Add(time.Second)
				}
				return &storage.Change{State: next}, nil
			})
		})
	}
	must(t, group.Wait())
	state, err := currentState(t, open())
	must(t, err)
	must(t, same("the count of updates", state.KeySince.Sub(stateOfSize(0).KeySince), (writers-1)*time.Second, nil))
}

// concurrentReaders reads each commit while the next ones are being written.
func concurrentReaders(t *testing.T, open Opener) {
	var m Model
	var readers errgroup.Group
	s := open()
	for range 40 {
		m.Grow(t, s, 100)
		last := m.Size() - 1
		readers.Go(func() error {
			for range 50 {
				found, err := s.Find(t.Context(), naivetree.Range(last, last+1))
				if err := same("the index", found, []uint64{uint64(last)}, err); err != nil {
					return err
				}
				tile, err := s.ReadTile(t.Context(), storage.TileID{Index: uint64(last / storage.TileWidth)})
				if at := last % storage.TileWidth; err != nil || len(tile) <= at || tile[at] != naivetree.Leaf(last) {
					return errors.Join(fmt.Errorf("leaf %d is not in its tile", last), err)
				}
			}
			return nil
		})
	}
	must(t, readers.Wait())
}
