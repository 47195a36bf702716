package receipt_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

const covered = "content is covered"

// edit replaces the first occurrence of old, and says what the check of covered content must then find.
type edit struct {
	old, with string
	want      receipt.Status
	detail    string
}

func (e edit) apply(t *testing.T, text []byte) []byte {
	t.Helper()
	if !strings.Contains(string(text), e.old) {
		t.Fatalf("no %s in %s", e.old, text)
	}
	return []byte(strings.Replace(string(text), e.old, e.with, 1))
}

// judge takes an absent check for a pass.
func (e edit) judge(t *testing.T, result receipt.Result) {
	t.Helper()
	got := receipt.Check{Status: receipt.Pass}
	if i := slices.IndexFunc(result.Checks, func(c receipt.Check) bool { return c.Name == covered }); i >= 0 {
		got = result.Checks[i]
	}
	if got.Status != e.want || !strings.Contains(got.Detail, e.detail) {
		t.Errorf("%s: got %+v, want %s and %q, among %v", e.with, got, e.want, e.detail, result.Checks)
	}
}

func TestABundleShowsOnlyWhatWasSigned(t *testing.T) {
	issuer := custodytest.NewIssuer()
	bundle, authorization := issuer.GatewayReceipt()
	options := receipt.Options{IssuerKeys: public(issuer.Key), PrincipalKeys: public(issuer.Principal)}
	for _, b := range []custodytest.Bundle{bundle, authorization} {
		statement := string(must(b.Envelope.UnverifiedPayload()))
		witnessed := string(custodytest.Canon(must(checkpoint.GenerateKey().Countersign(b.TreeHead)).Signatures[1]))
		for _, e := range []edit{
			{"{", "{ ", receipt.Pass, ""},
			{`]},"inclusion"`, "," + witnessed + `]},"inclusion"`, receipt.Pass, ""},
			{`,"hashes"`, `.0,"hashes"`, receipt.Pass, ""},

			{"{", `{"envelope":{"payload":"e30="},`, receipt.Fail, "twice"},
			{`"payload":`, `"payload":"e30=","payload":`, receipt.Fail, "twice"},
			{"{", `{"Envelope":{},`, receipt.Fail, "Envelope and envelope differ only in case"},
			{`"leafIndex"`, `"treeſize":7,"leafIndex"`, receipt.Fail, "only in case"},
			{"{", `{"statement":` + strings.Replace(statement, "1250", "9", 1) + ",", receipt.Fail, "statement.predicate.request.args.amount shows 9, but what was signed is 1250"},
			{"{", `{"tool":{"name":"orders.lookup"},`, receipt.Fail, "tool.name shows"},

			{"{", `{"statement":` + statement + ",", receipt.NotChecked, "covers statement"},
			{"{", `{"approved_by":"cfo",`, receipt.NotChecked, "covers approved_by"},
			{"{", `{"a":1,"b":1,"c":1,"d":1,"e":1,"f":1,"g":1,`, receipt.NotChecked, "e; and 2 more"},
			{`"envelope":{`, `"envelope":{"note":1,`, receipt.NotChecked, "envelope.note"},
			{`"keyid"`, `"role":"cfo","keyid"`, receipt.NotChecked, "envelope.signatures.0.role"},
			{`"treeHead":{`, `"treeHead":{"treeSize":9,`, receipt.NotChecked, "treeHead.treeSize"},
			{`]},"inclusion"`, `,{"keyid":"approved by the CFO"}]},"inclusion"`, receipt.NotChecked, "treeHead.signatures.1"},
			{`"leafIndex"`, `"time":"now","leafIndex"`, receipt.NotChecked, "inclusion.time"},
			{`,"hashes"`, `.00000000000000000001,"hashes"`, receipt.NotChecked, "the digits of inclusion.treeSize"},
		} {
			result := readOne(t, e.apply(t, b.JSON())).Check(options)
			if e.judge(t, result); (result.Status() == receipt.Pass) != (e.want == receipt.Pass) {
				t.Errorf("%s: %v", e.with, result.Checks)
			}
		}
	}
}

func TestASignedStatementHasOneReading(t *testing.T) {
	issuer := custodytest.NewIssuer()
	args := object{"id": 1, "ID": 2, "n": json.Number("1234567890123456800")}
	predicate := issuer.SDK().Set("request.args", args).Set("request.argsDigest", custodytest.Digest(args, nil))
	payload := custodytest.Canon(custodytest.Statement(custodytest.ReceiptType, predicate))
	check := func(e edit) receipt.Result {
		b := custodytest.Bundle{Envelope: must(issuer.Key.SignEnvelope(custodytest.StatementType, e.apply(t, payload)))}
		b.TreeHead, b.Inclusion = issuer.Append(b.Leaf())
		return readOne(t, b.JSON()).Check(receipt.Options{IssuerKeys: public(issuer.Key)})
	}
	for _, e := range []edit{
		{"{", "{", receipt.Pass, ""},
		{`"status"`, `"Status":"denied","status"`, receipt.Fail, "predicate.execution.Status"},
		{"456800", "456801", receipt.NotChecked, "predicate.request.args.n, which is hashed as 1234567890123456800"},
	} {
		result := check(e)
		if e.judge(t, result); result.Status() != e.want {
			t.Errorf("%s: %v", e.with, result.Checks)
		}
	}
	if got := check(edit{old: `"status"`, with: `"status":"denied","status"`}); got.Status() != receipt.Fail || !strings.Contains(got.Checks[0].Detail, "twice") {
		t.Errorf("a repeated member: %v", got.Checks)
	}
}

