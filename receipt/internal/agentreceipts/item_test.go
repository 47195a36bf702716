package agentreceipts_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

func fingerprint(key *chaintest.Key) checkpoint.Hash {
	return must(checkpoint.ParseHash(strings.TrimPrefix(key.Fingerprint(), "sha256:")))
}

func TestSlotIsTheDocumentedOne(t *testing.T) {
	const key, want = "393f58fda36301a4b3ab0392df3ff589b28e3695bf79b6d41d7cc7a4eea9dd42", "abbfa5ce8ff7c9aab758bbc06c98fb74995c8ee305645b565a5b6b26333e0efb"
	if got := format.Slots(receipt.AgentReceipts, checkpoint.Hash(must(hex.DecodeString(key))), "rotated")(7).String(); got != want {
		t.Errorf("got %s", got)
	}
	if docs := string(must(os.ReadFile("../../../docs/formats.md"))); !strings.Contains(docs, key) || !strings.Contains(docs, want) {
		t.Error("docs/formats.md has another example")
	}
}

func TestItemOfAChain(t *testing.T) {
	c := chaintest.New("a/b é", first)
	c.Time = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	c.Add(2).Rotate(second).Close("interrupted")
	options := beside(trusting(second), first)
	chains := readTexts(t, options, chaintest.List(c.Receipts[2:]...), chaintest.JSONL(c.Receipts[:3]...), c.Receipts[0])
	wantWhole(t, options, chains, c.Receipts)
	chain, slot := chains[0], format.Slots(receipt.AgentReceipts, fingerprint(first), c.ID)
	if chain.Format != receipt.AgentReceipts || chain.ID != c.ID || chain.Chain.Ending != "interrupted" || !chain.Leaves[3].Time.Equal(c.Time) ||
		!slices.Equal(chain.Chain.Paths, []string{"file0", "file1", "file2"}) || len(chain.Chain.Slots) != 1 || *chain.Leaves[3].Slot != slot(4) {
		t.Errorf("got %+v, %+v", chain, chain.Chain)
	}
	if result := chain.Check(options); !result.SignatureVerified || !bytes.Contains(result.Statement, []byte(c.Hashes[3])) {
		t.Errorf("got %+v", result)
	}
	for _, other := range []receipt.Options{trusting(stranger), trusting(second), {}} {
		if result := chain.Check(other); result.SignatureVerified || result.Status() != receipt.NotChecked {
			t.Errorf("under other keys: %+v", result.Checks)
		}
	}

	part := readTexts(t, options, c.Receipts[3])[0]
	if slots := part.Chain.Slots; part.Leaves[0].Slot != nil || len(slots) != 2 || slots[1](4) != slot(4) {
		t.Errorf("a slice has %d candidate slots", len(slots))
	}
	if want := c.Receipts[part.Leaves[0].Position-2].Leaf(); part.Chain.Linked[part.Leaves[0].Position-1] != want || chain.Chain.Linked != nil {
		t.Errorf("the slice links to %v, and the whole chain to %v", part.Chain.Linked[part.Leaves[0].Position-1], chain.Chain.Linked)
	}
	if unkeyed := readTexts(t, receipt.Options{}, chaintest.JSONL(c.Receipts...))[0]; unkeyed.Leaves[0].Slot != nil || unkeyed.Chain.Slots != nil {
		t.Error("slots with no key")
	}
}

