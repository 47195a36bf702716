package api_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

type hashCheck struct {
	Verified bool
	Meaning  string
	TreeSize uint64
	Findings map[string]bool
	LeafHash checkpoint.Hash
	LoggedBy string
	Proof    *wire.Proof
}

func (s server) checkHash(text string) answer {
	s.t.Helper()
	return s.get("/api/proof/verify?hash=" + url.QueryEscape(text))
}

func TestAHashIsCheckedHoweverItWasCopied(t *testing.T) {
	s := start(t, logtest.Options{})
	own := naivetree.Leaf(7).String()
	leaf := checkpoint.LeafHash([]byte("sha256:" + own))
	first := s.open(s.fill(naivetree.Leaves{naivetree.Leaf(0), leaf}).Head)
	s.fill(naivetree.Range(1, 3))
	for _, text := range []string{own, "sha256:" + own, " SHA256: " + strings.ToUpper(own) + "\r\n", "0x" + own, leaf.String()} {
		got := decode[hashCheck](s.checkHash(text))
		if !got.Verified || got.LeafHash != leaf || encode(got.Findings) != `{"inLog":true,"inclusionProof":true,"logSignature":true}` ||
			got.LoggedBy != first.Time.Format(checkpoint.TimeLayout) || !strings.Contains(got.Meaning, "by the log's own account") {
			t.Fatalf("%q: %+v", text, got)
		}
		if err := s.open(got.Proof.Head).Tree.VerifyInclusion(leaf, got.Proof.Inclusion); err != nil {
			t.Error(err)
		}
	}
	if got := decode[hashCheck](s.checkHash(naivetree.Leaf(99).String())); got.Verified || encode(got.Findings) != `{"inLog":false}` || got.Proof != nil || got.TreeSize != 4 {
		t.Errorf("an unlogged hash: %+v", got)
	}
	for _, text := range []string{"", own[1:], own + "0", "md5:" + own} {
		s.checkHash(text).wantError(400, "64 hex characters")
	}
}

func TestAHashCheckSaysWhetherTheQuorumCoversIt(t *testing.T) {
	options, witnesses := withWitnesses(t, 1)
	s := start(t, options)
	decode[wire.Proof](s.call("POST /append", encode(wire.AppendRequest{Entry: wire.Entry{LeafHash: naivetree.Leaf(0)}, Witnessed: true})))
	if err := witnesses[0].Close(); err != nil {
		t.Fatal(err)
	}
	s.fill(naivetree.Range(1, 2))
	for i, want := range []bool{true, false} {
		got := decode[hashCheck](s.checkHash(naivetree.Leaf(i).String()))
		if quorum, stated := got.Findings["witnessQuorum"]; !got.Verified || !stated || quorum != want || options.Policy.MetBy(got.Proof.Checkpoint) != want {
			t.Errorf("leaf %d: %+v", i, got)
		}
	}
}

func TestAStoppedLogVerifiesWhatItHoldsAndDeniesNothing(t *testing.T) {
	s := start(t, logtest.Options{})
	s.fill(naivetree.Range(0, 1))
	lost, err := s.Key.Sign(checkpoint.Head{LogID: s.LogID, Tree: naivetree.Range(0, 2).Tree()})
	if err != nil || s.Log.Log.CheckSeen(t.Context(), "a witness", lost.Checkpoint) == nil {
		t.Fatalf("the log did not stop: %v", err)
	}
	if got := decode[hashCheck](s.checkHash(naivetree.Leaf(0).String())); !got.Verified {
		t.Errorf("a leaf that it holds: %+v", got)
	}
	if !s.checkHash(naivetree.Leaf(1).String()).wantError(503, "").Stopped {
		t.Error("the refusal does not say that the log is stopped")
	}
}
