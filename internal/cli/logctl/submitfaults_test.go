package logctl

import (
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/receipt"
)

// verdicts requires verify's exit codes by default, with --slice and with --complete=issuer.
func (s *submitScene) verdicts(receipts []chaintest.Receipt, want ...int) {
	s.t.Helper()
	for i, question := range []string{"--json=false", "--slice", "--complete=issuer"} {
		if code, stdout, stderr := logctl(s.t, "verify", s.file(receipts), s.keyFlag, question, "--log-url", s.url); code != want[i] {
			s.t.Errorf("%s: exit code %d, want %d:\n%s%s", question, code, want[i], stdout, stderr)
		}
	}
}

func TestSubmitLogsAllThatTheKeySignedOfAFaultyChain(t *testing.T) {
	type receipts = []chaintest.Receipt
	forge := func(r chaintest.Receipt) receipts {
		return receipts{r.With(chaintest.Set("credentialSubject.outcome.status", "failure"))}
	}
	const link = "credentialSubject.chain.previous_receipt_hash"
	for name, c := range map[string]struct {
		// damage returns the receipts that the issuer signed, and any others.
		damage  func(c *chaintest.Chain) (signed, others receipts)
		slotted int
		says    string
	}{
		"a forged receipt": {func(c *chaintest.Chain) (_, _ receipts) {
			return slices.Concat(c.Receipts[:4], c.Receipts[5:]), forge(c.Receipts[4])
		}, 4, "sequence 5: receipt signatures"},
		"a forged copy": {func(c *chaintest.Chain) (_, _ receipts) { return c.Receipts, forge(c.Receipts[4]) }, 10, "1 receipt is left out"},
		"a stranger's tail": {func(c *chaintest.Chain) (_, _ receipts) {
			c.Key = chaintest.NewKey()
			return c.Receipts[:10], c.Rotate(chaintest.NewKey()).Add(1).Receipts[10:]
		}, 10, "2 receipts are left out"},
		"a gap": {func(c *chaintest.Chain) (_, _ receipts) { return slices.Delete(c.Receipts, 4, 6), nil }, 4, "sequence 5: receipts are missing"},
		"a bad link": {func(c *chaintest.Chain) (_, _ receipts) {
			return c.Fork(4).Add(1, chaintest.Set(link, c.Hashes[0])).Add(2).Receipts, nil
		}, 4, "up to sequence 4; 3 receipts are logged without a slot"},
		"a start with a link": {func(c *chaintest.Chain) (_, _ receipts) {
			return c.Fork(0).Add(1, chaintest.Set(link, c.Hashes[0])).Add(2).Receipts, nil
		}, 0, "sequence 1: hash links"},
		"receipts past the end": {func(c *chaintest.Chain) (_, _ receipts) {
			return c.Fork(3).Close("complete").Add(2).Receipts, nil
		}, 6, "sequence 5: nothing follows"},
		"two tails": {func(c *chaintest.Chain) (_, _ receipts) {
			return append(c.Receipts, c.Fork(4).Add(2).Receipts[4:]...), nil
		}, 4, "sequence 5: one receipt at each"},
		"two histories": {func(c *chaintest.Chain) (_, _ receipts) {
			return append(c.Receipts, c.Fork(0).Add(12).Receipts...), nil
		}, 0, "(22 receipts are logged without a slot)"},
	} {
		t.Run(name, func(t *testing.T) {
			s, proofs := newSubmitScene(t), t.TempDir()
			signed, others := c.damage(s.demo)
			args, size := []string{"submit", s.file(signed, others), s.keyFlag, "--proofs", proofs}, uint64(2*len(signed)+c.slotted)
			s.run(args, 1, size, c.says)
			slots := receipt.ChainSlots(s.key.Public().Fingerprint(), "demo")
			for i, r := range signed {
				_, noSlot := s.client.Proof(t.Context(), slots(uint64(i+1)))
				if _, err := proofdir.Dir(proofs).Read(r.Leaf()); err != nil || (noSlot == nil) != (i < c.slotted) {
					t.Errorf("receipt %d: its proof gives %v, and that slot %v", i+1, err, noSlot)
				}
			}
			s.verdicts(slices.Concat(signed, others), 1, map[bool]int{true: 2, false: 1}[name == "a gap"], 1)
			s.readOnly()
			s.run(args, 1, size, c.says)
		})
	}
}

func TestOneOfTwoEndingsIsSaidToLackItsSlots(t *testing.T) {
	s := newSubmitScene(t)
	s.submit(s.file(s.demo.Receipts, s.demo.Fork(4).Add(2).Receipts[4:]), 1, 28)
	s.run([]string{"verify", s.file(s.demo.Receipts), s.keyFlag}, 2, 28, "sequence 5 to 10 of chain demo is logged without a slot")
}

