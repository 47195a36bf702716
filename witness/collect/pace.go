package collect

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// DefaultPace is the least time between two requests about one log, for a witness that is someone else's.
	DefaultPace = time.Second
	// sparePace is that of a witness which a round does not need, and so the most that one which hangs can delay it.
	sparePace = 20 * time.Millisecond
	// A witness that has come back is asked again well within a witnessed append's wait.
	firstPause   = 50 * time.Millisecond
	longestPause = time.Second
	// One that refuses the log is left alone for minutes.
	firstRefusalPause   = 2 * time.Minute
	longestRefusalPause = 15 * time.Minute
	// longestWait bounds what a witness can ask for.
	longestWait = 24 * time.Hour
)

// pacer says when a witness may be asked about one log.
type pacer struct {
	// set is the operator's pace, and announced the witness's own. Either may be nil.
	set, announced *time.Duration
	// nextAt keeps the pace, retryAt the pause after a failure, and unchangedAt one that is only for the tree that it has.
	nextAt, retryAt, unchangedAt time.Time
	failures                     int
}

func (p *peer) pace() time.Duration {
	switch {
	case p.set != nil:
		return *p.set
	case p.announced != nil:
		return *p.announced
	case serverurl.Loopback(p.server.Base):
		return 0
	}
	return DefaultPace
}

func (p *pacer) dueAt() time.Time { return later(p.nextAt, p.retryAt) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// pause sets when a witness is asked again after a failure. An urgent refusal is likely to pass, and costs every append.
func (p *peer) pause(failure error, now time.Time, urgent bool) {
	first, longest := firstPause, longestPause
	switch refusal, _ := errors.AsType[*remote.StatusError](failure); {
	case refusal != nil && refusal.RetryAfter > 0:
		first = min(refusal.RetryAfter, longestWait)
		longest = first
	case urgent || p.awaitsEnrolment(failure):
		first, longest = time.Second, longestRefusalPause
	case isRefusal(failure) || remote.Status(failure) == http.StatusTooManyRequests:
		first, longest = firstRefusalPause, longestRefusalPause
	}
	p.retryAt = now.Add(min(first<<min(p.failures, 10), longest))
	p.failures++
}

func isRefusal(err error) bool {
	return remote.Status(err) == http.StatusForbidden || remote.Status(err) == http.StatusNotFound
}

// awaitsEnrolment reports a refusal by a witness that takes any pace. It is often about to be given the log.
func (p *pacer) awaitsEnrolment(failure error) bool {
	return isRefusal(failure) && p.announced != nil && *p.announced == 0
}

// call makes one request, once the pace allows it.
func (e exchange) call(ctx context.Context, request remote.Request) ([]byte, error) {
	wait := time.Until(e.nextAt)
	if e.Log.Shared() {
		// Another node would get in between a witness's size and the proof from it. The next exchange waits for both.
		wait -= e.pace()
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout-e.spent)
	defer cancel()
	began := time.Now()
	answer, err := e.server.Do(ctx, request)
	e.roundTrip = time.Since(began)
	e.spent += e.roundTrip
	if refusal, refused := errors.AsType[*remote.StatusError](err); refused {
		answer.Header = refusal.Header
	}
	if millis, err := strconv.ParseUint(answer.Header.Get(wire.PaceHeader), 10, 32); err == nil {
		e.announced = new(min(time.Duration(millis)*time.Millisecond, longestWait))
	}
	// From the answer on, so that no delay on the way brings two requests closer.
	e.nextAt = later(e.nextAt, time.Now()).Add(e.pace())
	return answer.Body, err
}

// asksToWait reports an answer after which no other request may follow at once.
func asksToWait(err error) bool {
	refusal, refused := errors.AsType[*remote.StatusError](err)
	return refused && (refusal.RetryAfter > 0 || refusal.Code == http.StatusTooManyRequests)
}

// quorumDueAt returns when the pace next lets a quorum be asked. A round that began
// earlier would leave out the appends in between. Without a quorum, no round waits.
func (c *Collector) quorumDueAt() (at time.Time) {
	found := false
	for _, last := range c.members {
		due := func(i int) bool {
			m := c.members[i]
			return m.url != "" && m.failure == nil && !m.nextAt.After(last.nextAt)
		}
		if (!found || last.nextAt.Before(at)) && c.config.Policy.Met(due) {
			at, found = last.nextAt, true
		}
	}
	return at
}

func (c *Collector) quickestFirst() (order []int) {
	for i := range c.members {
		order = append(order, i)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(c.members[a].took, c.members[b].took) })
	return order
}

// quorumIsAsked reports whether the witnesses that are well, and have been offered the round, make a quorum.
func (c *Collector) quorumIsAsked() bool {
	return c.config.Policy.Met(func(i int) bool {
		m := c.members[i]
		return m.askedFor == c.round && m.failure == nil && !c.round.past[i]
	})
}

// hurry cuts short the pauses of witnesses that await enrolment, since an issuer is waiting.
func (c *Collector) hurry() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if soon := m.askedAt.Add(time.Second); m.awaitsEnrolment(m.failure) && !asksToWait(m.failure) && m.retryAt.After(soon) {
			m.retryAt = soon
			c.wake()
		}
	}
}
