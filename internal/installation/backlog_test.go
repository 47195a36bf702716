package installation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// witnessedHost has three tenants, each with one cosigned leaf, and a witness that may go away.
type witnessedHost struct {
	*Host
	t    *testing.T
	away atomic.Bool
}

func startWitnessed(t *testing.T) *witnessedHost {
	h, key := &witnessedHost{t: t}, checkpoint.GenerateKey()
	var vkeys []string
	for _, id := range []string{"main", "t0", "t1", "t2"} {
		vkeys = append(vkeys, key.Public().VerifierKey(id))
	}
	w := witnesstest.Start(t, witnesstest.Options{LogVKeys: vkeys})
	url, stop := servetest.Start(t, http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if h.away.Load() {
			panic(http.ErrAbortHandler)
		}
		w.Handler.ServeHTTP(out, r)
	}))
	t.Cleanup(stop)
	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", Key: w.WitnessKey, URL: url})
	h.start(Config{
		Location: Location{Dir: t.TempDir()}, Key: key, LogID: "main", Create: true, Witnesses: collect.Config{Policy: policy},
		Logger: slog.New(slog.DiscardHandler), backlogPause: 5 * time.Millisecond,
	})
	t.Cleanup(func() { must(t, h.Close(context.Background())) })
	for i := range 3 {
		_, err := h.Register().Add(t.Context(), "test", fmt.Sprint("t", i), "")
		must(t, err)
		h.add(i, 0)
	}
	h.closeIdle()
	h.awaitBacklog(0)
	return h
}

func (h *witnessedHost) start(config Config) {
	var err error
	h.Host, err = Start(h.t.Context(), config)
	must(h.t, err)
}

// restart leaves it to the logs to remember their witness.
func (h *witnessedHost) restart(meanwhile func()) {
	must(h.t, h.Close(h.t.Context()))
	meanwhile()
	config := h.config
	config.Witnesses.Policy, config.Create = nil, false
	h.start(config)
}

func (h *witnessedHost) add(number, leaf int) {
	h.t.Helper()
	_, err := h.appendLeaf(h.t.Context(), number, leaf)
	must(h.t, err)
}

func (h *witnessedHost) awaitBacklog(want int) {
	h.t.Helper()
	eventually(h.t, fmt.Sprint("the backlog has ", want), func() bool {
		h.closeIdle()
		open, _ := h.Status()
		logs, age := h.Backlog()
		return logs == want && (want > 0 && age > 0 || want == 0 && age == 0 && len(open) == 0)
	})
}

func TestTheBacklogOutlastsARestartAndStopsARestoredTenant(t *testing.T) {
	t.Parallel()
	h, snapshot := startWitnessed(t), t.TempDir()
	dir := LogDir(h.config.Dir, "t0")
	h.restart(func() { must(t, os.CopyFS(snapshot, os.DirFS(dir))) })
	h.add(0, 0)
	h.add(1, 0)
	h.closeIdle()

	// Those that have heard from the witness since the start go on without it.
	h.away.Store(true)
	h.add(0, 1)
	h.add(1, 1)
	if _, err := h.appendLeaf(t.Context(), 2, 1); !errors.Is(err, tlog.ErrHeld) {
		t.Errorf("a tenant that has not gave %v", err)
	}
	h.awaitBacklog(2)
	h.restart(func() {})
	h.awaitBacklog(2)
	h.away.Store(false)
	eventually(t, "the witness has the tenant's newest tree", func() bool {
		idle := h.Idle(t.Context(), "t0")
		return idle != nil && idle.Tree.Size == 2 && h.witnesses.Policy.MetBy(idle.Witnessed)
	})
	h.awaitBacklog(0)

	h.restart(func() { must(t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(snapshot)))) })
	if _, err := h.appendLeaf(t.Context(), 0, 2); !errors.Is(err, tlog.ErrStopped) || errors.Is(err, tlog.ErrHeld) {
		t.Errorf("the restored tenant gave %v", err)
	}
}

func TestATenantFromBeforeItsFirstCosignatureIsHeld(t *testing.T) {
	t.Parallel()
	h := startWitnessed(t)
	h.away.Store(true)
	for _, name := range []string{"t3", "t4"} {
		_, err := h.Register().Add(t.Context(), "test", name, "")
		must(t, err)
	}
	h.add(3, 0) // it is newer than the start, so no witness can know it
	h.restart(func() {})
	for number := 3; number <= 4; number++ {
		if _, err := h.appendLeaf(t.Context(), number, 1); !errors.Is(err, tlog.ErrHeld) {
			t.Errorf("tenant %d gave %v", number, err)
		}
	}
	h.away.Store(false)
	eventually(t, "the witness says that it does not know the tenant", func() bool {
		_, err := h.appendLeaf(t.Context(), 3, 1)
		return err == nil
	})
}

func TestOneStartForgetsEveryTenantsWitnesses(t *testing.T) {
	t.Parallel()
	h := startWitnessed(t)
	h.away.Store(true)
	h.restart(func() { h.config.Witnesses.Forget = true })
	h.restart(func() { h.config.Witnesses.Forget = false })
	for number := range 3 {
		h.add(number, 1)
	}
}

func TestAnIdleCheckpointIsUnderTheKeyThatSignsNow(t *testing.T) {
	t.Parallel()
	h, keyFile := startWitnessed(t), filepath.Join(t.TempDir(), "next.key")
	next, err := disk.CreateKey(keyFile)
	must(t, err)
	_, err = PlanRotation(h.config.Dir, keyFile, time.Now(), false)
	must(t, err)
	h.FollowRotations(t.Context())
	eventually(t, "the tenant has handed over, and closed", func() bool {
		h.closeIdle()
		idle := h.Idle(t.Context(), "t0")
		return idle != nil && idle.Keys.Current == next.Public()
	})
	witnessed := h.Idle(t.Context(), "t0").Witnessed
	if _, _, err := witnessed.Open("t0", next.Public()); err != nil || !h.witnesses.Policy.MetBy(witnessed) {
		t.Errorf("%v:\n%s", err, witnessed)
	}
}

func TestAnIdleHeadIsSignedAgainOnlyIfTheLogMaySign(t *testing.T) {
	t.Parallel()
	h, clock := startWitnessed(t), clocktest.At(time.Now().Add(time.Minute))
	h.restart(func() { h.config.Now = clock.Now })
	now := clock.Now().Truncate(time.Millisecond)
	if idle := h.Idle(t.Context(), "t0"); idle == nil || !idle.Time.Before(now) {
		t.Fatalf("before its witness has answered: %+v", idle)
	}
	h.add(0, 0)
	h.awaitBacklog(0)
	clock.Advance(time.Minute)
	now = now.Add(time.Minute)
	signed, _, err := h.Idle(t.Context(), "t0").TreeHead.OpenHead(h.main.Keys().Current)
	if open, _ := h.Status(); err != nil || !signed.Time.Equal(now) || len(open) > 0 {
		t.Fatalf("signed at %v, with %d open: %v", signed.Time, len(open), err)
	}

	// A larger tree with an earlier time would prove that the log had lost leaves.
	h.restart(func() { clock.Advance(-time.Minute) })
	h.add(0, 1)
	h.closeIdle()
	eventually(t, "the tenant is idle", func() bool { return h.Idle(t.Context(), "t0") != nil })
	h.restart(func() {})
	if idle := h.Idle(t.Context(), "t0"); idle.Tree.Size != 2 || idle.Time.Before(now) {
		t.Errorf("the larger tree is %v, of %v", idle.Tree, idle.Time)
	}
}
