package collect_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

const patience = time.Minute

// proxied is a real witness behind a handler that a test may replace.
type proxied struct {
	*witnesstest.Witness
	instead atomic.Pointer[http.HandlerFunc]
}

func (p *proxied) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if instead := p.instead.Load(); instead != nil {
		(*instead)(w, r)
		return
	}
	p.Handler.ServeHTTP(w, r)
}

func (p *proxied) behave(handler http.HandlerFunc) { p.instead.Store(&handler) }

type fixture struct {
	*collect.Collector
	t         *testing.T
	log       *logtest.Log
	witnesses []*proxied
	config    collect.Config
}

// newFixture returns a log and three witnesses, of which two are a quorum.
func newFixture(t *testing.T) *fixture {
	t.Parallel()
	// The log's clock stands still, so that no minute ends and has another tree kept.
	f := &fixture{t: t, log: logtest.Start(t, logtest.Options{Now: clocktest.At(time.Now()).Now})}
	var members []checkpoint.PolicyWitness
	for i := range 3 {
		w := &proxied{Witness: witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{f.log.Key.Public().VerifierKey(f.log.LogID)}})}
		front := httptest.NewServer(w)
		t.Cleanup(front.Close)
		f.witnesses = append(f.witnesses, w)
		members = append(members, checkpoint.PolicyWitness{Name: fmt.Sprint("w", i), Key: w.WitnessKey, URL: front.URL + "/"})
	}
	// No test outlasts this timeout, so one that waited for a hung witness would fail.
	f.config = collect.Config{Log: f.log.Log, Policy: checkpoint.MajorityOf(members...), Timeout: time.Hour, Logger: slog.New(slog.DiscardHandler)}
	return f
}

func (f *fixture) tryStart() (err error) {
	if f.Collector != nil {
		f.Close()
	}
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	if f.Collector, err = collect.Start(ctx, f.config); err == nil {
		f.t.Cleanup(f.Close)
	}
	return err
}

func (f *fixture) start() {
	f.t.Helper()
	if err := f.tryStart(); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) add(leaf int) *tlog.View {
	_, view, err := logtest.Append(f.t.Context(), f.config.Log, tlog.Entry{Leaf: naivetree.Leaf(leaf)})
	if err != nil {
		f.t.Error(err)
		return f.config.Log.View()
	}
	return view
}

func (f *fixture) addWitnessed(leaf int) {
	f.t.Helper()
	size := f.add(leaf).Tree.Size
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	defer cancel()
	view, err := f.Await(ctx, size)
	if err != nil || view.Tree.Size < size || !witnesstest.Meets(f.config.Policy, view.Checkpoint) {
		f.t.Errorf("leaf %d: %+v, %v", leaf, view, err)
	}
}

func (f *fixture) eventually(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting until %s: %+v", what, f.Status())
		}
	}
}
