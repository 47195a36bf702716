package verify

import (
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/receipt"
)

// rotated is a log that took receipts under one key, handed over at size 4, and took one more.
type rotated struct {
	*logtest.Log
	next          *checkpoint.PrivateKey
	issuer        *custodytest.Issuer
	before, after string
	// file is a plain one, logged before the handover, with its proof in proofs.
	file, proofs, state string
}

func newRotated(t *testing.T) *rotated {
	r := &rotated{Log: logtest.Start(t, logtest.Options{}), next: checkpoint.GenerateKey(), issuer: custodytest.NewIssuer(), proofs: t.TempDir(), state: t.TempDir()}
	log := must(client.New(client.Config{URL: r.URL, StateDir: r.state}))
	add := func(leaf checkpoint.Hash) client.Proof {
		return must(log.Append(t.Context(), client.Entry{Leaf: leaf}))
	}
	r.issuer.Append = func(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
		proof := add(leaf)
		return proof.Head.TreeHead, proof.Inclusion
	}
	r.before, r.file = r.issuer.SDKReceipt().Write(t, t.TempDir()), write(t, t.TempDir(), "note", []byte("synthetic"))
	leaf := must(receipt.Read(r.file))[0].Leaves[0].Hash
	must(0, proofdir.Dir(r.proofs).Write(leaf, add(leaf)))
	add(naivetree.Leaf(0))
	add(naivetree.Leaf(1))
	must(0, r.Log.Log.Overlap(t.Context(), r.next))
	must(0, r.Log.Log.HandOver(t.Context()))
	r.after = r.issuer.SDKReceipt().Write(t, t.TempDir())
	return r
}

func (r *rotated) trusting(key *checkpoint.PrivateKey, url, state string) Config {
	return Config{
		Log:      client.Config{URL: url, Keys: []checkpoint.PublicKey{key.Public()}, StateDir: state},
		Receipts: receipt.Options{IssuerKeys: []checkpoint.PublicKey{r.issuer.Key.Public()}},
	}
}

// forge returns a receipt whose head of the given size the retired key signs now.
func (r *rotated) forge(t *testing.T, size int) string {
	thief, issuer := &custodytest.Log{Key: r.Key, ID: r.LogID}, *r.issuer
	for i := range size - 1 {
		thief.Append(naivetree.Leaf(i))
	}
	issuer.Append = thief.Append
	return issuer.SDKReceipt().Write(t, t.TempDir())
}

func TestEitherKeyVerifiesBothSidesOfAHandover(t *testing.T) {
	r := newRotated(t)
	for _, key := range []*checkpoint.PrivateKey{r.Key, r.next} {
		config := r.trusting(key, r.URL, t.TempDir())
		expect(t, config, r.before, Verified)
		expect(t, config, r.after, Verified)
		config.Receipts, config.ProofsDir = receipt.Options{}, r.proofs
		expect(t, config, r.file, Logged, "PASS  stored proof")
	}

	// Offline, the remembered handover ties the keys, but not a smaller head to the log.
	expect(t, r.trusting(r.Key, "", r.state), r.before, Verified, "was retired at size 4")
	expect(t, r.trusting(r.Key, "", r.state), r.after, Verified, "trusted through the log's signed handovers")
	expect(t, r.trusting(r.next, "", r.state), r.before, PartlyChecked, "NOT CHECKED  "+checkRetired)
	expect(t, r.trusting(r.Key, "", t.TempDir()), r.after, NotVerified, "did not sign it")
}

func TestAForgeryByTheRetiredKeyFailsAlone(t *testing.T) {
	r := newRotated(t)
	forged := []string{r.forge(t, 2), r.forge(t, 3), r.forge(t, 4), r.forge(t, 5), r.forge(t, 9)}
	for _, key := range []*checkpoint.PrivateKey{r.Key, r.next} {
		all, summary, err := reports(t, r.trusting(key, r.URL, t.TempDir()), slices.Concat(forged, []string{r.before, r.after})...)
		if err != nil || summary.Evidence != "" {
			t.Fatalf("%v, with evidence %q", err, summary.Evidence)
		}
		for i, report := range all {
			if (report.Verdict == Verified) != (i >= len(forged)) {
				t.Errorf("receipt %d: %v", i, report)
			}
		}
		for i, path := range forged {
			expect(t, r.trusting(key, r.URL, t.TempDir()), path, NotVerified, "the key was retired")
			if i >= 2 {
				expect(t, r.trusting(key, "", r.state), path, NotVerified, "the key was retired")
			}
		}
	}

	// A stored proof, as a stand-in with the old key would give it.
	leaves := append(naivetree.Range(0, 6), must(receipt.Read(r.file))[0].Leaves[0].Hash)
	head := must(r.Key.Sign(checkpoint.Head{LogID: r.LogID, Tree: leaves.Tree()}))
	must(0, proofdir.Dir(r.proofs).Write(leaves[6], client.Proof{Inclusion: leaves.Inclusion(6), Head: head}))
	config := r.trusting(r.Key, "", r.state)
	config.Receipts, config.ProofsDir = receipt.Options{}, r.proofs
	expect(t, config, r.file, NotVerified, "the key was retired")
}

func TestARetiredKeyCannotBackdate(t *testing.T) {
	log, issuer := logtest.Start(t, logtest.Options{}), custodytest.NewIssuer()
	issuer.Now = time.Now().Add(-48 * time.Hour)
	issuer.Append = func(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
		proof := must(must(client.New(client.Config{URL: log.URL})).Append(t.Context(), client.Entry{Leaf: leaf}))
		return must(log.Key.SignTreeHead(checkpoint.Head{LogID: log.LogID, Tree: proof.Head.Tree, Time: issuer.Now})), proof.Inclusion
	}
	path := issuer.SDKReceipt().Write(t, t.TempDir())
	config := (&rotated{issuer: issuer}).trusting(log.Key, log.URL, t.TempDir())
	config.MaxDelay = time.Hour
	expect(t, config, path, Verified) // while the key is current, its time is the log's word
	must(0, log.Log.Overlap(t.Context(), checkpoint.GenerateKey()))
	must(0, log.Log.HandOver(t.Context()))
	expect(t, config, path, NotVerified, "it was backdated")
	config.Log.URL = ""
	expect(t, config, path, PartlyChecked, "NOT CHECKED  "+checkDelay)
}

func TestAHandoverToAnIssuersKeyIsRefused(t *testing.T) {
	r := newRotated(t)
	for _, keys := range [][2]*checkpoint.PrivateKey{{r.Key, r.next}, {r.next, r.Key}} {
		for _, url := range []string{r.URL, ""} {
			config := r.trusting(keys[0], url, r.state)
			config.Receipts.IssuerKeys = append(config.Receipts.IssuerKeys, keys[1].Public())
			expect(t, config, r.before, NotVerified, "FAIL  "+checkKeysApart)
		}
	}
}
