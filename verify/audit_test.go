package verify

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

func TestAuditVectors(t *testing.T) {
	keys := vectors.Load[struct {
		Keys map[string]struct{ PublicKeyPem checkpoint.PublicKey }
	}](t, "agent-custody/receipts.json").Keys
	cases := vectors.Load[struct {
		Cases []struct {
			Name         string
			Older, Newer checkpoint.Envelope
			Proof        []checkpoint.Hash
			Keys         []string
			Expected     struct {
				OK      bool
				Failing []string
			}
		}
	}](t, "agent-custody/audit.json").Cases
	for _, c := range cases {
		signers := trust.Identity{Source: trust.KeyPinned}
		for _, name := range c.Keys {
			signers.Keys = append(signers.Keys, keys[name].PublicKeyPem)
		}
		report, joinable := openPair(signers, checkpoint.SignedHead{TreeHead: c.Older}, checkpoint.SignedHead{TreeHead: c.Newer})
		if joinable {
			report.joinBy(c.Proof)
		}
		if (report.Verdict == Extends) != c.Expected.OK || !slices.Equal(failing(report.Checks), c.Expected.Failing) {
			t.Errorf("%s: want %+v, got\n%v", c.Name, c.Expected, report)
		}
	}
}

func TestAuditWithLogFile(t *testing.T) {
	dir, key, leaves := t.TempDir(), checkpoint.GenerateKey(), naivetree.Range(0, 7)
	logFile := func(leaves naivetree.Leaves) *logfile.Log {
		var lines []byte
		for _, leaf := range leaves {
			lines = fmt.Appendf(lines, "{\"hash\":%q}\n", leaf)
		}
		return must(logfile.Read(write(t, dir, "log.jsonl", lines)))
	}
	head := func(member, logID string, size int) string {
		signed := must(key.SignTreeHead(checkpoint.Head{LogID: logID, Tree: leaves[:size].Tree()}))
		return write(t, t.TempDir(), "head.json", custodytest.Canon(custodytest.Object{member: signed}))
	}
	three, seven := head("treeHead", "", 3), head("envelope", "", 7)
	for _, c := range []struct {
		older, newer string
		key          checkpoint.PublicKey
		file         naivetree.Leaves
		want         []string
	}{
		{three, seven, key.Public(), leaves, nil},
		{seven, three, key.Public(), leaves, []string{"older is not larger than newer"}},
		{three, seven, checkpoint.GenerateKey().Public(), leaves, []string{"older tree head signature", "newer tree head signature"}},
		{three, seven, key.Public(), leaves[:6], []string{checkExtends}},
		{three, seven, key.Public(), naivetree.Range(1, 8), []string{checkExtends}},
		{three, head("treeHead", "acme", 7), key.Public(), leaves, []string{"both tree heads name the same log"}},
	} {
		config := Config{Receipts: receipt.Options{IssuerKeys: []checkpoint.PublicKey{c.key}, LogFile: logFile(c.file)}}
		report, err := Audit(t.Context(), config, c.older, c.newer)
		if err != nil || !slices.Equal(failing(report.Checks), c.want) || (report.Verdict == Extends) != (c.want == nil) {
			t.Errorf("want failing %q, got %v\n%v", c.want, err, report)
		}
	}
}

func TestHeadsOfOneSizeNeedNoProof(t *testing.T) {
	key := checkpoint.GenerateKey()
	config := Config{Log: client.Config{Keys: []checkpoint.PublicKey{key.Public()}}}
	head := func(key *checkpoint.PrivateKey, logID string, leaves naivetree.Leaves) string {
		return write(t, t.TempDir(), "head", []byte(must(key.Sign(checkpoint.Head{LogID: logID, Tree: leaves.Tree()})).Checkpoint))
	}
	leaves := naivetree.Range(0, 3)
	older := head(key, "acme", leaves)
	for newer, want := range map[string][]string{
		head(key, "acme", leaves):                      nil,
		head(key, "acme", naivetree.Range(1, 4)):       {checkExtends},
		head(key, "other", leaves):                     {"both tree heads name the same log"},
		head(checkpoint.GenerateKey(), "acme", leaves): {"newer tree head signature"},
	} {
		report, err := Audit(t.Context(), config, older, newer)
		if err != nil || !slices.Equal(failing(report.Checks), want) || (report.Verdict == Extends) != (want == nil) {
			t.Errorf("want failing %q, got %v\n%v", want, err, report)
		}
	}
	if report, err := Audit(t.Context(), config, older, head(key, "acme", naivetree.Range(0, 4))); err == nil {
		t.Errorf("two sizes were judged with no proof:\n%v", report)
	}
}

