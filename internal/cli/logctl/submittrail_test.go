package logctl

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/receipt"
)

// front has later commands reach the log through a server that sees each append first, and may answer it.
func (s *submitScene) front(onAppend func(http.ResponseWriter, *http.Request) (answered bool)) {
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/append") || !onAppend(w, r) {
			s.log.Handler.ServeHTTP(w, r)
		}
	}))
	s.t.Cleanup(front.Close)
	s.url = front.URL
}

var trailMember = regexp.MustCompile(`,"trail":"\w+"`)

// beforeTrails makes the log one that passes over a trail, as an older logd does.
func (s *submitScene) beforeTrails() {
	s.front(func(_ http.ResponseWriter, r *http.Request) bool {
		body := trailMember.ReplaceAll(errtest.Must(io.ReadAll(r.Body)), nil)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		return false
	})
}

func (s *submitScene) readOnly() {
	s.front(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
}

// wantTrail requires the leaves that follow a key's markers, in order.
func (s *submitScene) wantTrail(key checkpoint.PublicKey, want ...checkpoint.Hash) {
	s.t.Helper()
	var leaves, got []checkpoint.Hash
	for run, err := range s.client.Leaves(s.t.Context(), errtest.Must(s.client.Head(s.t.Context())).Tree, 0) {
		leaves = append(leaves, errtest.Must(run, err)...)
	}
	for i, leaf := range leaves {
		if marker, ok := checkpoint.ParseMarker(leaf); ok && marker.Trail == key.Trail() {
			got = append(got, leaves[marker.LeafIndex(uint64(i))])
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("the trail has %v, want %v", got, want)
	}
}

func chainLeaves(receipts []chaintest.Receipt) (leaves []checkpoint.Hash) {
	for _, r := range receipts {
		leaves = append(leaves, r.Leaf())
	}
	return leaves
}

func TestSubmitEntersEachReceiptInItsSignersTrail(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	chainKey, chain := s.keyFlag, s.demo.Rotate(next).Add(2).Receipts
	issuer, dir := s.custodyIssuer(), t.TempDir()
	bundle, precommit := issuer.GatewayReceipt()
	_, lone := issuer.GatewayReceipt()
	bundle.Write(t, dir)
	args := []string{"submit", dir, write(t, t.TempDir(), "lone.json", lone.JSON()), s.file(chain), chainKey, s.keyFlag}
	s.run(args, 0, 52, "3 logged")
	s.run([]string{"submit", write(t, t.TempDir(), "notes.txt", []byte("text"))}, 0, 53)
	s.wantTrail(issuer.Key.Public(), precommit.Leaf(), bundle.Leaf(), lone.Leaf())
	s.wantTrail(s.key.Public(), append(chainLeaves(chain[:11]), s.key.Public().Fingerprint(), next.Public().Fingerprint())...)
	s.wantTrail(next.Public(), chainLeaves(chain[11:])...)
	s.run(slices.Concat([]string{"verify", "--complete=issuer", "--allow-partial"}, args[1:]), 0, 53)

	s.readOnly()
	if output := s.run(args, 0, 53, "0 logged, 3 already"); strings.Contains(output, "trail") {
		t.Errorf("a repeated run printed:\n%s", output)
	}
}

func TestSubmitEntersWhatALogTookBeforeTrails(t *testing.T) {
	s := newSubmitScene(t)
	chainKey := s.keyFlag
	issuer, dir := s.custodyIssuer(), t.TempDir()
	bundle, precommit := issuer.GatewayReceipt()
	bundle.Write(t, dir)
	submit := func(receipts []chaintest.Receipt) []string {
		return []string{"submit", dir, s.file(receipts), chainKey, s.keyFlag}
	}
	s.beforeTrails()
	for _, totals := range []string{"2 logged, 0 already", "0 logged, 2 already"} {
		if output := s.run(submit(s.demo.Receipts[:6]), 0, 15, totals); strings.Count(output, "keeps no trails") != 1 || strings.Contains(output, "now entered") {
			t.Errorf("an older log gave:\n%s", output)
		}
	}

	s.url = s.log.URL
	s.run(submit(s.demo.Receipts[2:4]), 0, 26, "(leaf 2, now entered in the issuer's trail)", "sequence 3 to 4, 2 now entered in the issuer's trail)", "2 already")
	s.run(submit(s.demo.Receipts), 0, 50, "(leaf 2)", "sequence 1 to 10, 4 new, 4 now entered in the issuer's trail)")
	s.wantTrail(issuer.Key.Public(), precommit.Leaf(), bundle.Leaf())
	s.wantTrail(s.key.Public(), chainLeaves(slices.Concat(s.demo.Receipts[2:4], s.demo.Receipts[:2], s.demo.Receipts[4:]))...)
	s.readOnly()
	s.run(submit(s.demo.Receipts), 0, 50, "(leaf 2)", "sequence 1 to 10)")
}

func TestSubmitCountsAnEntryUnderAnotherKeyOfTheSameIssuer(t *testing.T) {
	s := newSubmitScene(t)
	issuer, dir := s.custodyIssuer(), t.TempDir()
	s.key.WriteRotated(t, strings.TrimPrefix(s.keyFlag, "--issuer-key="))
	early, late, astray := issuer.SDKReceipt(), issuer.SDKReceipt(), issuer.SDKReceipt()
	own, other := s.key.Public().TrailID(), chaintest.NewKey().Public().TrailID()
	errtest.Must(s.client.AppendBatch(t.Context(), []client.Entry{
		{Leaf: early.Leaf(), Trail: &own},
		{Leaf: late.Leaf(), Slot: new(receipt.IDSlot(issuer.Key.Public().Fingerprint(), late.ID))},
		{Leaf: late.Leaf(), Trail: &own},
		{Leaf: astray.Leaf(), Trail: &other},
	}))
	s.submit(early.Write(t, dir), 0, 10, "(leaf 1, now in the slot of its id)")
	s.submit(late.Write(t, dir), 0, 10, "(leaf 3)")
	s.submit(astray.Write(t, dir), 0, 13, "(leaf 7, now in the slot of its id, now entered in the issuer's trail)")
	s.wantTrail(issuer.Key.Public(), astray.Leaf())
	s.readOnly()
	s.submit(dir, 0, 13, "3 already")
}

func TestSubmitWaitsForWitnessesOfALateEntry(t *testing.T) {
	s := newPackScene(t, 1)
	demo, policy := chaintest.New("demo", s.issuer).Add(1), "--policy="+s.file("policy", s.policy("all", ""))
	log := errtest.Must(client.New(client.Config{URL: s.log.URL}))
	slot := receipt.ChainSlots(s.issuer.Public().Fingerprint(), demo.ID)(1)
	errtest.Must(log.AppendWitnessed(t.Context(), client.Entry{Leaf: demo.Receipts[0].Leaf(), Slot: &slot}, nil))
	if err := s.witnesses[0].Close(); err != nil {
		t.Fatal(err)
	}
	// The wait is an append too. A token that is bound to several keys would choose a trail if it named none.
	proxy := &submitScene{t: t, log: s.log}
	proxy.front(func(_ http.ResponseWriter, r *http.Request) bool {
		body := errtest.Must(io.ReadAll(r.Body))
		if r.Body = io.NopCloser(bytes.NewReader(body)); !trailMember.Match(body) {
			t.Errorf("%s names no trail", body)
		}
		return false
	})
	s.run(2, "1 now entered|not witnessed", "submit", s.file("c.jsonl", chaintest.JSONL(demo.Receipts...)), s.issuerFlag, policy, "--log-url", proxy.url)
}
