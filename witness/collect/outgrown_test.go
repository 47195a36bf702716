package collect_test

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func TestASlowWitnessStillCosignsAKeptTreeAndDelaysNobody(t *testing.T) {
	f := newFixture(t)
	slow, gate := f.witnesses[2], make(chan struct{})
	slow.behave(func(out http.ResponseWriter, r *http.Request) {
		select {
		case <-gate:
			slow.Handler.ServeHTTP(out, r)
		case <-t.Context().Done():
		}
	})
	f.start()
	for leaf := range 2 {
		f.addWitnessed(leaf)
	}
	close(gate)
	f.eventually("the slow witness has caught up", func() bool { return f.Status().Witnesses[2].TreeSize == 2 })
	for _, form := range errtest.Must(f.log.Log.View().HeadsBelow(t.Context(), 2, 1)) {
		if form.Tree.Size != 1 || form.Checkpoint.WitnessedAt(slow.WitnessKey).IsZero() {
			t.Errorf("the log keeps\n%s", form.Checkpoint)
		}
	}
	if f.Newest().Tree.Size != 2 {
		t.Errorf("the newest went back to %v", f.Newest().Tree)
	}
}

func TestAWitnessThatRefusesAKeptTreeIsOfferedTheNewest(t *testing.T) {
	f := newFixture(t)
	f.start()
	for _, w := range f.witnesses {
		w.behave(func(out http.ResponseWriter, r *http.Request) {
			body := errtest.Must(io.ReadAll(r.Body))
			if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(f.log.LogID+"\n0\n")) {
				out.WriteHeader(http.StatusBadRequest)
				return
			}
			w.Handler.ServeHTTP(out, r)
		})
	}
	f.addWitnessed(0)
}

func TestReadersPromptAtMostOneRoundASecond(t *testing.T) {
	f := newFixture(t)
	f.config.Refresh = time.Hour
	f.start()
	f.addWitnessed(0)
	if f.Prompt(t.Context(), time.Now().Add(-time.Hour)) {
		t.Error("a time that the witnesses have passed prompted a round")
	}
	f.eventually("all have cosigned", func() bool { return f.Status().Witnesses[0].TreeSize == 1 })
	var offers atomic.Int64
	f.witnesses[0].behave(func(out http.ResponseWriter, r *http.Request) {
		offers.Add(1)
		f.witnesses[0].Handler.ServeHTTP(out, r)
	})
	began := time.Now()
	var readers sync.WaitGroup
	for range 20 {
		readers.Go(func() {
			for range 2 {
				f.Prompt(t.Context(), began.Add(time.Minute))
			}
		})
	}
	readers.Wait()
	f.eventually("a round was prompted", func() bool { return offers.Load() > 0 })
	if rounds, most := offers.Load(), int64(time.Since(began)/time.Second)+1; rounds > most {
		t.Errorf("%d rounds in %v", rounds, time.Since(began))
	}
}
