// Package steady tells a signer the time. A signed time can never be taken back,
// so the wall clock is checked against the monotonic one before it is believed.
// docs/operating.md states the rules for operators.
package steady

import (
	"log/slog"
	"sync"
	"time"
)

const (
	// slack is the disagreement that is not called a step.
	slack = time.Minute
	// longestStep is the longest forward step that is followed. The monotonic clock
	// stands still while a machine sleeps or is paused, so short ones are often right.
	longestStep = 7 * 24 * time.Hour
	// rideOut is how long a backward step must last to be believed.
	rideOut      = 24 * time.Hour
	warnInterval = 10 * time.Minute
)

// earliestSet is a time before which a wall clock has plainly never been set.
var earliestSet = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Source reads the wall clock, and the monotonic time since some fixed moment.
type Source func() (wall time.Time, elapsed time.Duration)

// Clock is safe for concurrent use.
type Clock struct {
	source Source
	logger *slog.Logger

	// A reading is compared by its epoch: the wall time less the elapsed time,
	// which changes only when the wall clock is stepped.
	mu       sync.Mutex
	first    time.Time // the epoch at the start
	believed time.Time
	ceiling  time.Time // no later epoch is believed
	doubt    *doubt
}

// doubt is a step that has not been followed. Its fields are elapsed times.
type doubt struct{ since, warned time.Duration }

// New returns a clock that reads the machine's.
func New(logger *slog.Logger) *Clock {
	start := time.Now()
	return NewFrom(logger, func() (time.Time, time.Duration) {
		now := time.Now()
		return now, now.Sub(start)
	})
}

// NewFrom returns a clock that reads source.
func NewFrom(logger *slog.Logger, source Source) *Clock {
	c := &Clock{source: source, logger: logger}
	c.first, _ = c.read()
	c.believe(c.first)
	return c
}

func (c *Clock) read() (epoch time.Time, elapsed time.Duration) {
	wall, elapsed := c.source()
	return wall.Round(0).Add(-elapsed), elapsed
}

// Now returns the wall time or, while that is in doubt, the time that the monotonic
// clock gives. It can go back, so a signer must still keep to the last time it signed.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	epoch, elapsed := c.read()
	step := epoch.Sub(c.believed)
	switch {
	case step.Abs() <= slack:
		if c.doubt != nil {
			c.logger.Info("the clock is right again")
		}
		c.believe(epoch)
	case step > 0 && epoch.After(c.ceiling) && c.ceiling.After(earliestSet):
		c.distrust(epoch, elapsed, "the clock jumped far ahead, so signed times go on from before the jump. Correct the clock or, if it is right, restart")
	case step < 0 && !c.confirmed(epoch, elapsed):
		c.distrust(epoch, elapsed, "the clock was set back, so for a day signed times go on from before the step. Correct the clock or, if it is right, restart")
	default:
		c.logger.Warn("following a step of the clock; signed times never go back", "step", step.Round(time.Second))
		c.believe(epoch)
	}
	return c.believed.Add(elapsed)
}

// confirmed reports whether a backward step has lasted, or undoes the steps before it.
func (c *Clock) confirmed(epoch time.Time, elapsed time.Duration) bool {
	undoes := epoch.Sub(c.first).Abs() <= slack && epoch.After(earliestSet)
	return undoes || (c.doubt != nil && elapsed-c.doubt.since >= rideOut)
}

func (c *Clock) believe(epoch time.Time) {
	c.believed, c.doubt = epoch, nil
	c.allow(epoch.Add(longestStep))
}

func (c *Clock) allow(epoch time.Time) {
	if epoch.After(c.ceiling) {
		c.ceiling = epoch
	}
}

func (c *Clock) distrust(epoch time.Time, elapsed time.Duration, why string) {
	if c.doubt == nil {
		c.doubt = &doubt{since: elapsed, warned: elapsed - warnInterval}
	}
	if elapsed-c.doubt.warned >= warnInterval {
		c.doubt.warned = elapsed
		c.logger.Warn(why, "clock", epoch.Add(elapsed).UTC(), "signing", c.believed.Add(elapsed).UTC())
	}
}
