package collect_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

func answers(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hangs(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // only then does the server notice a hang-up
	<-r.Context().Done()
}

func floods(w http.ResponseWriter, _ *http.Request) {
	for range 1 << 10 {
		if _, err := w.Write(make([]byte, 1<<16)); err != nil {
			return
		}
	}
}

// signsMore cosigns the checkpoint with a line added to its text.
func signsMore(p *proxied) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, note, _ := strings.Cut(string(body), "\n\n")
		_, logLine, _ := strings.Cut(note, "\n\n")
		cosignature, _ := p.Key.Cosign(p.Name, checkpoint.Note(note+"\n"+logLine), time.Now())
		fmt.Fprint(w, "\n", cosignature.Line)
	}
}

func runsFast(p *proxied) http.HandlerFunc { return cosignsAs(p.Key, p.Name, time.Hour) }

// cosignsAs cosigns whatever it is sent, by a clock that is ahead.
func cosignsAs(key *checkpoint.PrivateKey, name string, ahead time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, note, _ := strings.Cut(string(body), "\n\n")
		cosignature, _ := key.Cosign(name, checkpoint.Note(note), time.Now().Add(ahead))
		fmt.Fprint(w, cosignature.Line)
	}
}

func TestOneBadWitnessDoesNotHoldUpAQuorum(t *testing.T) {
	always := func(h http.HandlerFunc) func(*proxied) http.HandlerFunc {
		return func(*proxied) http.HandlerFunc { return h }
	}
	for name, c := range map[string]struct {
		behaviour func(*proxied) http.HandlerFunc
		reported  string
	}{
		"hangs":          {always(hangs), ""},
		"garbage":        {always(answers(200, "\xff\x00")), "no valid cosignature"},
		"says nothing":   {always(answers(200, "")), "no valid cosignature"},
		"other text":     {signsMore, "no valid cosignature"},
		"fast clock":     {runsFast, "1h0m0s ahead"},
		"floods":         {always(floods), "larger than"},
		"fails":          {always(answers(500, "\x1b[2J")), `500 "\x1b[2J"`},
		"unknown log":    {always(answers(404, "")), "does not know this log"},
		"unknown key":    {always(answers(403, "")), "does not trust"},
		"huge size":      {always(answers(409, "18446744073709551615\n")), "another history"},
		"no size":        {always(answers(409, "-1\n")), "409"},
		"same size":      {always(answers(409, "0\n")), "another history"},
		"refuses proofs": {always(answers(422, "")), "another history"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.witnesses[0].behave(c.behaviour(f.witnesses[0]))
			f.start()
			var issuers sync.WaitGroup
			for issuer := range 4 {
				issuers.Go(func() {
					for i := range 5 {
						f.addWitnessed(issuer*100 + i)
					}
				})
			}
			issuers.Wait()
			f.eventually("the fault is reported", func() bool { return strings.Contains(f.Status().Witnesses[0].Error, c.reported) })
			status := f.Status()
			if bad := status.Witnesses[0]; !status.Quorum || bad.Checkpoint != "" || bad.Alarm != (c.reported == "another history") || f.log.Log.Ready() != nil {
				t.Errorf("%+v, ready: %v", status, f.log.Log.Ready())
			}
		})
	}
}

func TestWithoutAQuorumNothingIsPassedOffAsWitnessed(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.addWitnessed(0)
	for _, w := range f.witnesses[1:] {
		w.behave(answers(409, "999\n"))
	}
	f.add(1)
	f.eventually("the quorum is lost", func() bool { return !f.Status().Quorum })
	f.add(2)
	f.eventually("the good witness keeps up", func() bool { return f.Status().Witnesses[0].TreeSize == 3 })
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.Await(expired, 2); !errors.Is(err, collect.ErrNoQuorum) || !strings.Contains(err.Error(), "w1: it claims") || f.Newest().Tree.Size != 1 {
		t.Errorf("got %v, and a witnessed size of %d", err, f.Newest().Tree.Size)
	}
	f.witnesses[2].instead.Store(nil)
	f.addWitnessed(3)
}

