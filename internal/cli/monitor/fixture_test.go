package monitor_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/verify"
)

const logID = "example.com/log"

func startLog(t *testing.T, key *checkpoint.PrivateKey, leaves naivetree.Leaves) *logtest.Log {
	t.Helper()
	log := logtest.Start(t, logtest.Options{LogID: logID, Key: key})
	grow(t, log, leaves)
	return log
}

func dial(t *testing.T, url string) *client.Client {
	t.Helper()
	c, err := client.New(client.Config{URL: url})
	check(t, err)
	return c
}

func grow(t *testing.T, log *logtest.Log, leaves naivetree.Leaves) {
	t.Helper()
	entries := make([]client.Entry, len(leaves))
	for i, leaf := range leaves {
		entries[i].Leaf = leaf
	}
	check(t, errOf(dial(t, log.URL).AppendBatch(t.Context(), entries)))
}

func rotate(t *testing.T, log *logtest.Log) *checkpoint.PrivateKey {
	t.Helper()
	next := checkpoint.GenerateKey()
	check(t, log.Log.Overlap(t.Context(), next))
	check(t, log.Log.HandOver(t.Context()))
	return next
}

// rewritten is naivetree.Range(0, size) with leaf 2 replaced.
func rewritten(size int) naivetree.Leaves {
	leaves := naivetree.Range(0, size)
	leaves[2] = naivetree.Leaf(-1)
	return leaves
}

// site is a URL on loopback whose answers a test can switch, with a config to monitor it.
type site struct {
	config  monitor.Config
	serving atomic.Pointer[http.Handler]
}

func newSite(t *testing.T, handler http.Handler) *site {
	s := &site{}
	s.serve(handler)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) { (*s.serving.Load()).ServeHTTP(w, r) })
	s.config.Log = client.Config{URL: url, StateDir: t.TempDir(), Attempts: 1}
	return s
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func (s *site) serve(handler http.Handler) { s.serving.Store(&handler) }

// pass is one run of a new monitor.
func (s *site) pass(t *testing.T) (monitor.Report, error) {
	t.Helper()
	m, err := monitor.Open(t.Context(), s.config)
	if err != nil {
		return monitor.Report{}, err
	}
	defer m.Close()
	return m.Pass(t.Context())
}

func (s *site) wantTree(t *testing.T, leaves naivetree.Leaves, added int) monitor.Report {
	t.Helper()
	report, err := s.pass(t)
	if err != nil || report.Head.Tree != leaves.Tree() || !report.Recomputed || report.NewLeaves != uint64(added) {
		t.Fatalf("got %v with %d new leaves, %v; want %v with %d", report.Head.Tree, report.NewLeaves, err, leaves.Tree(), added)
	}
	return report
}

// wantFork returns the evidence, which an audit confirms.
func (s *site) wantFork(t *testing.T, words string) string {
	t.Helper()
	report, err := s.pass(t)
	if !errors.Is(err, client.ErrCheckFailed) || report.Evidence == "" {
		t.Fatalf("got %v, want a fork with evidence", err)
	}
	wantAudit(t, report.Evidence, verify.NotConsistent, words)
	return report.Evidence
}

func wantAudit(t *testing.T, path string, verdict verify.AuditVerdict, words string, keys ...checkpoint.PublicKey) {
	t.Helper()
	audit, err := verify.AuditEvidence(t.Context(), verify.Config{Log: client.Config{Keys: keys}}, path)
	if err != nil || audit.Verdict != verdict || !strings.Contains(audit.String(), words) {
		t.Errorf("the audit gave %v%v; want %s and %q", audit, err, verdict, words)
	}
}

// wantUnchecked expects an error that is not a failed check of the log.
func (s *site) wantUnchecked(t *testing.T, words string) {
	t.Helper()
	if _, err := s.pass(t); err == nil || errors.Is(err, client.ErrCheckFailed) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error that is no finding and says %q", err, words)
	}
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

func refuse(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }

func errOf[T any](_ T, err error) error { return err }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
