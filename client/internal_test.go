package client

import (
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestBeginsWith(t *testing.T) {
	leaves := naivetree.Range(0, 34)
	trees := make([]checkpoint.Tree, len(leaves)+1)
	for size := range trees {
		trees[size] = leaves[:size].Tree()
	}
	for size := range trees {
		for index := range size {
			proof := leaves[:size].Inclusion(index)
			if index > 0 && !beginsWith(proof, trees[index]) {
				t.Errorf("leaf %d of %d does not show the tree before it", index, size)
			}
			for _, prefix := range trees {
				if prefix.Root[0] ^= 1; beginsWith(proof, prefix) {
					t.Errorf("leaf %d of %d shows a false tree of %d", index, size, prefix.Size)
				}
			}
		}
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("4294967296")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		if wait := retryAfter(header); wait > 365*24*time.Hour {
			t.Errorf("retryAfter(%q) = %v, which may overflow when added to", header, wait)
		}
	})
}
