package collect_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

func (f *fixture) held() bool { return errors.Is(f.config.Log.Ready(), tlog.ErrHeld) }

// cosignedByAll leaves a log that remembers that.
func (f *fixture) cosignedByAll() {
	f.start()
	f.addWitnessed(0)
	f.eventually("the log remembers all", func() bool {
		w, _ := f.config.Log.Witnesses(f.t.Context())
		return len(w.Members) == 3 && w.Members[0].Cosigned && w.Members[1].Cosigned && w.Members[2].Cosigned
	})
}

func TestWhichAnswersEndAHold(t *testing.T) {
	for name, c := range map[string]struct {
		quorum   string
		statuses [3]int
		held     bool
	}{
		"two of three answer":       {"2", [3]int{200, 200, 500}, false},
		"one of three answers":      {"2", [3]int{200, 500, 500}, true},
		"any one may have seen it":  {"any", [3]int{200, 200, 500}, true},
		"all must have seen it":     {"all", [3]int{200, 500, 500}, false},
		"a 404 is only a proxy's":   {"2", [3]int{200, 404, 404}, true},
		"a 403 may mean a rotation": {"2", [3]int{200, 403, 429}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f, text := newFixture(t), ""
			for _, w := range f.config.Policy.Witnesses {
				text += "witness " + w.Name + " " + w.Key.String() + " " + w.URL + "\n"
			}
			var err error
			if f.config.Policy, err = checkpoint.ParsePolicy([]byte(text + "group g " + c.quorum + " w0 w1 w2\nquorum g\n")); err != nil {
				t.Fatal(err)
			}
			f.cosignedByAll()
			for i, status := range c.statuses {
				if status != http.StatusOK {
					f.witnesses[i].behave(answers(status, ""))
				}
			}
			f.config.Policy = nil
			if f.start(); f.held() != c.held {
				t.Errorf("ready: %v", f.config.Log.Ready())
			}
		})
	}
}

func TestAWitnessWithNoURLMayHaveSeenMore(t *testing.T) {
	f := newFixture(t)
	f.cosignedByAll()
	f.config.Policy.Witnesses[2].URL = ""
	f.start()
	f.addWitnessed(1)
	f.eventually("the log remembers the new policy", func() bool {
		w, _ := f.config.Log.Witnesses(t.Context())
		return w.Members[2].URL == ""
	})
	if f.start(); f.held() {
		t.Errorf("with all that can answer: %v", f.config.Log.Ready())
	}
	f.witnesses[1].behave(answers(404, ""))
	if f.start(); !f.held() || !strings.Contains(f.config.Log.Ready().Error(), "hear from w1 (its URL gives 404") {
		t.Errorf("with one of them: %v", f.config.Log.Ready())
	}
}

func TestReplaysThatSpendAnAllowanceStopNoLog(t *testing.T) {
	f := newFixture(t)
	f.cosignedByAll()
	var refused atomic.Int64
	for _, w := range f.witnesses {
		w.behave(func(out http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if r.Body = io.NopCloser(bytes.NewReader(body)); !bytes.HasPrefix(body, []byte("old 1\n\n")) {
				w.Handler.ServeHTTP(out, r)
				return
			}
			refused.Add(1)
			out.Header().Set(wire.PaceHeader, "1")
			out.Header().Set("Retry-After", "3600")
			out.WriteHeader(http.StatusTooManyRequests)
		})
	}
	if f.start(); f.held() {
		t.Fatal(f.config.Log.Ready())
	}
	if f.addWitnessed(1); refused.Load() != 3 {
		t.Errorf("the unchanged tree was offered %d times", refused.Load())
	}
}

func TestALogThatWasNeverCosignedIsNotHeld(t *testing.T) {
	f := newFixture(t)
	for _, w := range f.witnesses {
		w.behave(answers(500, ""))
	}
	f.start()
	f.add(0)
	if f.start(); f.held() {
		t.Error(f.config.Log.Ready())
	}
}

func TestAReopenedLogKeepsWhatItKnew(t *testing.T) {
	f := newFixture(t)
	f.config.Memory = new(collect.Memory)
	f.cosignedByAll()
	var asked atomic.Int64
	for _, w := range f.witnesses {
		w.behave(func(out http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			out.Header().Set("Retry-After", "3600")
			out.WriteHeader(http.StatusTooManyRequests)
		})
	}
	f.add(1)
	f.eventually("all have refused", func() bool {
		status := f.Status().Witnesses
		return status[0].Error != "" && status[1].Error != "" && status[2].Error != ""
	})
	for leaf := 2; leaf < 20; leaf++ {
		f.start()
		f.add(leaf)
	}
	if f.Close(); f.held() || asked.Load() != 3 {
		t.Errorf("%d requests, and ready: %v", asked.Load(), f.config.Log.Ready())
	}
}