func TestEndings(t *testing.T) {
	for want, c := range map[string]*chaintest.Chain{"unknown": demo(2), "complete": demo(1).Close(""), "interrupted": demo(1).Close("interrupted")} {
		if got := readTexts(t, trusting(first), chaintest.JSONL(c.Receipts...))[0].Chain.Ending; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestReadLearnsKeysAtCheck(t *testing.T) {
	chains := must(receipt.Read(chaintest.Write(t, t.TempDir(), "list.json", chaintest.List(reversed(demo(2).Rotate(second).Add(2).Receipts)...))))
	for want, options := range map[string]receipt.Options{"pass 5/5": trusting(first), "not checked 5/5": {}, "fail 0/5": trusting(stranger)} {
		if got := outcome(options, chains); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestLegacyEscapes(t *testing.T) {
	for _, legacy := range []bool{true, false} {
		c := chaintest.New("old", first)
		c.Legacy = legacy
		c.Add(3, set("version", "0.2.0"), set(inAction+"tool_name", "R&D <\u2028\u2029>"))
		respelt := receipts{c.Receipts[0].With(), c.Receipts[1].With(), c.Receipts[2].With()}
		for _, text := range [][]byte{chaintest.JSONL(c.Receipts...), chaintest.JSONL(respelt...)} {
			for _, options := range []receipt.Options{trusting(first), {}} {
				chain := readTexts(t, options, text)[0]
				if chain.Check(options).Status() == receipt.Fail || chain.Leaves[2].Hash != checkpoint.LeafHash([]byte(c.Hashes[2])) ||
					strings.Contains(remarks(options, chain), "sequences 1 to 3: hashed in the legacy form") != legacy {
					t.Errorf("legacy %v: %+v", legacy, chain.Check(options))
				}
			}
		}
	}
	c := chaintest.New("new", first)
	c.Legacy = true
	c.Add(1, set("version", "0.5.0"), set(inAction+"tool_name", "R&D"))
	runRules(t, []ruleCase{{"not in a later version", trusting(first), c.Receipts, "fail 0/1 [receipt signatures: *]"}})
}

func TestNullsThatWereNotSigned(t *testing.T) {
	for name, c := range map[string]*chaintest.Chain{
		"plain":                 demo(3),
		"with what Go escaped":  demo(0).Add(3, set("version", "0.2.1"), set(inAction+"tool_name", "R&D")),
		"with a null in a list": demo(0).Add(3, set("issuer.runtime.list", []any{nil})),
	} {
		var written receipts
		for _, r := range c.Receipts {
			written = append(written, r.WithNulls())
		}
		t.Run(name, func(t *testing.T) {
			wantWhole(t, trusting(first), readTexts(t, trusting(first), chaintest.JSONL(written...)), c.Receipts)
			wantWhole(t, trusting(first), readTexts(t, trusting(first), chaintest.JSONL(written...), chaintest.List(c.Receipts...)), c.Receipts)
			if got := readTexts(t, receipt.Options{}, written[2])[0].Leaves[0].Hash; got != c.Receipts[2].Leaf() {
				t.Error("with no key, it has another leaf")
			}
			if got := outcome(trusting(first), must(receipt.Read(chaintest.Write(t, t.TempDir(), "list", chaintest.List(written...))))); got != "pass 3/3" {
				t.Error(got)
			}
		})
	}
	unsigned := edited(demo(0).Add(3, set("issuer.runtime.a", 1)).Receipts, 2, set("issuer.runtime.b", nil))
	runRules(t, []ruleCase{
		{"in runtime", trusting(first), unsigned, "pass 3/3"},
		{"in runtime, by the link", receipt.Options{}, unsigned, "not checked 3/3"},
		{"signed after all", trusting(first), demo(0).Add(2, set(inAction+"target", nil)).Receipts, "pass 2/2"},
	})
}

func TestTimes(t *testing.T) {
	issued, acted := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC), time.Date(2019, 1, 1, 0, 0, 0, 0, time.UTC)
	const issuedText, actedText = "2026-01-02T03:04:05.000000006Z", "2019-01-01 01:00:00+01:00"
	for texts, want := range map[[2]string]receipt.Leaf{
		{issuedText, actedText}:              {Time: issued, ActionTime: acted},
		{"2026-01-02T03:04:05", actedText}:   {ActionTime: acted, BadTime: "issuanceDate has no time zone"},
		{issuedText, "2019-01-01 00:00:00"}:  {Time: issued, BadTime: "action.timestamp has no time zone"},
		{issuedText, "last week"}:            {Time: issued, BadTime: "action.timestamp is no RFC 3339 time"},
		{issuedText, "0001-01-01T00:00:00Z"}: {Time: issued, BadTime: "action.timestamp is the zero time"},
	} {
		got := readTexts(t, trusting(first), demo(0).Add(1, set("issuanceDate", texts[0]), set(inAction+"timestamp", texts[1])).Receipts[0])[0].Leaves[0]
		if !got.Time.Equal(want.Time) || !got.ActionTime.Equal(want.ActionTime) || got.BadTime != want.BadTime {
			t.Errorf("%q: got %v, %v, %q", texts, got.Time, got.ActionTime, got.BadTime)
		}
	}
}

func TestRemarks(t *testing.T) {
	parent := demo(2)
	var second struct{ ID string }
	if err := json.Unmarshal(parent.Receipts[1], &second); err != nil {
		t.Fatal(err)
	}
	child := func(edits ...chaintest.Edit) []byte {
		link := set("credentialSubject.delegation", map[string]any{"parent_chain_id": "demo", "parent_receipt_id": second.ID, "delegator": map[string]any{"id": "did:agent:synthetic"}})
		return chaintest.JSONL(slices.Concat(chaintest.New("child", first).Add(1, append([]chaintest.Edit{link}, edits...)...).Receipts, parent.Receipts)...)
	}
	for want, text := range map[string][]byte{
		"sequences 3 to 4: the idempotency key":    chaintest.JSONL(demo(1).Add(3, set(inAction+"idempotency_key", "k")).Receipts...),
		"no response was compared":                 parent.Receipts[0],
		"sequence 2, is still pending":             chaintest.JSONL(demo(1).Add(1, set("credentialSubject.outcome.status", "pending")).Receipts...),
		"from chain demo agrees with sequence 2":   child(),
		"the parent receipt was not given":         child(set("credentialSubject.delegation.parent_receipt_id", "other")),
		"the parent receipt's issuer is not the":   child(set("credentialSubject.delegation.delegator.id", "other")),
		"the parent receipt has another principal": child(set("credentialSubject.principal.id", "other")),
	} {
		options := trusting(first)
		if result := readTexts(t, options, text)[0].Check(options); result.Status() != receipt.Pass || !strings.Contains(strings.Join(result.Remarks, "\n"), want) {
			t.Errorf("want a pass with the remark %q, got %+v", want, result)
		}
	}
}

func TestSummaryNamesParametersInClear(t *testing.T) {
	for want, disclosure := range []map[string]any{{"ct": "sealed", "recipients": []string{"r"}}, {"path": "/etc/passwd"}} {
		text := demo(0).Add(1, set(inAction+"parameters_disclosure", disclosure)).Receipts[0]
		if summary := readTexts(t, trusting(first), text)[0].Check(trusting(first)).Summary; len(summary.InClear) != want || summary.Tool != "read_file" {
			t.Errorf("got %+v", summary)
		}
	}
}

func TestReadEarlierKeys(t *testing.T) {
	dir := t.TempDir()
	keyFile := second.Write(t, dir, "a[1]*.pub")
	first.WriteRotated(t, keyFile)
	stranger.WriteRotated(t, stranger.Write(t, dir, "a1.pub"))
	chaintest.Write(t, dir, "a[1]*.pub.rotated-notes", []byte("no key"))
	if got := receipt.ReadEarlierKeys(keyFile); !slices.Equal(got, trusting(first).IssuerKeys) {
		t.Errorf("got %d keys", len(got))
	}
}