func TestSubmitGivesSlotsOnceAGapCloses(t *testing.T) {
	s := newSubmitScene(t)
	r := s.demo.Rotate(chaintest.NewKey()).Add(1).Receipts
	s.submit(s.file(r[:4], r[5:]), 1, 32, "7 receipts are logged without a slot") // with the record of the rotation
	s.submit(s.file(r), 0, 49, "sequence 1 to 12, 8 new")
	s.verdicts(r, 0, 0, 0)
	s.run([]string{"verify", s.file(r), s.keyFlag, "--complete"}, 0, 49)
	s.readOnly()
	s.submit(s.file(r), 0, 49, "already")
}

// Obsigna's daemon closes its chain when it stops. --rotate appends to that chain, and the daemon then goes on in it.
func TestSubmitFollowsARotationPastATerminalReceipt(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	all := s.demo.Close("interrupted").Rotate(next).Add(2).Close("interrupted").Receipts
	later := chaintest.New("demo-2", next).Add(2).Receipts
	s.submit(s.file(all, later), 1, 57, "sequence 12: nothing follows a terminal receipt", "(15 receipts are logged up to sequence 15)", "(chain demo-2, sequence 1 to 2)")
	s.wantTrail(next.Public(), chainLeaves(slices.Concat(all[12:], later))...)
	s.verdicts(slices.Concat(all, later), 1, 1, 1)
	s.verdicts(all[:11], 1, 0, 1)

	keyFile := next.Write(t, t.TempDir(), "signing.key.pub")
	s.key.WriteRotated(t, keyFile)
	s.keyFlag = "--issuer-key=" + keyFile
	s.verdicts(later, 0, 0, 1)
	s.readOnly()
	s.submit(s.file(all, later), 1, 57, "(15 receipts are logged up to sequence 15)", "1 already logged")

	// With the database lost, only the log shows that the id is used again.
	s.url = s.log.URL
	again := chaintest.New("demo", next).Add(2).Receipts
	s.submit(s.file(again), 0, 63, "warning: ", "can never verify")
	s.verdicts(again, 1, 1, 1)
}

func TestSubmitGoesOnWithTheHistoryThatTheLogHolds(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	first, second := s.demo.Receipts, s.demo.Fork(0).Add(2).Rotate(next).Add(1).Receipts
	s.submit(s.file(first[:3]), 0, 9)
	later := chaintest.New("demo-2", next).Add(1).Receipts
	s.submit(s.file(second, first, later), 1, 47, "10 receipts are logged up to sequence 10; 4 receipts are logged without a slot", "(chain demo-2, sequence 1)")
	s.wantTrail(next.Public(), later[0].Leaf(), second[3].Leaf())
	s.verdicts(first, 0, 0, 1)
	s.verdicts(second, 1, 1, 1)
	s.verdicts(second[2:], 1, 1, 1)
}

// Otherwise whoever has a retired key, or another issuer's, could make an honest chain seem cut.
func TestSubmitGivesNoSlotToAKeyThatIsNotInForce(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	other := chaintest.New("other", s.key).Add(1)
	s.demo.Rotate(next).Add(1)
	honest := slices.Concat(s.demo.Receipts, other.Receipts)
	s.demo.Key, other.Time = s.key, other.Time.Add(time.Hour)
	s.submit(s.file(s.demo.Add(1).Receipts, other.Add(1).Receipts), 1, 49, "another key than the one in force", "dated after its key", "2 refused")
	s.verdicts(honest, 0, 0, 1)
}

// If the daemon starts again on another day, no receipt under the new key links to the rotation.
func TestSubmitLogsAChainThatEndsWithItsRotation(t *testing.T) {
	s, next := newSubmitScene(t), chaintest.NewKey()
	old, later := s.demo.Rotate(next).Receipts, chaintest.New("demo-2", next).Add(2).Receipts
	firstKey, keyFile := s.keyFlag, next.Write(t, t.TempDir(), "signing.key.pub")
	s.keyFlag = "--issuer-key=" + keyFile
	s.submit(s.file(old), 1, 0, "11 receipts are left out")

	s.key.WriteRotated(t, keyFile)
	s.submit(s.file(old, later), 0, 45, "(chain demo, sequence 1 to 11)")
	s.wantTrail(next.Public(), chainLeaves(later)...)
	s.verdicts(old, 1, 1, 1) // a verifier still takes no key's word for having been the issuer's
	s.keyFlag = firstKey
	s.verdicts(slices.Concat(old, later), 0, 0, 0)
}

func TestSubmitWaitsForWitnessesOfReceiptsWithoutASlot(t *testing.T) {
	s, proofs := newPackScene(t, 1), t.TempDir()
	slice, policy := chaintest.New("demo", s.issuer).Add(3).Receipts[1:], "--policy="+s.file("policy", s.policy("all", ""))
	s.run(1, "2 receipts are logged without a slot", "submit", s.file("c.jsonl", chaintest.JSONL(slice...)), s.issuerFlag, policy, "--proofs", proofs, "--log-url", s.log.URL)
	for _, r := range slice {
		if proof := errtest.Must(proofdir.Dir(proofs).Read(r.Leaf())); !errtest.Must(readPolicy("", policy[len("--policy="):])).MetBy(proof.Checkpoint) {
			t.Errorf("no witness cosigned %s", proof.Checkpoint)
		}
	}
}
