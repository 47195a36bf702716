package agentreceipts_test

import (
	"crypto/ed25519"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/receipt"
)

var benchReceipts = flag.Int("receipts", 100_000, "how many receipts BenchmarkChain reads")

// BenchmarkChain gives the cost of reading and checking a rotated chain as a multiple of
// its bare Ed25519 checks on the same cores, and the memory that is then held.
func BenchmarkChain(b *testing.B) {
	n, dir := *benchReceipts, b.TempDir()
	list := demo(n / 10).Rotate(second).Add(n - n/10 - 1).Receipts
	bare := bareChecks(list[:n/10], 10)
	lines := chaintest.Write(b, dir, "lines", chaintest.JSONL(list...))
	for _, c := range []struct {
		name, path string
		options    receipt.Options
		sound      int
	}{
		{"database", chaintest.WriteDatabase(b, dir, "database", list...), trusting(first), n},
		{"lines", lines, trusting(first), n},
		{"newest first", chaintest.Write(b, dir, "list", chaintest.List(reversed(list)...)), trusting(first), n},
		{"wrong key", lines, trusting(stranger), 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			var reader *receipt.Reader
			before, baseline := liveBytes(), bare()
			for b.Loop() {
				reader = receipt.NewReader(c.options)
				if sound := readPath(b, reader, c.path)[0].Check(c.options).ValidLeaves; sound != c.sound {
					b.Fatalf("%d are sound", sound)
				}
			}
			baseline = (baseline + bare()) / 2
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/baseline.Seconds(), "x-ed25519")
			b.ReportMetric((liveBytes()-before)/float64(n), "held-B/receipt")
			start := time.Now()
			readPath(b, reader, c.path)
			b.ReportMetric(float64(time.Since(start).Microseconds()), "reread-µs")
		})
	}
}

// bareChecks returns a function that times the given rounds of signature checks on every core.
func bareChecks(list receipts, rounds int) func() time.Duration {
	type signed struct{ message, signature []byte }
	all, key := make([]signed, len(list)), first.Public()
	for i, r := range list {
		all[i].message, all[i].signature = r.Signed()
	}
	return func() time.Duration {
		var workers sync.WaitGroup
		start := time.Now()
		for share := range slices.Chunk(all, len(all)/runtime.GOMAXPROCS(0)+1) {
			workers.Go(func() {
				for i := range rounds * len(share) {
					if s := share[i%len(share)]; !ed25519.Verify(key[:], s.message, s.signature) {
						panic(fmt.Sprint("bad signature at ", i))
					}
				}
			})
		}
		workers.Wait()
		return time.Since(start)
	}
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
