package follow

import (
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const (
	metricPrefix = "receiptlog_follow_"
	// maxPassTime is how long receipts may wait for the next pass before the follower is not ready.
	maxPassTime = 10 * time.Second
)

// Anyone who can reach the port may read these, so they name no file and no receipt.
var (
	errOutage      = errors.New("the log does not answer, or takes no appends")
	errStarting    = errors.New("the first pass over the files has not finished")
	errSlow        = errors.New("a pass over the files has taken more than " + maxPassTime.String())
	errMissingPath = errors.New("a path that was named does not exist")
	errBlockedFile = errors.New("a file cannot be read, keeps changing, or is refused: the command's output names it")
	errUnwitnessed = errors.New("leaves are waiting for the log's witnesses")
)

// Status is how a follower fares. It serves /metrics and /ready.
type Status struct {
	http.Handler
	now                          func() time.Time
	logged, unslotted, anomalies prometheus.Counter
	outage                       atomic.Bool
	last                         atomic.Pointer[passResult]
}

// passResult is what a pass has left undone.
type passResult struct {
	ended                        time.Time
	unlogged, files, unwitnessed int
	// cause is nil if nothing is waiting.
	cause error
}

// NewStatus returns that of a follower which has made no pass yet.
func NewStatus(now func() time.Time) *Status {
	s, registry := &Status{now: now}, prometheus.NewRegistry()
	s.last.Store(&passResult{ended: time.Unix(0, 0), cause: errStarting})
	counter := func(name, help string) prometheus.Counter {
		c := prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + name, Help: help})
		registry.MustRegister(c) // the registry is new and the names are constant
		return c
	}
	gauge := func(name, help string, value func(*passResult) int64) {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help},
			func() float64 { return float64(value(s.last.Load())) }))
	}
	s.logged = counter("logged_total", "Receipts, lines and files that were logged, or put in their slots.")
	s.unslotted = counter("unslotted_total", "Chained receipts that were logged without a slot.")
	s.anomalies = counter("anomalies_total", "Refusals and unreadable files, and each time that a refused chain grew.")
	gauge("ready", "Whether everything is logged that can be seen.", func(*passResult) int64 {
		if s.Ready() != nil {
			return 0
		}
		return 1
	})
	gauge("last_pass_timestamp_seconds", "When the last pass over the files ended.", func(p *passResult) int64 { return p.ended.Unix() })
	gauge("unlogged_receipts", "Chained receipts under an unknown key, or refused for the token.", func(p *passResult) int64 { return int64(p.unlogged) })
	gauge("blocked_files", "Paths that are missing, unreadable, refused or never at rest.", func(p *passResult) int64 { return int64(p.files) })
	gauge("unwitnessed_leaves", "Leaves that wait for a quorum.", func(p *passResult) int64 { return int64(p.unwitnessed) })
	router := http.NewServeMux()
	router.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	router.HandleFunc("GET /ready", s.serveReady)
	s.Handler = router
	return s
}

// Ready says why receipts are waiting or cannot be logged, if any are.
func (s *Status) Ready() error {
	switch last := s.last.Load(); {
	case s.outage.Load():
		return errOutage
	case last.cause != nil:
		return last.cause
	case s.now().Sub(last.ended) > maxPassTime:
		return errSlow
	}
	return nil
}

func (s *Status) serveReady(w http.ResponseWriter, _ *http.Request) {
	answer := struct {
		Ready bool   `json:"ready"`
		Error string `json:"error,omitempty"`
	}{Ready: true}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	if err := s.Ready(); err != nil {
		answer.Ready, answer.Error = false, err.Error()
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(answer) // the client has gone
}
