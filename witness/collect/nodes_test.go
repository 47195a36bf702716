package collect_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

type sharedStore struct{ storage.Store }

func (sharedStore) Shared() bool { return true }

// shareLog replaces the fixture's log with one that takes its store to have other nodes.
func (f *fixture) shareLog() {
	store, err := bolt.Open(f.t.TempDir(), f.config.Logger)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = store.Close() })
	log, err := tlog.Open(f.t.Context(), tlog.Config{Store: sharedStore{store}, Key: f.log.Key, LogID: f.log.LogID, Create: true})
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = log.Close(context.Background()) })
	f.config.Log = log
}

func TestNoNodeKeepsDistantWitnessesToItself(t *testing.T) {
	const oneWay, nodes, turns = 60 * time.Millisecond, 3, 3
	f := newFixture(t)
	for _, w := range f.witnesses {
		w.behave(func(out http.ResponseWriter, r *http.Request) {
			time.Sleep(oneWay)
			answer := httptest.NewRecorder()
			w.Handler.ServeHTTP(answer, r)
			time.Sleep(oneWay)
			if answer.Code == http.StatusConflict {
				time.Sleep(oneWay) // so that luck lets no node in
			}
			out.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(out)
		})
	}
	f.shareLog()
	f.config.Forget = true // the nodes have one Log, which each start would hold

	// The tree never rests, so the node that is first always has more to offer.
	loaded, stop := context.WithTimeout(t.Context(), patience)
	var load, waiting sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for leaf := 0; loaded.Err() == nil; leaf++ {
			f.add(leaf)
			time.Sleep(5 * time.Millisecond)
		}
	})
	for range nodes {
		node, err := collect.Start(loaded, f.config)
		if err != nil {
			t.Error(err)
			break
		}
		defer node.Close()
		waiting.Go(func() {
			for range turns {
				if _, err := node.Await(loaded, f.config.Log.View().Tree.Size+1); err != nil {
					t.Error(err)
				}
			}
		})
	}
	waiting.Wait()
}

func TestRacesLostToOtherNodesAreNoFaultOfTheWitness(t *testing.T) {
	const size = 6
	f := newFixture(t)
	f.shareLog()
	for leaf := range size {
		f.add(leaf)
	}
	var calls atomic.Int32
	contested := f.witnesses[0]
	contested.behave(func(out http.ResponseWriter, r *http.Request) {
		if call := calls.Add(1); call < size {
			answers(http.StatusConflict, fmt.Sprintln(call))(out, r)
			return
		}
		contested.Handler.ServeHTTP(out, r)
	})
	var logged bytes.Buffer
	f.config.Logger = slog.New(slog.NewTextHandler(&logged, nil))
	f.start()
	f.eventually("the witness cosigns", func() bool { return f.Status().Witnesses[0].TreeSize == size })
	if f.Close(); logged.Len() > 0 {
		t.Errorf("the node logged:\n%s", &logged)
	}
}

func TestAWitnessThatNamesSizesWithoutEndIsAtFault(t *testing.T) {
	f := newFixture(t)
	f.add(0)
	var calls atomic.Int32
	f.witnesses[0].behave(func(out http.ResponseWriter, r *http.Request) {
		answers(http.StatusConflict, fmt.Sprintln(calls.Add(1)%2))(out, r)
	})
	f.start()
	f.eventually("the fault is reported", func() bool { return f.Status().Witnesses[0].Error == "it names another size each time" })
}
