package verify

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/receipt"
)

func newWitnessedChainStage(t *testing.T) *chainStage {
	s := newStage(t, 1)
	policy := s.policy("quorum w0", s.urls()...)
	c := newChainStage(t, s.another(policy))
	c.config.Policy = policy
	return c
}

func TestALogTooLargeToScanLeavesAbsencesUnchecked(t *testing.T) {
	c := newWitnessedChainStage(t)
	c.submit(true, c.demo.Receipts...)
	c.through(c.denyFrom(36))
	c.config.scanLimit = 47
	c.checkChain(Scope{}, c.demo.Receipts[:18], PartlyChecked, "NOT CHECKED  chain is whole", "more than 47 leaves", remedy.Scan.Error())
	c.checkChain(Scope{Slice: true}, c.demo.Receipts[3:5], PartlyChecked, "NOT CHECKED  "+checkSlots)
	c.checkChain(Scope{Scan: true}, c.demo.Receipts[:18], NotVerified, "the log holds 24")
	c.config.scanLimit = 48
	c.checkChain(Scope{}, c.demo.Receipts[:18], NotVerified, "the log holds 24")
}

func TestUnderAPolicyALogCannotDenyALeaf(t *testing.T) {
	c := newWitnessedChainStage(t)
	c.config.Receipts.IssuerKeys = nil
	path := write(t, t.TempDir(), "notes.txt", []byte("text"))
	c.logEveryLeaf(path)
	c.through(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/proof/") {
			r.URL.Path = "/proof/" + naivetree.Leaf(1).String()
		}
		c.log.Handler.ServeHTTP(w, r)
	})
	c.check(Scope{}, []string{path}, Logged)
}

func TestAScanReadsOnlyWhatIsNew(t *testing.T) {
	c := newWitnessedChainStage(t)
	entries := make([]client.Entry, 2000)
	for i := range entries {
		entries[i].Leaf = naivetree.Leaf(i)
	}
	must(c.client.AppendBatch(t.Context(), entries))
	c.submit(true, c.demo.Receipts[:18]...)
	secondTile := countRequests(&c.config, "/tile/0/001")
	expectReads := func(want int64, verdict Verdict) {
		t.Helper()
		secondTile.Store(0)
		if c.checkChain(Scope{}, c.demo.Receipts[:18], verdict); secondTile.Load() != want {
			t.Errorf("an old tile was read %d times, want %d", secondTile.Load(), want)
		}
	}
	expectReads(1, Verified)
	expectReads(0, Verified)
	c.submit(true, c.demo.Receipts...)
	expectReads(0, NotVerified)

	// A copy in which the next slot is missing must not hide it.
	kept := must(filepath.Glob(filepath.Join(c.config.Log.StateDir, "logs", "*-leaves-*")))[0]
	leaves := must(os.ReadFile(kept))
	leaves[(2000+36)*len(checkpoint.Hash{})] ^= 1
	write(t, filepath.Dir(kept), filepath.Base(kept), leaves)
	expectReads(1, NotVerified)

	expectReads(1, NotVerified)
	must(logstate.Forget(t.Context(), c.config.Log.StateDir, c.log.URL))
	if _, err := os.Stat(kept); err == nil {
		t.Error("the leaves of a forgotten log are kept")
	}
}

func TestALogThatSignsNoLookupIsNotAskedNow(t *testing.T) {
	c := newChainStage(t, newStage(t, 0))
	path, _ := c.receipt()
	c.through(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/lookup" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		c.log.Handler.ServeHTTP(w, r)
	})
	if report := expect(t, c.config, path, Verified, "could be a recording"); report.Basis.Asked {
		t.Error("it counts as asked")
	}
	c.config.Clock = clocktest.At(time.Now().Add(time.Hour))
	expect(t, c.config, path, PartlyChecked, "its answers are a recording")
	c.config.Scope.MaxAge = 2 * time.Hour
	expect(t, c.config, path, Verified)
}

func TestAFarPositionCostsNoMoreThanTheLogHolds(t *testing.T) {
	c := newChainStage(t, newStage(t, 0))
	const far = 1 << 50
	claimed := c.demo.Add(1, chaintest.Set("credentialSubject.chain.sequence", far)).Receipts[24]
	slot := receipt.ChainSlots(fingerprints([]checkpoint.PublicKey{c.signer.Public()})[0], "demo")(far)
	must(c.client.Append(t.Context(), client.Entry{Leaf: claimed.Leaf(), Slot: &slot}))
	lookups := countRequests(&c.config, "/lookup")
	if c.checkChain(Scope{Slice: true}, c.demo.Receipts[24:], NotVerified, "the slot of sequence 1 of chain demo is empty"); lookups.Load() > 5 {
		t.Errorf("%d lookups", lookups.Load())
	}
}
