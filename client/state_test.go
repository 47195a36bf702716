package client_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func mirrorOf(t *testing.T, log http.Handler) *site {
	mirror := newSite(t, 0)
	mirror.serve(log)
	return mirror
}

func TestAHeadHoldsAtEveryURL(t *testing.T) {
	s := newSite(t, 6)
	for name, config := range map[string]client.Config{"learnt": {}, "named": {Keys: public(s.key), LogID: logID}} {
		t.Run(name, func(t *testing.T) {
			config.StateDir = t.TempDir()
			check(t, s.connect(t, config).Remember(t.Context()))
			mirror := mirrorOf(t, startLog(t, logID, s.key, naivetree.Range(0, 4)))
			config.URL = mirror.url
			wantFork(t, contact(t, config), 6, 4)
			mirror.serve(startLog(t, logID, s.key, rewritten(9)))
			wantFork(t, contact(t, config), 6, 9)

			// The URL has never passed a check, yet it names the log to forget.
			check(t, errOf(logstate.Forget(t.Context(), config.StateDir, mirror.url)))
			check(t, mirror.connect(t, config).Remember(t.Context()))
			config.URL = s.url
			wantFork(t, contact(t, config), 9, 6)
		})
	}
}

func TestAHeadHoldsAtEveryURLAcrossAHandover(t *testing.T) {
	r, dir := newRotating(t, 6), t.TempDir()
	mirror := mirrorOf(t, startLog(t, logID, r.key, rewritten(4)))
	mirror.connect(t, client.Config{StateDir: dir})
	next := r.rotate(t)
	config := client.Config{URL: r.url, StateDir: dir, Keys: public(next), LogID: logID}
	wantFork(t, contact(t, config), 4, 6)
	check(t, errOf(logstate.Forget(t.Context(), dir, r.url)))
	check(t, r.connect(t, config).Remember(t.Context()))

	// The mirror knows only the first key, and hides the handover.
	mirror.serve(startLog(t, logID, next, naivetree.Range(0, 6)))
	r.grow(t, 6, 9)
	check(t, r.connect(t, config).Remember(t.Context()))
	wantFork(t, contact(t, client.Config{URL: mirror.url, StateDir: dir}), 9, 6)
}

func TestForgetKeepsWhichLogOtherURLsAre(t *testing.T) {
	r, config := newRotating(t, 3), client.Config{StateDir: t.TempDir()}
	mirror := mirrorOf(t, r.log)
	r.connect(t, config)
	mirror.connect(t, config)
	r.rotate(t)
	check(t, r.connect(t, config).Remember(t.Context()))
	check(t, errOf(logstate.Forget(t.Context(), config.StateDir, mirror.url)))
	if left, err := logstate.Handovers(config.StateDir); len(left) != 0 || err != nil {
		t.Errorf("%d handovers are left, %v", len(left), err)
	}
	r.serve(startLog(t, logID, r.key, naivetree.Range(0, 3)))
	config.URL = r.url
	wantCaught(t, contact(t, config), "another key than the remembered")
}

func TestOneKeysLogsAreRememberedApart(t *testing.T) {
	s, config := newSite(t, 6), client.Config{StateDir: t.TempDir()}
	s.connect(t, config)
	check(t, mirrorOf(t, startLog(t, "other", s.key, rewritten(4))).connect(t, config).Remember(t.Context()))
}

func TestAHeadRememberedDuringFirstContactIsNoLoss(t *testing.T) {
	r, config := newRotating(t, 3), client.Config{StateDir: t.TempDir()}
	other := mirrorOf(t, r.log).connect(t, config)
	overtake := sync.OnceValue(func() error {
		if _, err := other.Append(t.Context(), entry(3)); err != nil {
			return err
		}
		return other.Remember(t.Context())
	})
	r.serve(divert(r.log, ".well-known", func(w http.ResponseWriter, request *http.Request) {
		_ = overtake() // checked below
		r.log.ServeHTTP(w, request)
	}))
	r.connect(t, config)
	check(t, overtake())
}
