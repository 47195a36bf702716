package hashindex

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testLog is a log in memory, with a map to say what its index should answer.
type testLog struct {
	*Index
	config Config
	reads  atomic.Int64 // how many leaves the index has been given

	mu     sync.RWMutex
	leaves []checkpoint.Hash
	first  map[checkpoint.Hash]uint64
}

func newLog(t *testing.T, tableSize uint64) *testLog {
	l := &testLog{first: map[checkpoint.Hash]uint64{}}
	l.config = Config{Dir: filepath.Join(t.TempDir(), "index"), Salt: Salt{1}, Leaves: l.read, TableSize: tableSize}
	l.reopen(t)
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *testLog) reopen(t *testing.T) {
	t.Helper()
	if l.Index != nil {
		l.Close()
	}
	x, err := Open(l.config, uint64(len(l.leaves)))
	must(t, err)
	l.Index = x
}

func (l *testLog) read(from, to uint64) ([]checkpoint.Hash, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if from >= to || to > uint64(len(l.leaves)) {
		return nil, fmt.Errorf("asked for leaves %d to %d of %d", from, to, len(l.leaves))
	}
	to = min(to, from+7)
	l.reads.Add(int64(to - from))
	return l.leaves[from:to], nil
}

// commit adds leaves to the log behind the index's back.
func (l *testLog) commit(leaves []checkpoint.Hash) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, leaf := range leaves {
		if _, seen := l.first[leaf]; !seen {
			l.first[leaf] = uint64(len(l.leaves))
		}
		l.leaves = append(l.leaves, leaf)
	}
}

func (l *testLog) append(t *testing.T, leaves []checkpoint.Hash) {
	t.Helper()
	must(t, l.MakeRoom())
	l.commit(leaves)
	l.Add(leaves)
}

// grow appends distinct leaves, ten at a time, and lets the merges finish.
func (l *testLog) grow(t *testing.T, from, to int) {
	for ; from < to; from += 10 {
		l.append(t, naivetree.Range(from, from+10))
	}
	l.background.Wait()
}

// compare requires the map's answer for each hash.
func (l *testLog) compare(hashes []checkpoint.Hash) error {
	found, err := l.Find(hashes)
	l.mu.RLock()
	defer l.mu.RUnlock()
	for i, got := range found {
		want, ok := l.first[hashes[i]]
		if !ok {
			want = storage.Absent
		}
		if got != want {
			return errors.Join(fmt.Errorf("hash %d of %d: got index %d, want %d", i, len(hashes), got, want), err)
		}
	}
	return err
}

func randomLeaves(random *rand.Rand, count, distinct int) []checkpoint.Hash {
	leaves := make([]checkpoint.Hash, count)
	for i := range leaves {
		leaves[i] = naivetree.Leaf(random.IntN(distinct))
	}
	return leaves
}

func TestAgreesWithAMap(t *testing.T) {
	for seed, kept := range []int{64, 64, 64, 64, 8, 3, 0} {
		t.Run(fmt.Sprintf("seed %d, fingerprints of %d bits", seed, kept), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			l := newLog(t, 10+random.Uint64N(40))
			l.config.ignoredBits = ^uint64(0) >> kept
			l.reopen(t)
			for range 100 {
				leaves := randomLeaves(random, random.IntN(30), 1000)
				switch random.IntN(12) {
				case 0: // a crash after the commit
					l.commit(leaves)
					l.reopen(t)
				case 1: // a commit that was applied, but reported as failed
					l.commit(leaves)
					must(t, l.CatchUp(uint64(len(l.leaves))))
				default:
					l.append(t, leaves)
				}
				must(t, l.compare(append(leaves, randomLeaves(random, 20, 1200)...)))
			}
			must(t, l.compare(naivetree.Range(0, 1200)))
		})
	}
}

func TestReadersDuringFlushesMergesAndRepairs(t *testing.T) {
	l := newLog(t, 50)
	l.grow(t, 0, 900)
	l.Close()
	flipLastByte(t, l.files(t)[0])
	l.reopen(t)
	var added atomic.Int64
	added.Store(900)
	var readers errgroup.Group
	const total = 5000
	for range 3 {
		readers.Go(func() error {
			for size := 0; size < total; runtime.Gosched() {
				size = int(added.Load())
				if err := l.compare(append(naivetree.Range(size-150, size), naivetree.Range(-10, 800)...)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	for size := 900; size < total; size += 10 {
		l.append(t, append(naivetree.Range(size, size+10), naivetree.Leaf(size-100)))
		added.Add(10)
	}
	must(t, readers.Wait())
	l.background.Wait()
	if runs, files := len(l.currentRuns()), len(l.files(t)); runs > 12 || files != runs {
		t.Errorf("%d runs in %d files", runs, files)
	}
}

func TestARunCorrectsWhatATableSaidBeforeItWasMerged(t *testing.T) {
	l := newLog(t, 10)
	l.grow(t, 0, 100)
	l.background.Wait()
	found := []uint64{l.currentRuns()[0].to - 1}
	must(t, l.findInRuns(l.leaves[:1], found))
	if found[0] != 0 {
		t.Errorf("got index %d, want 0", found[0])
	}
}

func TestRepeatedLeafCostsOneRead(t *testing.T) {
	l := newLog(t, 100)
	l.commit(make([]checkpoint.Hash, 2000))
	l.reopen(t)
	l.background.Wait()
	l.reads.Store(0)
	must(t, l.compare(l.leaves[:1]))
	if reads := l.reads.Load(); reads != 1 {
		t.Errorf("%d leaves were read", reads)
	}
}

func TestUnwritableIndexHoldsBackCommitsAndRecovers(t *testing.T) {
	l := newLog(t, 10)
	must(t, os.WriteFile(l.Dir, nil, 0o600))
	l.grow(t, 0, 20)
	if l.MakeRoom() == nil {
		t.Fatal("a third table was allowed")
	}
	must(t, l.compare(naivetree.Range(0, 30)))
	must(t, os.Remove(l.Dir))
	l.grow(t, 20, 100)
	must(t, l.compare(naivetree.Range(0, 110)))
}

func TestUnreadableLeafIsAnErrorAndNotAbsent(t *testing.T) {
	l := newLog(t, 10)
	l.grow(t, 0, 50)
	l.Leaves = func(uint64, uint64) ([]checkpoint.Hash, error) { return nil, storage.ErrDamaged }
	if _, err := l.Find(l.leaves[:1]); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestRebuildHoldsOneTableInMemory(t *testing.T) {
	const size, tableSize = 1 << 20, 1 << 14
	liveHeap := func() int64 {
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, peak := liveHeap(), int64(0)
	x, err := Open(Config{Dir: t.TempDir(), TableSize: tableSize, Leaves: func(from, to uint64) ([]checkpoint.Hash, error) {
		if to%(4*tableSize) == 0 && to-from <= 256 {
			peak = max(peak, liveHeap()-before)
		}
		return naivetree.Range(int(from), int(min(to, from+256))), nil
	}}, size)
	must(t, err)
	x.background.Wait()
	defer x.Close()
	// The fingerprints alone are 8 MB.
	if peak == 0 || peak > 2<<20 {
		t.Errorf("the heap grew by %d bytes", peak)
	}
	if found, err := x.Find(naivetree.Range(size-1, size+1)); err != nil || found[0] != size-1 || found[1] != storage.Absent {
		t.Errorf("got %v, %v", found, err)
	}
}
