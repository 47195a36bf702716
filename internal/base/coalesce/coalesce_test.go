package coalesce_test

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/base/coalesce"
)

func TestEveryCallerSeesItsOwnChange(t *testing.T) {
	var group coalesce.Group
	var source, copied, reads atomic.Int64
	var callers errgroup.Group
	for range 50 {
		callers.Go(func() error {
			for range 100 {
				written := source.Add(1)
				err := group.Do(t.Context(), func() error {
					reads.Add(1)
					value := source.Load()
					runtime.Gosched()
					copied.Store(value)
					return nil
				})
				if seen := copied.Load(); err != nil || seen < written {
					return fmt.Errorf("wrote %d, then saw %d (%w)", written, seen, err)
				}
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil || reads.Load() == source.Load() {
		t.Fatalf("%d reads for %d calls: %v", reads.Load(), source.Load(), err)
	}
}
