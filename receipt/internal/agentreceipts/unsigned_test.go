package agentreceipts_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/receipt"
)

func TestUnsignedContent(t *testing.T) {
	list := demo(1).Add(1, set(inAction+"parameters_disclosure.account", json.Number("1152921504606847000"))).Receipts
	export, forged := string(chaintest.Export("demo", list...)), string(chaintest.List(list[0].With(set("id", "x"))))
	swap := func(text, old, with string) string { return strings.Replace(text, old, with, 1) }
	second := func(edits ...chaintest.Edit) string { return string(chaintest.JSONL(edited(list, 2, edits...)...)) }
	const (
		contradicts = "fail 0/2 [unsigned copies agree: the signed receipts contradict the export's "
		around      = "not checked 2/2 (all content is signed: no signature covers the export's member "
		inside      = "not checked 2/2 (all content is signed: sequence 2: no signature covers the "
	)
	for text, want := range map[string]string{
		export:                                 "pass 2/2",
		swap(export, "4242", "42.420e2"):       "pass 2/2",
		second(set("proof.created", "before")): "pass 2/2",

		swap(export, `"demo"`, `"other"`):                                                     contradicts + `chainId ("other")]`,
		swap(export, `"demo"`, `["demo"]`):                                                    contradicts + `chainId (["demo"])]`,
		swap(export, `"count": 2`, `"count": 3`):                                              contradicts + "count (3, but it holds 2)]",
		swap(export, `"count": 2`, `"count": "many"`):                                         contradicts + `count ("many", but it holds 2)]`,
		export + swap(export, `"demo"`, `"other"`):                                            contradicts + `chainId ("other")]`,
		swap(export, `{`, `{"Receipts":`+forged+`,`):                                          around + "Receipts)",
		swap(export, "]\n}", `],"proof":`+forged+`}`):                                         around + "proof)",
		swap(export, `"2026-01-02T03:04:05Z"`, forged):                                        around + "exportedAt)",
		swap(swap(export, `"receipts"`, `"a\"receipts"`), "]\n}", `],"receipts":`+forged+`}`): around + `a"receipts and the export's member receipts)`,

		second(set("proof.approved_by", "cfo")):                      inside + "member proof.approved_by)",
		export + second(set("proof.approved_by", "cfo")):             inside + "member proof.approved_by)",
		second(set("proof.created", map[string]string{"by": "cfo"})): inside + "member proof.created)",
		second(set("proof.proofPurpose", "approval")):                inside + "member proof.proofPurpose)",
		second(set(inAction+"approved_by", nil)):                     inside + "null member credentialSubject.action.approved_by)",
		second(func(r map[string]any) { r["issuer.name"] = nil }):    inside + "null member issuer.name)",
		swap(export, "847000", "847099"):                             inside + "last digits of credentialSubject.action.parameters_disclosure.account)",
		export + swap(export, "847000", "847000.5"):                  inside + "last digits of *account)",
	} {
		options := trusting(first)
		path := chaintest.Write(t, t.TempDir(), "input", []byte(text))
		for _, chains := range [][]receipt.Item{readTexts(t, options, []byte(text)), must(receipt.Read(path))} {
			if got := verdict(options, chains); !matches(got, want) {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
		var lines bytes.Buffer
		if err := receipt.WriteJSONL(&lines, path); err == nil && !matches(verdict(options, readTexts(t, options, lines.Bytes())), want) {
			t.Errorf("as lines it is not %s", want)
		}
	}
	for _, text := range []string{`{"chainId":"demo","receipts":[],"Receipts":` + forged + `}`, `{"chainId":"demo","receipts":null,"count":2}`} {
		_, _, err := readOnce([]byte(export + text))
		wantError(t, err, "an export has no receipts to account for")
	}
}

func TestLaterCopyRevisesAChain(t *testing.T) {
	options, list := trusting(first), demo(2).Receipts
	reader := receipt.NewReader(options)
	readPath(t, reader, chaintest.Write(t, t.TempDir(), "lines", chaintest.JSONL(list...)))
	if got := outcome(options, readPath(t, reader, chaintest.Write(t, t.TempDir(), "export", chaintest.Export("other", list...)))); !strings.HasPrefix(got, "fail") {
		t.Errorf("got %q", got)
	}
}

func TestUnsignedNamesAreBounded(t *testing.T) {
	r := demo(1).Receipts[0]
	for i := range 30 {
		r = r.With(set(fmt.Sprint("proof.", i, strings.Repeat("x", 1000)), i))
	}
	if got := verdict(trusting(first), readTexts(t, trusting(first), r)); len(got) > 3000 || !strings.HasSuffix(got, " and more)") {
		t.Error(got)
	}
}

func TestLoneIsDecidedByContent(t *testing.T) {
	dir, list := t.TempDir(), demo(2).Receipts
	one, other := list[1], chaintest.New("other", first).Add(1).Receipts[0]
	for path, want := range map[string]bool{
		chaintest.Write(t, dir, "one.jsonl", chaintest.JSONL(one)):         true,
		chaintest.Write(t, dir, "one.db", utf16(one)):                      true,
		chaintest.Write(t, dir, "list", chaintest.List(one)):               false,
		chaintest.Write(t, dir, "export", chaintest.Export("demo", one)):   false,
		chaintest.Write(t, dir, "two", chaintest.JSONL(list...)):           false,
		chaintest.Write(t, dir, "two chains", chaintest.JSONL(one, other)): false,
		chaintest.WriteDatabase(t, dir, "database.json", one):              false,
	} {
		var lines bytes.Buffer
		must(0, receipt.WriteJSONL(&lines, path))
		if must(receipt.Read(path))[0].Chain.Lone != want || readTexts(t, trusting(first), lines.Bytes())[0].Chain.Lone != want {
			t.Errorf("%s: Lone is not %v", path, want)
		}
	}
	for _, second := range [][]byte{list[0], chaintest.List(one)} {
		if readTexts(t, trusting(first), one, second)[0].Chain.Lone {
			t.Errorf("it is lone beside %.20s", second)
		}
	}
}