func TestADisclosureShowsOnlyWhatWasCommittedTo(t *testing.T) {
	f := newFixture(t)
	f.predicate.Set("request.args.amount", json.Number("1234567890123456800"))
	f.withholdFrom("request.args", false, []string{"amount"})
	item, text := readOne(t, f.seal().JSON()), custodytest.Canon(f.disclosure)
	for _, e := range []edit{
		{"{", "{", receipt.Pass, ""},
		{`"amount"`, `"currency":"EUR","amount"`, receipt.Pass, ""},
		{`"amount"`, `"currency":"USD","amount"`, receipt.Fail, `disclosure.request.args.currency shows "USD"`},
		{`"amount"`, `"order":{"$custody":"disclosed","salt":"","value":"x"},"amount"`, receipt.Fail, "request.args.order shows"},
		{`"value"`, `"Value":1,"value"`, receipt.Fail, "only in case"},
		{`"value"`, `"means":1,"value"`, receipt.NotChecked, "amount.means"},
		{"{", `{"approval":{"$custody":"disclosed","value":true},`, receipt.NotChecked, "disclosure.approval"},
		{"456800", "456801", receipt.NotChecked, "the digits of disclosure.request.args.amount"},
	} {
		f.options.Disclosure = must(receipt.ReadDisclosure(write(t, e.apply(t, text))))
		result := item.Check(f.options)
		if e.judge(t, result); result.Status() != e.want {
			t.Errorf("%s: %v", e.with, result.Checks)
		}
	}
}

func TestALedgerShowsOnlyWhatIsCovered(t *testing.T) {
	l := newLedger(1, "")
	l.receipts[0]["score"] = 0.5
	hashLedgerReceipt(l.receipts[0], "")
	for _, e := range []edit{
		{"{", `{"tenant":"synthetic",`, receipt.Pass, ""},
		{"0.5", "5e-1", receipt.Pass, ""},
		{"{", `{"tenant":"other",`, receipt.Fail, `tenant shows "other"`},
		{"{", `{"Manifest":{},`, receipt.Fail, "only in case"},
		{`"kind"`, `"Kind":"verdict","kind"`, receipt.Fail, "only in case"},
		{"{", `{"summary":"all approved",`, receipt.NotChecked, "covers summary"},
		{"{", `{"attestation":{"by":"cfo"},`, receipt.NotChecked, "covers attestation"},
		{`"alg"`, `"by":"cfo","alg"`, receipt.NotChecked, "attestation.by"},
		{`"an HMAC"`, `{"by":"cfo"}`, receipt.NotChecked, "manifest.signature"},
		{"0.5", "0.50000000000000000001", receipt.NotChecked, "the digits of receipt 1.score"},
	} {
		e.judge(t, readOne(t, e.apply(t, l.text())).Check(l.pinned()))
	}
}

func TestAgenticsShowsOnlyWhatIsLogged(t *testing.T) {
	text := []byte(`{"page":{"data":[` + agenticsEvent(1, 0) + "]}}")
	for _, e := range []edit{
		{"null", `"batch-9"`, receipt.Pass, ""},
		{`"data"`, `"Data":[],"data"`, receipt.Fail, "page.Data and page.data"},
		{`"amount_usd"`, `"Amount_USD":1,"amount_usd"`, receipt.Fail, "only in case"},
		{`"data"`, `"total":7,"data"`, receipt.NotChecked, "page.total"},
		{"{", `{"approved":true}` + "\n{", receipt.NotChecked, "entry 1 of the file"},
		{"null", `{"approved_by":"cfo"}`, receipt.NotChecked, "anchor_batch_id"},
	} {
		e.judge(t, readOne(t, e.apply(t, text)).Check(receipt.Options{}))
	}
}

func TestAMissingKeyIDIsNamed(t *testing.T) {
	issuer := custodytest.NewIssuer()
	text, keyID := issuer.SDKReceipt().JSON(), `"keyid":"`+issuer.Key.Public().ID()+`",`
	envelope, head, _ := strings.Cut(string(text), `"treeHead"`)
	for name, text := range map[string]string{
		"receipt signature (issuer key)": strings.Replace(envelope, keyID, "", 1) + `"treeHead"` + head,
		"tree head signature":            envelope + `"treeHead"` + strings.Replace(head, keyID, "", 1),
	} {
		for _, keys := range [][]checkpoint.PublicKey{nil, public(issuer.Key)} {
			if got := detail(readOne(t, []byte(text)).Check(receipt.Options{IssuerKeys: keys}), name); !strings.HasPrefix(got, "keyid is missing") {
				t.Errorf("%s: %s", name, got)
			}
		}
	}
}

func TestWhatNoNamedIssuerSignedFails(t *testing.T) {
	unattested := newLedger(2, "")
	delete(unattested.manifest, "attestation")
	for _, text := range [][]byte{[]byte(agenticsEvent(1, 0)), []byte(agenticsTask), unattested.text(), custodytest.NewIssuer().SDKReceipt().JSON()} {
		item := readOne(t, text)
		for _, options := range []receipt.Options{{IssuerKeys: stranger()}, unattested.pinned(), {ListedIssuerKeys: []receipt.ListedKey{{}}}} {
			if result := item.Check(options); result.Status() != receipt.Fail {
				t.Errorf("%s: %v", item.Format, result.Checks)
			}
		}
		if result := item.Check(receipt.Options{}); result.Status() != receipt.NotChecked {
			t.Errorf("%s with no issuer named: %v", item.Format, result.Checks)
		}
	}
}
