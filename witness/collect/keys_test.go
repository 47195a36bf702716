package collect_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestNoKeyOfTheLogCountsAsAWitness(t *testing.T) {
	for _, role := range []string{"current", "next", "successor", "retired"} {
		t.Run(role, func(t *testing.T) {
			f := newFixture(t)
			w, log := f.witnesses[0], f.log.Log
			f.config.Policy = checkpoint.MajorityOf(f.config.Policy.Witnesses[0])
			var err error
			if role == "current" || role == "retired" {
				// No witness cosigns for its own key, so a stand-in does.
				w.behave(cosignsAs(f.log.Key, "own", 0))
				f.config.Policy.Witnesses[0].Key = checkpoint.WitnessKey{}
				f.config.LearnKey = func(context.Context, string) (checkpoint.WitnessKey, error) {
					return f.log.Key.Public().WitnessKey("own")
				}
				if role == "retired" {
					err = errors.Join(log.Overlap(t.Context(), checkpoint.GenerateKey()), log.HandOver(t.Context()))
				}
				f.start()
			} else {
				w.behave(cosignsAs(w.Key, w.Name, 0))
				f.start()
				f.addWitnessed(0)
				if err = log.Overlap(t.Context(), w.Key); err == nil && role == "successor" {
					err = log.HandOver(t.Context())
				}
			}
			if err != nil {
				t.Fatal(err)
			}
			size := f.add(1).Tree.Size
			f.eventually("the witness has answered", func() bool { s := f.Status().Witnesses[0]; return s.Error != "" || s.TreeSize == size })
			if status := f.Status(); status.Quorum || f.Newest() != nil || !strings.Contains(status.Witnesses[0].Error, "one of the log's own") {
				t.Errorf("%+v, with a witnessed view: %t", status, f.Newest() != nil)
			}
		})
	}
}

func TestAKeptCosignatureFromTheFutureIsNotServed(t *testing.T) {
	f := newFixture(t)
	w := f.witnesses[0]
	f.config.Policy = checkpoint.MajorityOf(f.config.Policy.Witnesses[0])
	kept := f.add(0).SignedHead
	early, err := w.Key.Cosign(w.Name, kept.Checkpoint, time.Now().Add(time.Hour))
	if err != nil {
		t.Fatal(err)
	}
	kept.Checkpoint += checkpoint.Note(early.Line)
	f.log.Log.Cosigned(kept, true)
	f.add(1)
	if last, _ := f.log.Log.LastKept(); last.Checkpoint != kept.Checkpoint {
		t.Fatalf("the log keeps %q", last.Checkpoint)
	}
	w.behave(answers(500, ""))
	if f.start(); f.Newest() != nil {
		t.Errorf("the log serves %q", f.Newest().Checkpoint)
	}
	f.config.Now = func() time.Time { return early.Time }
	if f.start(); f.Newest() == nil {
		t.Error("it is not served once its time has come")
	}
}

func TestAWitnessURLMayHaveAPathAndAPassword(t *testing.T) {
	f := newFixture(t)
	w := f.witnesses[0]
	w.behave(func(out http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password == "s3cret" {
			http.StripPrefix("/one", w.Handler).ServeHTTP(out, r)
		}
	})
	listed := f.config.Policy.Witnesses[0]
	listed.URL = strings.Replace(listed.URL, "//", "//log:s3cret@", 1) + "one"
	var said bytes.Buffer
	f.config.Policy, f.config.Logger = checkpoint.MajorityOf(listed), slog.New(slog.NewTextHandler(&said, nil))
	f.start()
	f.addWitnessed(0)
	w.behave(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	f.add(1)
	f.eventually("the witness has failed", func() bool { return !f.Status().Quorum })
	if f.Close(); !strings.Contains(said.String(), "cannot reach") || strings.Contains(said.String(), "s3cret") {
		t.Error(&said)
	}
}

func TestARoundThatAHandoverOvertakesIsNoFailure(t *testing.T) {
	for name, bothSigned := range map[string]bool{"signed by both keys": true, "signed by the old key": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var said bytes.Buffer
			w, log, next := f.witnesses[0], f.log.Log, checkpoint.GenerateKey()
			f.config.Policy, f.config.Logger = checkpoint.MajorityOf(f.config.Policy.Witnesses[0]), slog.New(slog.NewTextHandler(&said, nil))
			if bothSigned {
				if err := log.Overlap(t.Context(), next); err != nil {
					t.Fatal(err)
				}
			}
			// While the first checkpoint is on its way, another node hands over and tells the witness.
			overtake := sync.OnceFunc(func() {
				f.add(0)
				if err := errors.Join(log.Overlap(t.Context(), next), log.HandOver(t.Context())); err != nil {
					t.Error(err)
					return
				}
				body, _ := json.Marshal(wire.Handovers{Handovers: []checkpoint.Envelope{log.Keys().Handovers[0].Envelope}})
				told := httptest.NewRecorder()
				if w.Handler.ServeHTTP(told, httptest.NewRequest(http.MethodPost, wire.HandoverPath, bytes.NewReader(body))); told.Code != http.StatusOK {
					t.Error(told.Body)
				}
			})
			w.behave(func(out http.ResponseWriter, r *http.Request) {
				overtake()
				w.Handler.ServeHTTP(out, r)
			})
			f.start()
			f.addWitnessed(1)
			if f.Close(); strings.Contains(said.String(), "witness") {
				t.Error(&said)
			}
		})
	}
}
