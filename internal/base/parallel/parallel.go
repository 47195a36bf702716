// Package parallel runs a few requests at a time.
package parallel

import (
	"context"

	"golang.org/x/sync/errgroup"
)

const atOnce = 8

// Each runs do for 0 to n-1, and stops at the first error.
func Each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && inner.Err() == nil; i++ {
		group.Go(func() error { return do(inner, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}
