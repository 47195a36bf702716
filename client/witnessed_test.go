package client_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func startWitnessed(t *testing.T) (*logtest.Log, *checkpoint.Policy) {
	key := checkpoint.GenerateKey()
	w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{key.Public().VerifierKey("acme")}})
	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", Key: w.WitnessKey, URL: w.URL})
	return logtest.Start(t, logtest.Options{Key: key, LogID: "acme", Policy: policy}), policy
}

func clientOf(t *testing.T, handler http.Handler) *client.Client {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return newClient(t, client.Config{URL: server.URL})
}

func TestOneWitnessedHeadProvesEarlierLeaves(t *testing.T) {
	log, policy := startWitnessed(t)
	c, leaves := clientOf(t, log.Handler), naivetree.Range(0, 300)
	check(t, errOf(c.AppendBatch(t.Context(), entries(leaves))))
	proof, err := c.AppendWitnessed(t.Context(), entry(0), policy)
	check(t, err)
	proofs, err := c.ProofsUnder(t.Context(), proof.Head, map[checkpoint.Hash]uint64{leaves[299]: 299})
	check(t, err)
	last := proofs[leaves[299]]
	if !policy.MetBy(last.Head.Checkpoint) || last.Head.Tree.VerifyInclusion(leaves[299], last.Inclusion) != nil {
		t.Errorf("got %+v", last)
	}
	for _, index := range []uint64{298, 300} {
		if _, err := c.ProofsUnder(t.Context(), proof.Head, map[checkpoint.Hash]uint64{leaves[299]: index}); err == nil {
			t.Errorf("the leaf was proved at index %d", index)
		}
	}
}

func TestNothingIsPassedOffAsWitnessed(t *testing.T) {
	log, policy := startWitnessed(t)
	self, err := log.Key.Public().WitnessKey("self")
	check(t, err)
	selfSigned := alter(t, log.Handler, "/append", func(answer *wire.Proof) {
		head, _ := answer.Checkpoint.UnverifiedHead()
		bare, _ := log.Key.Sign(head)
		own, _ := log.Key.Cosign("self", bare.Checkpoint, time.Now())
		answer.Checkpoint = bare.Checkpoint + checkpoint.Note(own.Line)
	})
	var refusals atomic.Int64
	refusing := divert(log.Handler, "/append", func(w http.ResponseWriter, r *http.Request) {
		if refusals.Add(1)%2 == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(wire.Error{Error: "no quorum"})
			return
		}
		log.Handler.ServeHTTP(w, r)
	})
	for _, handler := range []http.Handler{selfSigned, refusing} {
		for _, policy := range []*checkpoint.Policy{nil, policy, checkpoint.MajorityOf(checkpoint.PolicyWitness{Key: self})} {
			proof, err := clientOf(t, handler).AppendWitnessed(t.Context(), entry(1), policy)
			if !errors.Is(err, client.ErrNotWitnessed) || proof.Head.Tree.VerifyInclusion(entry(1).Leaf, proof.Inclusion) != nil {
				t.Errorf("got %+v, %v", proof, err)
			}
		}
	}

	_, err = clientOf(t, logtest.Start(t, logtest.Options{}).Handler).AppendWitnessed(t.Context(), entry(1), nil)
	if wantUnchecked(t, err, "no witnesses"); errors.Is(err, client.ErrNotWitnessed) {
		t.Error("a leaf that was refused is called logged")
	}
}

