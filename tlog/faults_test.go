package tlog_test

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

var errInjected = errors.New("injected failure")

func TestWritesThatAreLostOrOnlySeemLost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	random := rand.New(rand.NewPCG(5, 6))
	failures := 0
	f.store.onWrite(func(*storage.Change) fault {
		if random.IntN(2) == 0 {
			return fault{}
		}
		failures++
		return fault{applied: random.IntN(2) == 0, err: errInjected}
	})
	promises := judge.New()
	var issuers sync.WaitGroup
	for issuer := range 4 {
		issuers.Go(func() {
			for next := issuer * 1000; next < issuer*1000+700; {
				leaves := naivetree.Range(next, next+7)
				indexes, view, err := logtest.Append(t.Context(), f.Log, entriesOf(leaves...)...)
				promises.Signed(f.Head().Tree)
				if errors.Is(err, tlog.ErrStore) {
					continue
				}
				if err != nil {
					t.Error(err)
					return
				}
				promises.Signed(view.Tree)
				for i, index := range indexes {
					promises.Acknowledged(leaves[i], index)
				}
				next += len(leaves)
			}
		})
	}
	issuers.Wait()
	f.mustOpen()
	if err := promises.Verdict(f.leaves()); err != nil || promises.Count() != 2800 || failures < 20 {
		t.Errorf("%d leaves, %d failures: %v", promises.Count(), failures, err)
	}
}

func TestAFullDiskRefusesAppendsAndRecoversByItself(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, before := f.add(naivetree.Range(0, 10)...)
	f.store.onWrite(func(*storage.Change) fault { return fault{err: storage.ErrFull} })
	if _, _, err := f.Append(t.Context(), tlog.Entry{Leaf: naivetree.Leaf(10)}); !errors.Is(err, storage.ErrFull) || !errors.Is(f.Ready(), storage.ErrFull) {
		t.Fatalf("append: %v; ready: %v", err, f.Ready())
	}
	eventually(t, "heads are signed afresh", func() bool { return f.Head().Time.After(before.Time) })
	if found := must(f.Lookup(t.Context(), naivetree.Range(9, 11)))(t); *found.Indexes[0] != 9 || found.Indexes[1] != nil {
		t.Errorf("lookup gave %v", found.Indexes)
	}
	f.store.onWrite(nil)
	eventually(t, "the log is ready", func() bool { return f.Ready() == nil })
	if indexes, _ := f.add(naivetree.Leaf(11)); indexes[0] != 10 {
		t.Errorf("the next leaf got index %d", indexes[0])
	}
}

func TestDamageFoundWhileRunningStopsSigning(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Range(0, 600)...)
	f.mustOpen()
	f.store.damage(storage.TileID{Index: 1})
	if _, err := f.View().Inclusions(t.Context(), 300); !errors.Is(err, storage.ErrDamaged) {
		t.Fatalf("a proof from a damaged tile: %v", err)
	}
	_, _, err := f.Append(t.Context(), tlog.Entry{Leaf: naivetree.Leaf(600)})
	wantError(t, err, "stopped signing", "tile 1 of level 0", "Put back")
	if _, err := f.View().Inclusions(t.Context(), 599); err != nil {
		t.Errorf("a proof from sound tiles: %v", err)
	}
	f.mustOpen() // the tile reads well again
	f.add(naivetree.Leaf(600))
}
