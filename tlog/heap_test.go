package tlog_test

import (
	"runtime"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// BenchmarkHeapAtTenMillionLeaves reports the most heap in use, garbage
// included, while a log grows and then proves leaves from all over its tree.
func BenchmarkHeapAtTenMillionLeaves(b *testing.B) {
	const size, batch = 10_000_000, 10_000
	var stats runtime.MemStats
	var peak uint64
	sample := func() {
		runtime.ReadMemStats(&stats)
		peak = max(peak, stats.HeapInuse)
	}
	for b.Loop() {
		f := newFixture(b)
		for next := 0; next < size; next += batch {
			f.add(naivetree.Range(next, next+batch)...)
			sample()
		}
		for at := 0; at < size; at += 997 {
			indexes := must(f.View().Find(b.Context(), naivetree.Leaf(at)))(b)
			if err := f.View().Tree.VerifyInclusion(naivetree.Leaf(at), must(f.View().Inclusions(b.Context(), indexes...))(b)[0]); err != nil {
				b.Fatal(err)
			}
			sample()
		}
		runtime.GC()
		sample()
		f.close()
	}
	b.ReportMetric(float64(peak)/1e6, "peak-heap-MB")
	b.ReportMetric(float64(stats.HeapAlloc)/1e6, "live-heap-MB")
}
