package tlog_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// fickleStore, while it is fickle, loses some commits, fails some that it applied, and asks for some twice.
type fickleStore struct {
	storage.Store
	shared  bool
	fickle  atomic.Bool
	updates atomic.Uint64
}

func (s *fickleStore) Shared() bool { return s.shared }

func (s *fickleStore) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	dropped := func(ctx context.Context, state *storage.State) (*storage.Change, error) {
		_, err := change(ctx, state)
		return nil, err
	}
	switch luck := rand.New(rand.NewPCG(s.updates.Add(1), 0)).IntN(10); {
	case !s.fickle.Load():
	case luck == 0:
		return errors.Join(s.Store.Update(ctx, dropped), errInjected)
	case luck == 1:
		return errors.Join(s.Store.Update(ctx, change), errInjected)
	case luck == 2:
		return errors.Join(s.Store.Update(ctx, dropped), s.Store.Update(ctx, change))
	}
	return s.Store.Update(ctx, change)
}

func TestTimesAndPositionsSurviveFailuresRestartsRotationsAndWrongClocks(t *testing.T) {
	t.Parallel()
	for seed, count := range []int{1, 1, 3, 3} {
		synctest.Test(t, func(t *testing.T) {
			store := &fickleStore{Store: newSharedStore(t).Store, shared: count > 1}
			node, heads := runAtRandom(t, store, count, rand.New(rand.NewPCG(uint64(seed), 1)))
			store.fickle.Store(false)
			time.Sleep(time.Hour)
			succeed(t, node.Refresh(t.Context()))
			view := node.Head()
			leaves := naivetree.Leaves(must(view.Hashes(t.Context(), 0, 0, view.Tree.Size))(t))
			wantOneHistory(t, leaves, append(heads, must(view.HeadsFrom(t.Context(), 0, 1000))(t)...))

			var trails trust.TrailScanner
			trails.Add(leaves, nil)
			state := *must(store.State(t.Context()))(t)
			late := must(must(tlog.ReadSnapshot(t.Context(), store, state))(t).HasLateEntries(t.Context()))(t)
			if faults := must(tlog.Check(t.Context(), store, state))(t); len(faults) > 0 || len(trails.Breaks()) > 0 || !late {
				t.Errorf("faults %q, breaks %v, late entries whole: %v", faults, trails.Breaks(), late)
			}
		})
	}
}

// runAtRandom uses count nodes, and returns one of them and the heads that any has shown.
func runAtRandom(t *testing.T, store *fickleStore, count int, random *rand.Rand) (_ *tlog.Log, heads []checkpoint.SignedHead) {
	ctx, key, dir := t.Context(), checkpoint.GenerateKey(), t.TempDir()
	nodes, ahead, positions := make([]*tlog.Log, count), make([]atomic.Int64, count), map[[2]int]uint64{}
	open := func(i int) {
		now := func() time.Time { return time.Now().Add(time.Duration(ahead[i].Load())) }
		nodes[i] = openNode(t, tlog.Config{Store: store, Key: key, LastSignedFile: filepath.Join(dir, fmt.Sprint(i)), Now: now})
	}
	for i := range nodes {
		open(i)
	}
	for range 400 {
		i, luck := random.IntN(count), random.IntN(100)
		store.fickle.Store(luck < 93)
		switch node := nodes[i]; {
		case luck < 45:
			entry := [2]int{1 + random.IntN(150), random.IntN(3)}
			placed, err := node.Place(ctx, trailEntry(entry[0], 0, entry[1]))
			if errors.Is(err, tlog.ErrStore) {
				continue
			}
			succeed(t, err)
			heads = append(heads, placed.View.SignedHead)
			for _, position := range placed.Positions {
				if was := positions[entry]; was != 0 && was != position {
					t.Fatalf("position %d became %d", was, position)
				}
				positions[entry] = position
			}
		case luck < 60:
			time.Sleep([]time.Duration{time.Millisecond, time.Second, 20 * time.Second, 3 * time.Minute}[random.IntN(4)])
		case luck < 75:
			succeed(t, node.Refresh(ctx))
			view := node.Head()
			node.KeepNewest(ctx)
			heads = append(heads, must(view.HeadsFrom(ctx, 0, 1000))(t)...)
		case luck < 88:
			view := node.View()
			for _, head := range append(node.Outgrown(0, view.Tree.Size), view.SignedHead) {
				node.Cosigned(cosigned(t, head, fmt.Sprint("w", random.IntN(3)), time.Now()), luck%2 == 0)
			}
		case luck < 93:
			ahead[i].Store(int64(time.Duration(random.IntN(200)-100) * time.Second))
		case luck < 98:
			succeed(t, node.Close(ctx))
			open(i)
		default:
			key = checkpoint.GenerateKey()
			for _, node := range nodes {
				succeed(t, node.Overlap(ctx, key))
			}
			succeed(t, node.HandOver(ctx))
		}
	}
	return nodes[0], heads
}

// wantOneHistory requires that leaves give each head, and that no tree is dated after a larger one.
func wantOneHistory(t *testing.T, leaves naivetree.Leaves, heads []checkpoint.SignedHead) {
	latest := map[checkpoint.Tree]time.Time{}
	for _, head := range heads {
		if head.Time.After(latest[head.Tree]) {
			latest[head.Tree] = head.Time
		}
	}
	for tree, at := range latest {
		if leaves[:tree.Size].Tree() != tree {
			t.Fatalf("the log showed %v, and does not hold it", tree)
		}
		for _, head := range heads {
			if tree.Size < head.Tree.Size && at.After(head.Time) {
				t.Fatalf("size %d is dated %v, and size %d %v", tree.Size, at, head.Tree.Size, head.Time)
			}
		}
	}
}
