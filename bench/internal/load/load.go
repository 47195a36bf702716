// Package load is a closed-loop HTTP load generator for loopback servers. It shares
// the machine with what it measures, so it allocates nothing per request.
package load

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// grace is how long after the end of the window an answer may still come.
const grace = time.Minute

// ErrBroken reports that a connection failed. The result is what came before.
var ErrBroken = errors.New("a connection broke")

// Request appends the whole HTTP request numbered n to dst. Numbers count from 0, and each is used once.
type Request func(dst []byte, n uint64) []byte

// Call takes a request to its answer by other means than HTTP. An error ends the run.
type Call func(ctx context.Context, request []byte) (answer []byte, err error)

type exchange func(request []byte) (status int, body []byte, err error)

// Config describes one run. It ends with its window or its requests, whichever comes first.
type Config struct {
	// Addresses are loopback HOST:PORTs, which the connections take in turn.
	Addresses   []string
	Connections int
	Request     Request
	// Call, if set, takes the place of each connection.
	Call Call
	// Requests that start during Warmup are not timed; those that start in the Window after it are.
	Warmup, Window time.Duration
	MaxRequests    uint64
	// Samples is about how many answers to keep, spread evenly over the window.
	Samples int
}

// Answer is the body of a 200 that request N got.
type Answer struct {
	N    uint64
	Body []byte
}

// Result is what a run measured.
type Result struct {
	// Rate is the timed 200s a second, and P50 and P99 are their latencies.
	Rate     float64
	P50, P99 time.Duration
	// Sent and Failures include the requests that were not timed.
	Sent, Failures int
	FirstFailure   string
	Sample         []Answer
}

type run struct {
	Config
	began      time.Time
	next       atomic.Uint64
	nextSample atomic.Int64 // since began
	// timing counts the connections that have not left the window.
	timing atomic.Int64
}

// tally is one connection's share of a result.
type tally struct {
	Result
	latencies []time.Duration
	// timed runs from the start of the first timed request to the end of the last.
	timed time.Duration
	err   error
}

// Run opens the connections, and has each send its next request as soon as the last is answered.
func Run(ctx context.Context, config Config) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, config.Warmup+config.Window+grace)
	defer cancel()
	connections := make([]exchange, config.Connections)
	for i := range connections {
		var err error
		if connections[i], err = config.open(ctx, i); err != nil {
			return Result{}, err
		}
	}
	r := &run{Config: config, began: time.Now()}
	r.timing.Store(int64(config.Connections))
	r.nextSample.Store(int64(config.Warmup))
	tallies := make([]tally, config.Connections)
	var running sync.WaitGroup
	for i, c := range connections {
		running.Go(func() { tallies[i] = r.drive(c) })
	}
	running.Wait()
	result, err := sum(tallies)
	if ctx.Err() != nil {
		err = fmt.Errorf("the load was cut short: %w", ctx.Err())
	}
	return result, err
}

func (c Config) open(ctx context.Context, i int) (exchange, error) {
	if c.Call != nil {
		return func(request []byte) (int, []byte, error) {
			answer, err := c.Call(ctx, request)
			return http.StatusOK, answer, err
		}, nil
	}
	opened, err := dial(ctx, c.Addresses[i%len(c.Addresses)])
	if err != nil {
		return nil, err
	}
	return opened.exchange, nil
}

// drive keeps sending after its own window until every connection has left theirs,
// so that the last timed requests meet the same load as the others.
func (r *run) drive(send exchange) (t tally) {
	var request []byte
	leaveWindow := sync.OnceFunc(func() { r.timing.Add(-1) })
	defer leaveWindow()
	for start := time.Since(r.began); ; {
		late := start >= r.Warmup+r.Window && t.timed > 0 // however slow, each connection times one request
		if late {
			if leaveWindow(); r.timing.Load() == 0 {
				return t
			}
		}
		n := r.next.Add(1) - 1
		if n >= r.MaxRequests {
			return t
		}
		request = r.Request(request[:0], n)
		status, body, err := send(request)
		if err != nil {
			t.Failures++
			t.err = fmt.Errorf("%w: %w", ErrBroken, err)
			return t
		}
		end, timed := time.Since(r.began), start >= r.Warmup && !late
		t.Sent++
		if timed {
			t.timed += end - start
		}
		switch {
		case status != http.StatusOK:
			if t.Failures++; t.Failures == 1 {
				t.FirstFailure = fmt.Sprintf("status %d: %.200q", status, body)
			}
		case timed:
			t.latencies = append(t.latencies, end-start)
			if r.sampleDue(end) {
				t.Sample = append(t.Sample, Answer{N: n, Body: bytes.Clone(body)})
			}
		}
		start = end
	}
}

func (r *run) sampleDue(now time.Duration) bool {
	due := r.nextSample.Load()
	return r.Samples > 0 && int64(now) >= due && r.nextSample.CompareAndSwap(due, due+int64(r.Window)/int64(r.Samples))
}

// sum divides by the time that the timed requests really took, not by the window:
// a server that answers in bursts would gain or lose a whole burst at its edges.
func sum(tallies []tally) (result Result, err error) {
	var latencies []time.Duration
	var timed time.Duration
	for _, t := range tallies {
		latencies = append(latencies, t.latencies...)
		timed += t.timed
		result.Sent += t.Sent
		result.Failures += t.Failures
		result.Sample = append(result.Sample, t.Sample...)
		if t.FirstFailure != "" {
			result.FirstFailure = t.FirstFailure
		}
		if t.err != nil {
			err = t.err
		}
	}
	if n := len(latencies); n > 0 {
		slices.Sort(latencies)
		result.Rate = float64(n*len(tallies)) / timed.Seconds()
		result.P50, result.P99 = latencies[(n-1)/2], latencies[(n*99+99)/100-1]
	}
	return result, err
}
