// Package serverlimit bounds what all clients together can make a server hold:
// connections, and the bodies of open requests. docs/operating.md states the limits.
package serverlimit

import (
	"container/list"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
)

const (
	// freeBytes of each body are not counted, so that large requests cannot starve single appends.
	freeBytes = 4 << 10
	// drainBytes is the largest body that any route takes.
	drainBytes = 4 << 20
)

// ErrBusy is what reading a body fails with when the budget is spent (HTTP 503, with Retry-After).
var ErrBusy = errors.New("the server holds too many large requests; retry shortly")

// Bodies lets the requests that next is serving read budget bytes between them. Bytes
// count as they arrive, so a client cannot reserve the budget by announcing a length.
func Bodies(next http.Handler, budget int64) http.Handler {
	left := new(atomic.Int64)
	left.Store(budget)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength >= 0 && r.ContentLength <= freeBytes {
			next.ServeHTTP(w, r)
			return
		}
		body := &countedBody{ReadCloser: r.Body, left: left}
		defer body.release()
		counted := *r // the server needs its own body in its own request
		counted.Body = body
		if next.ServeHTTP(w, &counted); body.refused {
			// A client that is cut off while it writes may never read the refusal.
			_, _ = io.CopyN(io.Discard, r.Body, drainBytes)
		}
	})
}

// ReleaseBody gives back r's share of the budget, for a handler that stays on but keeps nothing that it read.
func ReleaseBody(r *http.Request) {
	if body, ok := r.Body.(*countedBody); ok {
		body.release()
	}
}

type countedBody struct {
	io.ReadCloser
	left          *atomic.Int64
	read, counted int64
	refused       bool
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	if more := b.read - freeBytes - b.counted; more > 0 {
		b.counted += more
		if b.left.Add(-more) < 0 {
			b.refused = true
			b.release() // at once, or the others would fail with it
			return 0, ErrBusy
		}
	}
	return n, err
}

func (b *countedBody) release() {
	b.left.Add(b.counted)
	b.counted = 0
}

// Connections returns an [http.Server.ConnState] that keeps at most limit connections.
// A new one displaces the one that has gone longest without starting or finishing a
// request, so clients that stall cannot lock the others out.
func Connections(limit int) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	var stalestFirst list.List
	places := map[net.Conn]*list.Element{}
	return func(conn net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch place, known := places[conn]; {
		case state == http.StateNew:
			if len(places) == limit {
				stalest := stalestFirst.Remove(stalestFirst.Front()).(net.Conn)
				delete(places, stalest)
				go stalest.Close() // with TLS it waits for the client
			}
			places[conn] = stalestFirst.PushBack(conn)
		case !known:
		case state == http.StateClosed, state == http.StateHijacked:
			stalestFirst.Remove(place)
			delete(places, conn)
		default:
			stalestFirst.MoveToBack(place)
		}
	}
}