func TestAnIdleLogIsCosignedAgain(t *testing.T) {
	f := newFixture(t)
	f.config.Refresh = 20 * time.Millisecond
	f.add(0)
	f.start()
	cosignedAt := func(note checkpoint.Note) time.Time {
		cosignature, _ := note.Cosignature(f.witnesses[0].WitnessKey)
		return cosignature.Time
	}
	f.eventually("the witness has cosigned", func() bool { return f.Newest() != nil && !cosignedAt(f.Newest().Checkpoint).IsZero() })
	first := cosignedAt(f.Newest().Checkpoint)
	f.eventually("the cosignature is newer", func() bool {
		at := cosignedAt(f.Newest().Checkpoint)
		if at.IsZero() {
			t.Fatal("a refresh dropped a cosignature")
		}
		return at.After(first)
	})
}

func TestAKeptHeadIsCosignedEvenIfTheLogHasMovedOn(t *testing.T) {
	f := newFixture(t)
	f.start()
	gate := make(chan struct{})
	for _, w := range f.witnesses {
		w.behave(func(out http.ResponseWriter, r *http.Request) {
			<-gate
			w.Handler.ServeHTTP(out, r)
		})
	}
	// A new key starts a round that the gate holds, so the kept head of size 1 is never the newest.
	if err := f.log.Log.Overlap(t.Context(), checkpoint.GenerateKey()); err != nil {
		t.Error(err)
	}
	f.add(0)
	f.add(1)
	close(gate)
	f.addWitnessed(2)
	f.Close()
	if err := f.log.Close(); err != nil {
		t.Fatal(err)
	}

	f.config.Log = logtest.Start(t, logtest.Options{Dir: f.log.Dir, Key: f.log.Key}).Log
	kept, err := f.config.Log.View().History(t.Context(), 0, 10)
	if err != nil || len(kept) != 2 || !witnesstest.Meets(f.config.Policy, kept[0].Checkpoint) || !witnesstest.Meets(f.config.Policy, kept[1].Checkpoint) {
		t.Fatalf("kept %+v, %v", kept, err)
	}
	for _, w := range f.witnesses {
		w.behave(answers(500, ""))
	}
	if f.start(); f.Newest().Checkpoint != kept[1].Checkpoint || f.Status().Quorum {
		t.Errorf("with no witness, the log serves %+v", f.Newest())
	}
}

func TestWitnessesThatAlsoPollDoNotStallRounds(t *testing.T) {
	f := newFixture(t)
	for _, w := range f.witnesses {
		w.AddLogURL(f.log.URL)
	}
	f.start()
	var issuers sync.WaitGroup
	for issuer := range 4 {
		issuers.Go(func() {
			for i := range 50 {
				f.add(issuer*1000 + 2*i)
				f.addWitnessed(issuer*1000 + 2*i + 1)
			}
		})
	}
	issuers.Wait()
	for _, w := range f.Status().Witnesses {
		if w.Alarm {
			t.Errorf("%+v", w)
		}
	}
}

func TestWitnessesThatGetAheadDoNotMakeARoundWaitForOneThatHangs(t *testing.T) {
	f := newFixture(t)
	f.witnesses[0].behave(hangs)
	f.start()
	// Before three of the log's requests, the witness polls a larger tree.
	var polls atomic.Int32
	ahead := f.witnesses[1]
	ahead.behave(func(out http.ResponseWriter, r *http.Request) {
		if poll := polls.Add(1); poll <= 3 {
			size := f.add(100 + int(poll)).Tree.Size
			answers(409, fmt.Sprintln(size))(out, r)
			return
		}
		ahead.Handler.ServeHTTP(out, r)
	})
	f.addWitnessed(0)
}