func evidenceFile(key *checkpoint.PrivateKey, known, shown checkpoint.Head, proof []checkpoint.Hash) []byte {
	return must(json.Marshal(logstate.Evidence{
		Version: evidenceVersion, Keys: []checkpoint.PublicKey{key.Public()}, Kind: "fork", Consistency: proof,
		Known: wire.Head{TreeHead: must(key.SignTreeHead(known))}, Shown: wire.Head{TreeHead: must(key.SignTreeHead(shown))},
	}))
}

func TestEvidenceFailsOnlyALogAtFault(t *testing.T) {
	dir, key, now := t.TempDir(), checkpoint.GenerateKey(), time.Now()
	honest, other := naivetree.Range(0, 12), naivetree.Range(100, 112)
	head := func(leaves naivetree.Leaves) checkpoint.Head {
		return checkpoint.Head{LogID: "acme", Tree: leaves.Tree(), Time: now}
	}
	want := func(verdict AuditVerdict, known, shown checkpoint.Head, proof []checkpoint.Hash) {
		t.Helper()
		report, err := AuditEvidence(t.Context(), Config{}, write(t, dir, "evidence.json", evidenceFile(key, known, shown, proof)))
		if err != nil || report.Verdict != verdict {
			t.Errorf("%v and %v: want %s, got %v\n%v", known.Tree, shown.Tree, verdict, err, report)
		}
	}
	for larger := 1; larger <= len(honest); larger++ {
		want(NotConsistent, head(other[:larger]), head(honest[:larger]), nil)
		for smaller := 1; smaller < larger; smaller++ {
			proof := honest[:larger].Consistency(smaller)
			if smaller&(smaller-1) == 0 {
				proof = slices.Insert(proof, 0, honest[:smaller].Tree().Root)
			}
			want(NotConsistent, head(other[:smaller]), head(honest[:larger]), proof)
			want(Extends, head(honest[:larger]), head(honest[:smaller]), proof)
			// Anyone can put two honest heads beside a proof that fails.
			want(Unproven, head(honest[:smaller]), head(honest[:larger]), nil)
			proof[0][0]++
			want(Unproven, head(honest[:smaller]), head(honest[:larger]), proof)
		}
	}

	later := head(honest[:3])
	later.Time = now.Add(time.Minute)
	want(NotConsistent, head(honest), later, nil)
	later.Superseded = true
	want(Unproven, head(honest), later, nil)

	otherTenant := head(other)
	otherTenant.LogID = "other"
	want(Unproven, head(honest), otherTenant, nil)
}

// FuzzAuditFiles starts from two heads that agree. No edit may turn them into a fork.
func FuzzAuditFiles(f *testing.F) {
	key, leaves := checkpoint.GenerateKey(), naivetree.Range(0, 7)
	f.Add(evidenceFile(key, checkpoint.Head{Tree: leaves[:3].Tree()}, checkpoint.Head{Tree: leaves.Tree()}, leaves.Consistency(3)))
	f.Add(custodytest.NewIssuer().SDKReceipt().JSON())
	f.Fuzz(func(t *testing.T, text []byte) {
		if head, err := parseHead(text); err == nil && head.TreeHead.Payload == "" && head.Checkpoint == "" {
			t.Error("an empty head was read")
		}
		if report, _ := AuditEvidence(t.Context(), Config{}, write(t, t.TempDir(), "e", text)); report.Verdict == NotConsistent {
			t.Errorf("an honest log was found at fault:\n%v", report)
		}
	})
}
