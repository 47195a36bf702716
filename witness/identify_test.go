package witness

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
)

func TestTheFirstKeyAndIDAreKept(t *testing.T) {
	t.Parallel()
	for _, id := range []string{origin, ""} {
		log, listed := newSigner(id), newSigner(id)
		standIn := startStandIn(t, "", log, honest(3))
		standIn.listed = []checkpoint.PublicKey{listed.keys[0].Public(), log.keys[0].Public()}
		f := standIn.watch(t).restart(Logs{})
		for _, impostor := range []signer{listed, {"example.com/other", log.keys}} {
			standIn.set(t, func() { standIn.signer, standIn.leaves = impostor, honest(5) })
			f.wantCountersigned(latestPath, log, honest(3))
			if got := read[alarm](f, defaultAlarm); got.Kind != kindOtherSigner {
				t.Errorf("the alarm is %+v", got)
			}
		}
		standIn.set(t, func() { standIn.signer = log })
		f.wantCountersigned(latestPath, log, honest(5))
		f.want(404, defaultAlarm, "")
	}
}

func TestOneLogCannotTakeOverAnother(t *testing.T) {
	t.Parallel()
	log, squatter := newSigner(origin), newSigner(origin)
	f := startStandIn(t, "", squatter, forked(5)).watch(t, log.vkey())
	f.push(403, squatter.request(0, forked(5)))
	f.push(200, log.request(0, honest(3)))
	f.want(404, latestPath, "")
	f.wantNoAlarm()
}

func TestLogsThatWantOneTenantGetTheirOwn(t *testing.T) {
	t.Parallel()
	first, second := newSigner("example.com/first"), newSigner("example.com/second")
	f := startStandIn(t, "", first, honest(3)).watch(t)
	standIn := startStandIn(t, "", second, honest(5))
	check(t, Add(f.config.Dir, Logs{URLs: []string{standIn.url}}))
	standIn.show(t, honest(5))
	f = f.restart(Logs{})
	f.wantCountersigned(latestPath, first, honest(3))
	f.wantCountersigned("/example.com_second/latest.json", second, honest(5))
}

func TestDeletingAURLFreesItButForgetsNothing(t *testing.T) {
	t.Parallel()
	first, second := newSigner(origin), newSigner("second")
	standIn := startStandIn(t, "", first, honest(3))
	f := standIn.watch(t)
	check(t, os.WriteFile(filepath.Join(f.config.Dir, listName), nil, 0o600))
	eventually(t, "polling stops", func() bool { return len(f.pollers()) == 0 })
	standIn.mu.Lock()
	standIn.signer, standIn.listed = second, []checkpoint.PublicKey{second.keys[0].Public()}
	standIn.mu.Unlock()
	f = f.restart(Logs{URLs: []string{standIn.url}})
	standIn.show(t, honest(4))
	f.wantCountersigned("/second/latest.json", second, honest(4))
	f.push(409, first.request(0, honest(1)))
}

func TestAKeyIsNotLearntOverPlainHTTP(t *testing.T) {
	t.Parallel()
	for _, id := range []string{origin, ""} {
		log := newSigner(id)
		standIn := startStandIn(t, "", log, honest(3))
		f := start(t, Config{})
		// The stand-in is the proxy for every request, so the name is never looked up.
		p := &poller{Witness: f.Witness, server: f.serverAt(must(url.Parse("http://log.invalid/")))}
		p.server.Transport = &http.Transport{Proxy: http.ProxyURL(must(url.Parse(standIn.url)))}
		if p.pollAndReport(t.Context(), ""); f.logged.count("not learnt over plain HTTP") != 1 || len(f.logs.all()) != 0 {
			t.Fatal("the key was not refused")
		}
		check(t, Add(f.config.Dir, signer{origin, log.keys}.logs()))
		check(t, f.readList())
		check(t, errOf(p.poll(t.Context())))
		f.wantCountersigned(latestPath, log, honest(3))
	}
}

func TestARedirectToAnotherHostIsNotFollowed(t *testing.T) {
	t.Parallel()
	standIn := startStandIn(t, "", newSigner(origin), honest(3))
	redirect := httptest.NewServer(http.RedirectHandler(standIn.url+"/head", http.StatusFound))
	t.Cleanup(redirect.Close)
	f := start(t, Config{Logs: Logs{URLs: []string{redirect.URL}}})
	eventually(t, "the poll fails", func() bool { return f.logged.count("302 Found") > 0 })
	if standIn.heads.Load() != 0 {
		t.Error("the redirect was followed")
	}
}

func TestALogMayStartAfterItsWitness(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(startStandIn(t, "", log, nil).url)))
	var up atomic.Bool
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(gate.Close)
	f := start(t, Config{Poll: time.Hour, Logs: Logs{URLs: []string{gate.URL}}})
	f.push(404, log.request(0, honest(3)))
	up.Store(true)
	eventually(t, "the log is known", func() bool { return f.do("/add-checkpoint", log.request(0, honest(3))).Code == 200 })
}

func TestPollingFollowsHandovers(t *testing.T) {
	t.Parallel()
	a, b, c := newSigner(origin), newSigner(origin), newSigner(origin)
	standIn := startStandIn(t, "", a, honest(3))
	f := standIn.watch(t)
	standIn.set(t, func() { standIn.signer, standIn.leaves = b.and(a), honest(4) })
	f.wantCountersigned(latestPath, a, honest(4))
	standIn.set(t, func() {
		standIn.handovers = []checkpoint.Envelope{a.handOver(b, honest(5)), b.handOver(c, honest(7))}
		standIn.signer, standIn.leaves = c, honest(9)
	})
	f.wantCountersigned(latestPath, c, honest(9))
	f.want(404, defaultAlarm, "")
	f = f.restart(a.logs())
	f.push(403, a.request(9, honest(10)))
	standIn.set(t, func() { standIn.signer, standIn.leaves = a, honest(10) })
	f.wantCountersigned(latestPath, c, honest(9))

	standIn = startStandIn(t, "", c, honest(9))
	standIn.handovers = []checkpoint.Envelope{a.handOver(b, honest(5)), b.handOver(c, honest(7))}
	standIn.watch(t, a.vkey()).wantCountersigned(latestPath, c, honest(9))
}

func TestAPolledHeadMustExtendTheHandover(t *testing.T) {
	t.Parallel()
	a, b := newSigner(origin), newSigner(origin)
	standIn := startStandIn(t, "", a, honest(2))
	f := standIn.watch(t)
	standIn.set(t, func() {
		standIn.handovers = []checkpoint.Envelope{a.handOver(b, honest(5))}
		standIn.signer, standIn.leaves = b, forked(9)
	})
	f.wantCountersigned(latestPath, a, honest(2))
	if got := read[alarm](f, defaultAlarm); got.Kind != kindHandover {
		t.Errorf("the alarm is %+v", got)
	}
}
