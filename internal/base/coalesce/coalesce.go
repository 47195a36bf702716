// Package coalesce lets concurrent callers share one fresh read of something that changes.
package coalesce

import (
	"context"
	"sync"

	"golang.org/x/sync/singleflight"
)

// Group runs one call at a time. Its zero value is ready for use.
type Group struct {
	flights singleflight.Group
	running sync.Mutex
}

// Do returns the outcome of a call of read that began after Do did. Joining one
// that is under way could miss a change that the caller has already seen.
func (g *Group) Do(ctx context.Context, read func() error) error {
	done := g.flights.DoChan("", func() (any, error) {
		g.running.Lock()
		defer g.running.Unlock()
		g.flights.Forget("")
		return nil, read()
	})
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}