// cosignedBy has a log that has no witnesses answer a witnessed append with key's cosignature, and list key as its witness.
func cosignedBy(t *testing.T, log http.Handler, key *checkpoint.PrivateKey, ahead time.Duration) (http.Handler, *checkpoint.Policy) {
	witness, err := key.Public().WitnessKey("w")
	check(t, err)
	unwitnessed := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request wire.AppendRequest
		if json.NewDecoder(r.Body).Decode(&request) == nil {
			r = httptest.NewRequest(r.Method, r.URL.Path, bytes.NewReader(errtest.Must(json.Marshal(request.Entry))))
			r.RemoteAddr, r.Host = "127.0.0.1:1", "127.0.0.1"
			r.Header.Set("Content-Type", "application/json")
		}
		log.ServeHTTP(w, r)
	})
	handler := alter(t, unwitnessed, "/append", func(answer *wire.Proof) {
		answer.Checkpoint += checkpoint.Note(errtest.Must(key.Cosign("w", answer.Checkpoint, time.Now().Add(ahead))).Line)
	})
	listed := errtest.Must(json.Marshal(wire.Witnesses{Witnesses: []wire.WitnessStatus{{VerifierKey: witness.String()}}}))
	return divert(handler, "/witnesses", reply(http.StatusOK, string(listed))), checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", Key: witness})
}

func TestAWitnessedAppendCountsNoFutureDateAndNoKeyOfTheLog(t *testing.T) {
	for name, test := range map[string]struct {
		// cosigner runs after the client's first contact.
		cosigner func(rotating) *checkpoint.PrivateKey
		ahead    time.Duration
		want     error
	}{
		"an honest witness": {func(rotating) *checkpoint.PrivateKey { return checkpoint.GenerateKey() }, 0, nil},
		"an hour ahead":     {func(rotating) *checkpoint.PrivateKey { return checkpoint.GenerateKey() }, time.Hour, client.ErrNotWitnessed},
		"the log's key":     {func(r rotating) *checkpoint.PrivateKey { return r.key }, 0, client.ErrNotWitnessed},
		"its successor":     {func(r rotating) *checkpoint.PrivateKey { return r.rotate(t) }, 0, client.ErrNotWitnessed},
		"its predecessor":   {func(r rotating) *checkpoint.PrivateKey { r.rotate(t); return r.key }, 0, client.ErrNotWitnessed},
		"the next key": {func(r rotating) *checkpoint.PrivateKey {
			next := checkpoint.GenerateKey()
			check(t, r.real.Log.Overlap(t.Context(), next))
			return next
		}, 0, client.ErrNotWitnessed},
	} {
		r := newRotating(t, 1)
		clients := []*client.Client{r.connect(t, client.Config{}), r.connect(t, client.Config{})}
		handler, policy := cosignedBy(t, r.log, test.cosigner(r), test.ahead)
		r.serve(handler)
		for i, policy := range []*checkpoint.Policy{nil, policy} {
			proof, err := clients[i].AppendWitnessed(t.Context(), entry(1), policy)
			if !errors.Is(err, test.want) || proof.Inclusion.LeafIndex != 1 {
				t.Errorf("%s, with a policy: %v: got index %d, %v", name, policy != nil, proof.Inclusion.LeafIndex, err)
			}
		}
	}
}

func TestALogsPolicyNamesNoLogIssuerOrURL(t *testing.T) {
	log, policy := startWitnessed(t)
	told := func(change func(*wire.Witnesses)) (*checkpoint.Policy, error) {
		return clientOf(t, alter(t, log.Handler, "/witnesses", change)).WitnessPolicy(t.Context())
	}
	got, err := told(func(answer *wire.Witnesses) {
		if answer.Policy != policy.WitnessesOnly().Text() {
			t.Errorf("the log tells %q", answer.Policy)
		}
		answer.Policy = policy.Text() + "log " + checkpoint.GenerateKey().Public().VerifierKey("other") + "\n" +
			"issuer ci " + checkpoint.GenerateKey().Public().VerifierKey("ci")
	})
	if check(t, err); len(got.Logs)+len(got.Issuers) > 0 || got.Witnesses[0].URL != "" || got.Witnesses[0].Key.String() != policy.Witnesses[0].Key.String() {
		t.Errorf("got %s", got.Text())
	}
	wantUnchecked(t, errOf(told(func(answer *wire.Witnesses) { answer.Policy = "" })), "does not tell its quorum")
	wantUnchecked(t, errOf(told(func(answer *wire.Witnesses) { answer.Policy = "quorum most" })), "did not answer")
	wantUnchecked(t, errOf(told(func(answer *wire.Witnesses) { answer.Witnesses[0].VerifierKey = "" })), "yet to learn")
}
