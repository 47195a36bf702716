package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// These tests make the requests of agent-custody's log-check and log-export, in
// their order, and judge the answers by their rules.

type custodyKeys []checkpoint.PublicKey

// keysAt reads a key document. Those tools read the origin's, whichever tenant they check.
func keysAt(t *testing.T, url string) (keys custodyKeys) {
	document, err := fetchJSON[wire.KeyDocument](url, "")
	check(t, err)
	for _, key := range document.Keys {
		if key.KeyID != key.PublicKey.ID() {
			t.Fatalf("key %s is listed as %s", key.PublicKey.ID(), key.KeyID)
		}
		keys = append(keys, key.PublicKey)
	}
	return keys
}

func (keys custodyKeys) open(t *testing.T, envelope checkpoint.Envelope) checkpoint.Head {
	t.Helper()
	head, _, err := envelope.OpenHead(keys...)
	check(t, err)
	return head
}

type hostedHead struct {
	checkpoint.Tree
	Tenant   string
	SignedAt time.Time
	Envelope checkpoint.Envelope
}

func TestLogCheckPasses(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, n *tenancy) {
		token := n.enrol("acme")
		for _, leaf := range []string{"a", "b", "c"} {
			n.appendTo("acme", token, leaf).want(200)
			n.appendTo("default", "", leaf).want(200)
		}
		witness := n.serve("logd witness --data w --log-url %s --log-url %[1]s/t/acme", n.log.url)
		keys, witnessKeys := keysAt(t, n.log.url+wire.KeyDocumentPath), keysAt(t, witness.url+wire.WitnessKeysPath)
		for name, base := range map[string]string{"default": "", "acme": "/t/acme"} {
			head := keys.open(t, decoded[wire.Head](n.ask("GET "+base+"/head", "", "")).TreeHead)
			latest := decoded[hostedHead](n.ask("GET /checkpoints/"+name+"/latest.json", "", ""))
			if signed := keys.open(t, latest.Envelope); signed.Tree != latest.Tree || latest.Tenant != name || !signed.Time.Equal(latest.SignedAt) {
				t.Fatalf("latest.json says %+v of %+v", latest, signed)
			}
			if head.Tree.Size != 3 || latest.Size > 3 || time.Since(head.Time) > 900*time.Second {
				t.Fatalf("the checkpoint (%v) does not keep up with the head (%+v)", latest.Tree, head)
			}
			proof := decoded[wire.Consistency](n.ask(fmt.Sprintf("GET %s/consistency?old=%d&new=3", base, latest.Size), "", ""))
			check(t, head.Tree.VerifyExtends(latest.Tree, proof.Hashes))
			var witnessed hostedHead
			eventually(t, "the witness countersigns", func() bool {
				witnessed, _ = fetchJSON[hostedHead](witness.url+"/"+name+"/latest.json", "")
				return witnessed.Size >= latest.Size
			})
			witnessKeys.open(t, witnessed.Envelope)
			witness.wantRefusal("/"+name+"/ALARM.json", "", 404, "")
		}
	})
}

func TestLogExportAddsUp(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, n *tenancy) {
		const size = wire.MaxBatch + 300
		for name, base := range map[string]string{"default": "", "acme": "/t/acme"} {
			token := n.enrol(name)
			for _, part := range []naivetree.Leaves{naivetree.Range(0, 300), naivetree.Range(300, size)} {
				var batch wire.BatchRequest
				for _, leaf := range part {
					batch.Leaves = append(batch.Leaves, wire.Entry{LeafHash: leaf})
				}
				body, err := json.Marshal(batch)
				check(t, err)
				n.ask("POST "+base+"/append-batch", token, string(body)).want(200)
			}
			replayExport(t, n, base, token, size)
		}
	})
}

func replayExport(t *testing.T, n *tenancy, base, token string, size uint64) {
	keys := keysAt(t, n.log.url+wire.KeyDocumentPath)
	head := keys.open(t, decoded[wire.Head](n.ask("GET "+base+"/head", "", "")).TreeHead)
	var leaves naivetree.Leaves
	for uint64(len(leaves)) < head.Tree.Size {
		page := decoded[struct{ Leaves naivetree.Leaves }](n.ask(fmt.Sprintf("GET %s/leaves?since=%d&limit=10000", base, len(leaves)), token, ""))
		if leaves = append(leaves, page.Leaves...); len(page.Leaves) == 0 {
			t.Fatal("an empty page")
		}
	}
	kept := decoded[struct{ Checkpoints []wire.KeptHead }](n.ask("GET "+base+"/checkpoints", "", "")).Checkpoints
	if head.Tree.Size != size || leaves.Tree() != head.Tree || len(kept) == 0 {
		t.Fatalf("%d leaves and %d checkpoints for %v", len(leaves), len(kept), head.Tree)
	}
	for _, k := range kept {
		if tree := keys.open(t, k.TreeHead).Tree; tree != k.Tree || leaves[:tree.Size].Tree() != tree {
			t.Errorf("the leaves do not give the checkpoint %v", tree)
		}
	}
	var appends uint64
	for _, month := range []time.Time{head.Time, head.Time.AddDate(0, 0, -head.Time.Day())} {
		appends += decoded[wire.Usage](n.ask("GET "+base+"/usage?month="+month.Format("2006-01"), token, "")).Appends
	}
	if appends != size {
		t.Errorf("two months' usage is %d", appends)
	}
	n.ask("GET "+base+"/audit?limit=1000", token, "").want(200, `"action":"token.add"`)
	n.ask("GET "+base+"/policies", token, "").want(200, `{"policies":[]}`)
}
