package serverlimit_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/receiptlog/receiptlog/internal/wire/serverlimit"
)

func TestBodiesShareOneBudgetUntilTheyAreAnswered(t *testing.T) {
	var meanwhile func()
	var readErr error
	handler := serverlimit.Bodies(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, readErr = io.ReadAll(r.Body)
		if next := meanwhile; next != nil {
			meanwhile = nil
			next()
		}
	}), 100_000)
	post := func(size int, announced bool, want error) {
		t.Helper()
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(strings.Repeat("a", size)))
		if !announced {
			r.ContentLength = -1
		}
		if handler.ServeHTTP(httptest.NewRecorder(), r); !errors.Is(readErr, want) {
			t.Errorf("%d bytes: got %v, want %v", size, readErr, want)
		}
	}
	for _, announced := range []bool{true, false} {
		meanwhile = func() {
			post(10_000, announced, serverlimit.ErrBusy)
			post(4096, announced, nil)
		}
		post(104_096, announced, nil)
		post(104_097, announced, serverlimit.ErrBusy)
		post(104_096, announced, nil)
	}
}

type conn struct {
	net.Conn
	closed bool
}

func (c *conn) Close() error { c.closed = true; return nil }

func TestTheStalestConnectionMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		track := serverlimit.Connections(2)
		var busy, stalled, gone, late, last conn
		track(&busy, http.StateNew)
		track(&stalled, http.StateNew)
		track(&busy, http.StateActive)
		track(&gone, http.StateNew)
		track(&stalled, http.StateClosed)
		track(&gone, http.StateClosed)
		track(&late, http.StateNew)
		track(&busy, http.StateIdle)
		track(&last, http.StateNew)
		if synctest.Wait(); busy.closed || !stalled.closed || gone.closed || !late.closed || last.closed {
			t.Error(busy, stalled, gone, late, last)
		}
	})
}