func TestAStartBehindTheWitnesses(t *testing.T) {
	for name, c := range map[string]struct {
		// leaves are in the stale store; the witnesses cosigned 0, 1 and 2.
		leaves       []int
		showEvidence bool
	}{
		"behind, proved":   {[]int{0}, true},
		"forked, proved":   {[]int{0, 7, 8, 9}, true},
		"same size proved": {[]int{0, 7, 8}, true},
		"behind, claimed":  {[]int{0}, false},
		"forked, claimed":  {[]int{0, 7, 8, 9}, false},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.start()
			for leaf := range 3 {
				f.addWitnessed(leaf)
			}
			f.config.Log = logtest.Start(t, logtest.Options{Key: f.log.Key}).Log
			for _, leaf := range c.leaves {
				f.add(leaf)
			}
			for _, w := range f.witnesses {
				w.behave(func(out http.ResponseWriter, r *http.Request) {
					if c.showEvidence || r.Method == http.MethodPost {
						w.Handler.ServeHTTP(out, r)
					}
				})
			}
			err := f.tryStart()
			stopped, heldBack := errors.Is(f.config.Log.Ready(), tlog.ErrStopped), err != nil && strings.Contains(err.Error(), "leave no quorum")
			if stopped != c.showEvidence || heldBack == c.showEvidence {
				t.Errorf("the start gave %v; ready: %v", err, f.config.Log.Ready())
			}
		})
	}
}

func TestAWitnessThatOnlyKnowsTheOldKeyIsToldOfTheHandover(t *testing.T) {
	f := newFixture(t)
	f.start()
	for leaf := range 2 {
		f.addWitnessed(leaf)
		if err := errors.Join(f.log.Log.Overlap(t.Context(), checkpoint.GenerateKey()), f.log.Log.HandOver(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	f.addWitnessed(2)
	if _, _, err := f.Newest().Checkpoint.Open(f.log.LogID, f.log.Log.Keys().Current); err != nil {
		t.Error(err)
	}
}

func TestACopyFromBeforeARotationIsStopped(t *testing.T) {
	f := newFixture(t)
	next := checkpoint.GenerateKey()
	for _, w := range f.witnesses {
		w.AddLog(next.Public().VerifierKey(f.log.LogID)) // so none has a reason to refuse the new key
	}
	f.start()
	if err := errors.Join(f.log.Log.Overlap(t.Context(), next), f.log.Log.HandOver(t.Context())); err != nil {
		t.Fatal(err)
	}
	f.addWitnessed(0)
	f.config.Log = logtest.Start(t, logtest.Options{Key: f.log.Key}).Log
	f.add(0)
	if f.start(); !errors.Is(f.config.Log.Ready(), tlog.ErrStopped) || !strings.Contains(f.config.Log.Ready().Error(), "before a rotation") {
		t.Errorf("ready: %v", f.config.Log.Ready())
	}
}

func TestOneKeyAtTwoURLsCountsOnce(t *testing.T) {
	f := newFixture(t)
	url := f.config.Policy.Witnesses[0].URL
	f.config.Policy = checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "a", URL: url}, checkpoint.PolicyWitness{Name: "b", URL: url})
	f.config.LearnKey = func(context.Context, string) (checkpoint.WitnessKey, error) { return f.witnesses[0].WitnessKey, nil }
	f.start()
	if status := f.Status(); status.Quorum || f.Newest() != nil || !strings.Contains(fmt.Sprint(status), "counts only once") {
		t.Errorf("%+v", status)
	}
}

func TestPoliciesThatALogCannotMeetAreRefused(t *testing.T) {
	f := newFixture(t)
	own, _ := f.log.Key.Public().WitnessKey("own")
	a, b := f.config.Policy.Witnesses[0], f.config.Policy.Witnesses[1]
	for text, words := range map[string]string{
		fmt.Sprintf("witness a %s %s\nwitness b %s\nquorum b", a.Key, a.URL, b.Key): "add the URL",
		fmt.Sprintf("witness a %s example.com\nquorum a", a.Key):                    "must start with",
		fmt.Sprintf("witness a %s %s\nquorum none", a.Key, a.URL):                   "other than none",
		fmt.Sprintf("witness a %s %s\nquorum a", own, a.URL):                        "own key",
	} {
		var err error
		if f.config.Policy, err = checkpoint.ParsePolicy([]byte(text)); err == nil {
			err = f.tryStart()
		}
		if err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
}
