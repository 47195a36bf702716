// Package servetest serves a handler on loopback, for tests that take it down.
package servetest

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// Start serves handler until stop, which waits for the requests under way. After
// that it hangs up on every request, but keeps its port until the test ends: a
// freed one could go to another test, whose server would then answer in its place.
func Start(t testing.TB, handler http.Handler) (url string, stop func()) {
	var serving sync.RWMutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !serving.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer serving.RUnlock()
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, sync.OnceFunc(serving.Lock)
}
