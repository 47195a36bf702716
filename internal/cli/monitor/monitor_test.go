package monitor_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/verify"
)

func TestARunResumesWithoutOldTiles(t *testing.T) {
	log := startLog(t, nil, nil)
	s, before := newSite(t, log.Handler), 0
	for _, size := range []int{0, 1, 255, 256, 256, 257, 600, 1024, 1100} {
		grow(t, log, naivetree.Range(before, size))
		s.wantTree(t, naivetree.Range(0, size), size-before)
		if before = size; size >= 256 {
			s.serve(divert(log.Handler, "tile/0/000", refuse))
		}
	}
}

func TestWithNoStateDirEachPassIsHeldToTheLast(t *testing.T) {
	temp, first := t.TempDir(), startLog(t, nil, naivetree.Range(0, 6))
	t.Setenv("TMPDIR", temp)
	s := newSite(t, first.Handler)
	s.config.Log.StateDir = ""
	m, err := monitor.Open(t.Context(), s.config)
	check(t, err)
	check(t, errOf(m.Pass(t.Context())))
	s.serve(startLog(t, first.Key, rewritten(6)).Handler)
	report, _ := m.Pass(t.Context())
	check(t, m.Close())
	wantAudit(t, report.Evidence, verify.NotConsistent, "the fork is confirmed")
	if left, _ := filepath.Glob(filepath.Join(temp, "receiptlog-monitor-*")); len(left) > 0 {
		t.Errorf("it left %q", left)
	}
}

func TestForks(t *testing.T) {
	for name, c := range map[string]struct {
		first  int
		second naivetree.Leaves
		words  string
	}{
		"same size":                 {6, rewritten(6), "the fork is confirmed"},
		"larger":                    {6, rewritten(11), "the fork is confirmed"},
		"from a power of two":       {8, rewritten(11), "the fork is confirmed"},
		"larger by tiles":           {300, rewritten(900), "the fork is confirmed"},
		"from a whole tile":         {256, rewritten(512), "the fork is confirmed"},
		"shrunk":                    {6, naivetree.Range(0, 4), "the loss is confirmed"},
		"shrunk and rewritten both": {6, rewritten(4), "the loss is confirmed"},
	} {
		t.Run(name, func(t *testing.T) {
			// Only a smaller head that is signed later proves a loss.
			first := logtest.Start(t, logtest.Options{LogID: logID, Now: clocktest.At(time.Now().Add(-time.Second)).Now})
			grow(t, first, naivetree.Range(0, c.first))
			s := newSite(t, first.Handler)
			s.wantTree(t, naivetree.Range(0, c.first), c.first)
			second := startLog(t, first.Key, c.second).Handler
			nonsense := func(w http.ResponseWriter, r *http.Request) {
				_, _ = w.Write([]byte(`{"oldSize":` + r.FormValue("old") + `,"newSize":` + r.FormValue("new") + `,"hashes":[]}`))
			}
			for _, handler := range []http.Handler{
				second, divert(divert(second, "root", refuse), "consistency", refuse), divert(second, "consistency", nonsense), divert(second, "tile", refuse),
			} {
				s.serve(handler)
				wantAudit(t, s.wantFork(t, c.words), verify.NotConsistent, c.words, first.Key.Public())
			}
			s.serve(first.Handler)
			s.wantTree(t, naivetree.Range(0, c.first), 0)
		})
	}
}

func TestTilesMustGiveTheSignedRoot(t *testing.T) {
	log := startLog(t, nil, naivetree.Range(0, 600))
	for _, tile := range []string{"tile/0/001", "tile/0/002.p", "tile/1/"} {
		s := newSite(t, divert(log.Handler, tile, func(w http.ResponseWriter, r *http.Request) {
			honest := httptest.NewRecorder()
			log.Handler.ServeHTTP(honest, r)
			honest.Body.Bytes()[40] ^= 1
			_, _ = w.Write(honest.Body.Bytes())
		}))
		if _, err := s.pass(t); !errors.Is(err, client.ErrCheckFailed) || !strings.Contains(err.Error(), "tiles are not those") {
			t.Errorf("with a false %s: %v", tile, err)
		}
		s.serve(divert(log.Handler, tile, refuse))
		s.wantUnchecked(t, "403")
		s.serve(log.Handler)
		s.wantTree(t, naivetree.Range(0, 600), 600)
	}
}

func TestRotationsAreFollowed(t *testing.T) {
	log := startLog(t, nil, naivetree.Range(0, 5))
	s := newSite(t, log.Handler)
	s.config.Log.Keys, s.config.MirrorDir = []checkpoint.PublicKey{log.Key.Public()}, t.TempDir()
	s.wantTree(t, naivetree.Range(0, 5), 5)
	for _, added := range []int{0, 3} {
		next := rotate(t, log)
		grow(t, log, naivetree.Range(5, 5+added))
		if report := s.wantTree(t, naivetree.Range(0, 5+added), added); report.Log.Keys[0] != next.Public() {
			t.Errorf("the report has key %s, want the new one", report.Log.Keys[0].ID())
		}
	}
	s.serve(startLog(t, log.Key, naivetree.Range(0, 8)).Handler)
	if report, err := s.pass(t); !errors.Is(err, client.ErrRetiredKey) || report.Evidence != "" {
		t.Errorf("a stand-in with the retired key gave %v, and evidence %q", err, report.Evidence)
	}
}

func TestAForkAtARotation(t *testing.T) {
	for name, second := range map[string]naivetree.Leaves{"same size": rewritten(6), "larger": rewritten(9), "smaller": naivetree.Range(0, 4)} {
		t.Run(name, func(t *testing.T) {
			first := startLog(t, nil, naivetree.Range(0, 6))
			s := newSite(t, first.Handler)
			s.wantTree(t, naivetree.Range(0, 6), 6)
			other := startLog(t, first.Key, second)
			next := rotate(t, other)
			grow(t, other, naivetree.Range(20, 30))
			s.serve(other.Handler)
			evidence := s.wantFork(t, "signed two histories")
			wantAudit(t, evidence, verify.NotConsistent, "was retired", first.Key.Public())
			// A thief of the old key could make the same file.
			wantAudit(t, evidence, verify.Unproven, "was retired", next.Public())
		})
	}
}

func TestAForkByTheNewKey(t *testing.T) {
	first := startLog(t, nil, naivetree.Range(0, 6))
	s := newSite(t, first.Handler)
	s.wantTree(t, naivetree.Range(0, 6), 6)
	next := rotate(t, first)
	s.serve(divert(startLog(t, next, rewritten(9)).Handler, ".well-known", first.Handler.ServeHTTP))
	evidence := s.wantFork(t, "the fork is confirmed")
	for _, key := range []*checkpoint.PrivateKey{first.Key, next} {
		wantAudit(t, evidence, verify.NotConsistent, "the fork is confirmed", key.Public())
	}
	wantAudit(t, evidence, verify.Unproven, "did not sign it", checkpoint.GenerateKey().Public())
}

func TestAnotherLogAtTheURLMustBeNamed(t *testing.T) {
	s := newSite(t, startLog(t, nil, naivetree.Range(0, 6)).Handler)
	s.wantTree(t, naivetree.Range(0, 6), 6)
	other := startLog(t, nil, rewritten(4))
	s.serve(other.Handler)
	if _, err := s.pass(t); !errors.Is(err, checkpoint.ErrUnknownSigner) {
		t.Errorf("got %v, want an unknown signer", err)
	}
	s.config.Log.Keys = []checkpoint.PublicKey{other.Key.Public()}
	s.wantTree(t, rewritten(4), 4)
}
