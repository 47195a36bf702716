package api_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// withWitnesses describes a log that needs a majority of count witnesses.
func withWitnesses(t testing.TB, count int) (logtest.Options, []*witnesstest.Witness) {
	options := logtest.Options{Key: checkpoint.GenerateKey(), LogID: "example.com/log"}
	var witnesses []*witnesstest.Witness
	var members []checkpoint.PolicyWitness
	for i := range count {
		w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{options.Key.Public().VerifierKey(options.LogID)}})
		witnesses = append(witnesses, w)
		members = append(members, checkpoint.PolicyWitness{Name: fmt.Sprint("w", i), Key: w.WitnessKey, URL: w.URL})
	}
	options.Policy = checkpoint.MajorityOf(members...)
	return options, witnesses
}

func TestOnlyWhatHasItsQuorumIsServedAsWitnessed(t *testing.T) {
	options, witnesses := withWitnesses(t, 1)
	options.Now = clocktest.At(time.Now()).Now // or a minute may end, and its last tree be published
	s := start(t, options)
	leaves := naivetree.Range(0, 3)
	witnessed := func(leaf checkpoint.Hash) string {
		return encode(wire.AppendRequest{Entry: wire.Entry{LeafHash: leaf}, Witnessed: true})
	}
	batch := decode[wire.Batch](s.call("POST /append-batch", encode(wire.BatchRequest{Leaves: []wire.Entry{{LeafHash: leaves[0]}}, Witnessed: true})))
	one := s.call("POST /append", witnessed(leaves[1]))
	if s.proved(one, leaves[1]); !options.Policy.MetBy(batch.Checkpoint) || !options.Policy.MetBy(decode[wire.Proof](one).Checkpoint) {
		t.Fatalf("got %s and %s", batch.Checkpoint, one.body)
	}
	if err := witnesses[0].Close(); err != nil {
		t.Fatal(err)
	}
	s.call("POST /append", witnessed(leaves[2])).wantError(503, "logged, but not witnessed within 5s: the log has no quorum of witnesses (w0: it cannot be reached")
	s.get("/ready").wantBody(`{"ready":true,"quorum":false}`)
	for path, c := range map[string]struct {
		leaf     checkpoint.Hash
		size     uint64
		cosigned bool
	}{
		leaves[0].String():             {leaves[0], 2, true},
		leaves[0].String() + "?size=2": {leaves[0], 2, true},
		leaves[0].String() + "?size=3": {leaves[0], 3, false},
		leaves[2].String():             {leaves[2], 3, false},
	} {
		a := s.get("/proof/" + path)
		if s.proved(a, c.leaf).TreeSize != c.size || options.Policy.MetBy(decode[wire.Proof](a).Checkpoint) != c.cosigned {
			t.Errorf("%s: %s", path, a.body)
		}
	}
	served, status := checkpoint.Note(s.get("/checkpoint").body), decode[wire.Witnesses](s.get("/witnesses")).Witnesses[0]
	if served != decode[wire.Proof](one).Checkpoint || status.Checkpoint != served || status.TreeSize != 2 {
		t.Errorf("the checkpoint is %s; the witness %+v", served, status)
	}
	if published := decode[wire.Head](s.get("/checkpoints/default/latest.json")); !options.Policy.MetBy(published.Checkpoint) {
		t.Errorf("the checkpoints host has %s", published.Checkpoint)
	}
}

func TestALogThatNeverHadItsQuorumServesNoCheckpoint(t *testing.T) {
	options, _ := withWitnesses(t, 1)
	options.LogID = "example.com/unknown"
	start(t, options).get("/checkpoint").wantError(503, "no checkpoint has a quorum")
}

func TestTheKeyDocumentFollowsARotation(t *testing.T) {
	// The clock stands still, so no time tells the old key's head from the new key's.
	s := start(t, logtest.Options{Now: clocktest.At(time.Now()).Now})
	s.fill(naivetree.Range(0, 1))
	old, next := s.Key, checkpoint.GenerateKey()
	if err := s.Log.Log.Overlap(t.Context(), next); err != nil {
		t.Fatal(err)
	}
	if got := decode[wire.KeyDocument](s.get(wire.KeyDocumentPath)); got.Keys[0].PublicKey != old.Public() || got.Keys[1].PublicKey != next.Public() || got.Handovers != nil {
		t.Errorf("in the overlap: %+v", got)
	}
	if err := s.Log.Log.HandOver(t.Context()); err != nil {
		t.Fatal(err)
	}
	got := decode[wire.KeyDocument](s.get(wire.KeyDocumentPath))
	handover, err := got.Handovers[0].OpenHandover()
	if err != nil || handover.Tree.Size != 1 || got.Keys[0].PublicKey != next.Public() || got.Keys[1].PublicKey != old.Public() || got.Keys[1].ValidTo == "" {
		t.Errorf("after the handover: %+v, %v", got, err)
	}
	latest := decode[struct{ Envelope checkpoint.Envelope }](s.get("/checkpoints/default/latest.json"))
	if _, _, err := latest.Envelope.OpenHead(next.Public()); err != nil {
		t.Errorf("latest.json: %v", err)
	}
}

// BenchmarkWitnessedAppend has a lone client alternate between plain appends to a
// log with no witnesses and witnessed appends to one that needs 2 of 3.
func BenchmarkWitnessedAppend(b *testing.B) {
	options, _ := withWitnesses(b, 3)
	alone, witnessed := logtest.Start(b, logtest.Options{}), logtest.Start(b, options)
	load := newLoad(b, 1)
	// In runs of 20, so that the third witness's late work does not slow the plain appends.
	measure := func(times []time.Duration, url, extra string) []time.Duration {
		for range 20 {
			started := time.Now()
			load.send(url, extra)
			times = append(times, time.Since(started))
		}
		return times
	}
	var plainTimes, witnessedTimes []time.Duration
	for b.Loop() {
		plainTimes = measure(plainTimes, alone.URL, "")
		witnessedTimes = measure(witnessedTimes, witnessed.URL, `,"witnessed":true`)
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1e3
	}
	b.ReportMetric(median(plainTimes), "plain-ms")
	b.ReportMetric(median(witnessedTimes), "witnessed-ms")
	b.ReportMetric(median(witnessedTimes)/median(plainTimes), "times-plain")
	b.ReportMetric(0, "ns/op")
}
