package client_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

const logID = "example.com/log"

// startLog returns the handler of a real log that holds leaves.
func startLog(t *testing.T, id string, key *checkpoint.PrivateKey, leaves naivetree.Leaves) http.Handler {
	t.Helper()
	log := logtest.Start(t, logtest.Options{LogID: id, Key: key})
	check(t, errOf(newClient(t, client.Config{URL: log.URL}).AppendBatch(t.Context(), entries(leaves))))
	return log.Handler
}

// site is a URL on loopback. At first a real log answers there, later whatever the test likes.
type site struct {
	url     string
	key     *checkpoint.PrivateKey
	log     http.Handler
	serving atomic.Pointer[http.Handler]
}

// newSite starts a log of naivetree.Range(0, size).
func newSite(t *testing.T, size int) *site {
	t.Helper()
	s := &site{key: checkpoint.GenerateKey()}
	s.log = startLog(t, logID, s.key, naivetree.Range(0, size))
	s.serve(s.log)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.serving.Load()).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *site) serve(handler http.Handler) { s.serving.Store(&handler) }

// connect returns a client that has made first contact.
func (s *site) connect(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	config.URL = s.url
	c := newClient(t, config)
	check(t, errOf(c.Identity(t.Context())))
	return c
}

func (s *site) sign(t *testing.T, head checkpoint.Head) checkpoint.SignedHead {
	t.Helper()
	signed, err := s.key.Sign(head)
	check(t, err)
	return signed
}

// divert sends the requests whose path holds route to special.
func divert(next http.Handler, route string, special http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, route) {
			special(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func record(handler http.Handler, r *http.Request) []byte {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, r)
	return recorder.Body.Bytes()
}

// alter changes the answers on a route.
func alter[Answer any](t *testing.T, next http.Handler, route string, change func(*Answer)) http.Handler {
	return divert(next, route, func(w http.ResponseWriter, r *http.Request) {
		var answer Answer
		if err := json.Unmarshal(record(next, r), &answer); err != nil {
			t.Errorf("the log's own answer to %s: %v", r.URL, err)
		}
		change(&answer)
		_ = json.NewEncoder(w).Encode(answer)
	})
}

// count counts the requests on a route.
func count(next http.Handler, route string, requests *atomic.Int64) http.Handler {
	return divert(next, route, func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		next.ServeHTTP(w, r)
	})
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

func newClient(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	c, err := client.New(config)
	check(t, err)
	return c
}

func entries(leaves naivetree.Leaves) []client.Entry {
	list := make([]client.Entry, len(leaves))
	for i, leaf := range leaves {
		list[i].Leaf = leaf
	}
	return list
}

func entry(n int) client.Entry { return client.Entry{Leaf: naivetree.Leaf(n)} }

func slotted(slot, leaf int) client.Entry {
	return client.Entry{Leaf: naivetree.Leaf(leaf), Slot: new(naivetree.Leaf(slot))}
}

func errOf[T any](_ T, err error) error { return err }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantCaught expects an error that blames the log.
func wantCaught(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, client.ErrCheckFailed) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a failed check that says %q", err, words)
	}
}

// wantUnchecked expects an error that does not blame the log.
func wantUnchecked(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || errors.Is(err, client.ErrCheckFailed) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that is no failed check and says %q", err, words)
	}
}

func wantFork(t *testing.T, err error, known, shown uint64) {
	t.Helper()
	fork, ok := errors.AsType[*client.ForkError](err)
	if !ok || !errors.Is(err, client.ErrCheckFailed) {
		t.Fatalf("got %v, want a ForkError", err)
	}
	if fork.Known.Tree.Size != known || fork.Shown.Tree.Size != shown || fork.Shrunk != (shown < known) {
		t.Errorf("got %v, want sizes %d and %d", err, known, shown)
	}
}
