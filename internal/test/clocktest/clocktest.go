// Package clocktest is a clock on which waiting takes no time.
package clocktest

import (
	"context"
	"sync/atomic"
	"time"
)

// Clock moves only when it sleeps or is advanced. It is safe for concurrent use.
type Clock struct {
	start   time.Time
	elapsed atomic.Int64
	// OnSleep, if set, runs during each Sleep, as whatever happens meanwhile.
	OnSleep func()
}

// At returns a clock that shows start.
func At(start time.Time) *Clock { return &Clock{start: start} }

// Now returns the start plus [Clock.Elapsed].
func (c *Clock) Now() time.Time { return c.start.Add(c.Elapsed()) }

// Elapsed returns how far the clock has moved.
func (c *Clock) Elapsed() time.Duration { return time.Duration(c.elapsed.Load()) }

// Advance moves the clock by d.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }

// Sleep moves the clock by d, and returns at once.
func (c *Clock) Sleep(ctx context.Context, d time.Duration) error {
	c.Advance(d)
	if c.OnSleep != nil {
		c.OnSleep()
	}
	return context.Cause(ctx)
}
