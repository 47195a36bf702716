package receipt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt"
)

func TestLiyagentChecks(t *testing.T) {
	each := func(edit func(map[string]any)) func(*ledger) {
		return func(l *ledger) {
			for _, r := range l.receipts {
				edit(r)
			}
		}
	}
	rehashed := func(at int, name string, value func(*ledger) any) func(*ledger) {
		return func(l *ledger) { l.receipts[at][name] = value(l); hashLedgerReceipt(l.receipts[at], "") }
	}
	unnumbered := each(func(r map[string]any) { delete(r, "seq") })
	// The letters stand for hashes, links, commitment and attestation.
	for name, c := range map[string]struct {
		edit         func(*ledger)
		want, detail string
	}{
		"intact":           {func(*ledger) {}, "PPNP", "3 hold, from receipt 1 to receipt 4"},
		"newest first":     {func(l *ledger) { slices.Reverse(l.receipts) }, "PPNP", ""},
		"late start":       {func(l *ledger) { l.receipts = l.receipts[2:] }, "PPNP", "from receipt 3"},
		"filtered":         {func(l *ledger) { l.receipts = slices.Delete(l.receipts, 1, 2) }, "PNNP", "before receipt 3"},
		"one receipt":      {func(l *ledger) { l.receipts = l.receipts[:1] }, "PNNP", "no link"},
		"no format string": {func(l *ledger) { delete(l.root, "format") }, "PPNP", ""},
		"other list name":  {func(l *ledger) { l.root["entries"], l.receipts = l.receipts, nil }, "PPNP", ""},
		"prefixed hashes":  {each(func(r map[string]any) { r["hash"] = strings.ToUpper(fmt.Sprint("sha256:", r["hash"])) }), "PPNP", ""},
		"evidence pack": {func(l *ledger) {
			l.root["receipt"], l.root["related"], l.receipts = l.receipts[0], []any{l.receipts[0], l.receipts[3]}, nil
		}, "PNNP", "2 recomputed"},
		"attestation beside": {func(l *ledger) { l.root["attestation"] = l.attestation; delete(l.manifest, "attestation") }, "PPNP", ""},
		"unnumbered":         {unnumbered, "NPNP", "receipt 4 in the file"},

		"one edited":        {func(l *ledger) { l.receipts[1]["kind"] = "x" }, "FPNP", "others: receipt 2"},
		"all edited":        {each(func(r map[string]any) { r["kind"] = "x" }), "NPNP", "not recognised"},
		"edited and hashed": {rehashed(1, "kind", func(*ledger) any { return "x" }), "PFNP", "receipt 3 does not link to receipt 2"},
		"number twice":      {rehashed(3, "seq", func(*ledger) any { return 3 }), "PFNP", "two receipts have the number 3"},
		"renumbered":        {rehashed(3, "seq", func(*ledger) any { return 0 }), "PFNP", "out of order"},
		"fork":              {func(l *ledger) { unnumbered(l); l.receipts[3]["prev"] = l.receipts[0]["hash"] }, "NFNP", "share a predecessor"},
		"loop":              {func(l *ledger) { unnumbered(l); l.receipts[0]["prev"] = l.receipts[3]["hash"] }, "NFNP", "loop"},
		"manifest edited":   {func(l *ledger) { l.manifest["count"] = 3 }, "PPNF", "does not match"},
		"no attestation":    {func(l *ledger) { delete(l.manifest, "attestation") }, "PPNF", "no attested manifest"},
		"no manifest":       {func(l *ledger) { delete(l.root, "manifest") }, "PPNF", "no attested manifest"},
		"other algorithm":   {func(l *ledger) { l.attestation["alg"] = "none" }, "PPNF", "Ed25519"},
		"short key":         {func(l *ledger) { l.attestation["public_key"] = "AAAA" }, "PPNF", "base64url"},
		"false fingerprint": {func(l *ledger) { l.attestation["fingerprint"] = strings.Repeat("ab", 32) }, "PPNF", "not its key's"},
	} {
		l := newLedger(4, "")
		c.edit(l)
		item := readOne(t, l.text())
		result := item.Check(l.pinned())
		if statusLetters(result) != c.want || !strings.Contains(fmt.Sprint(result.Checks), c.detail) || result.SignatureVerified {
			t.Errorf("%s: want %s and %q, got %v", name, c.want, c.detail, result.Checks)
		}
		if got := statusLetters(item.Check(receipt.Options{})); got != c.want[:3]+"N" {
			t.Errorf("%s with no key: %s", name, got)
		}
	}
}

func TestLiyagentKeys(t *testing.T) {
	l := newLedger(2, "")
	item, own := readOne(t, l.text()), []checkpoint.PublicKey{checkpoint.PublicKey(l.key[32:])}
	listed := func(form string) receipt.Options {
		text := strings.ReplaceAll(form, "FP", `"fingerprint": "`+l.fingerprint().String()+`"`)
		return receipt.Options{ListedIssuerKeys: must(receipt.ReadLiyagentKeys(write(t, []byte(text))))}
	}
	pinnedButRevoked := listed(`{FP, "status": "Revoked"}`)
	pinnedButRevoked.IssuerFingerprints = l.pinned().IssuerFingerprints
	for name, c := range map[string]struct {
		options receipt.Options
		want    receipt.Status
	}{
		"issuer key":           {receipt.Options{IssuerKeys: own}, receipt.Pass},
		"other issuer key":     {receipt.Options{IssuerKeys: stranger()}, receipt.Fail},
		"wrong pin":            {receipt.Options{IssuerFingerprints: []checkpoint.Hash{{1}}}, receipt.Fail},
		"wrong pin, right key": {receipt.Options{IssuerFingerprints: []checkpoint.Hash{{1}}, IssuerKeys: own}, receipt.Fail},
		"key file":             {listed("\ufeff{\"keys\":\r\n[{FP, \"valid_until\": null, \"revoked_at\": \"\"}]}"), receipt.Pass},
		"rotated since":        {listed(`[{FP, "status": "retired", "valid_from": "2026-01-01", "valid_until": "2026-02-01T00:00:00"}]`), receipt.Pass},
		"not listed":           {listed(`{"fingerprint": "` + strings.Repeat("ab", 32) + `"}`), receipt.Fail},
		"revoked":              {listed(`[{FP}, {FP, "revoked_at": "2027-01-01"}]`), receipt.Fail},
		"pinned but revoked":   {pinnedButRevoked, receipt.Fail},
		"expired":              {listed(`{FP, "valid_until": "2026-01-02T00:00:00Z"}`), receipt.Fail},
		"not yet valid":        {listed(`{FP, "valid_from": "2026-01-04T00:00:00Z"}`), receipt.Fail},
	} {
		if result := item.Check(c.options); result.Checks[3].Status != c.want || result.Status() == receipt.Pass {
			t.Errorf("%s: %v", name, result.Checks[3])
		}
	}
	for _, text := range []string{"", "[]", `{"keys": 1}`, `{"fingerprint": "ab"}`, `{"fingerprint": "` + l.fingerprint().String() + `", "valid_until": "01/02/26"}`} {
		if _, err := receipt.ReadLiyagentKeys(write(t, []byte(text))); err == nil {
			t.Errorf("%q was taken as a key file", text)
		}
	}
}

func TestLiyagentFingerprintAsTyped(t *testing.T) {
	want := newLedger(1, "").fingerprint()
	colons := strings.ReplaceAll(fmt.Sprintf("% X", want[:]), " ", ":")
	for _, text := range []string{want.String(), colons, " SHA256:" + colons + "\r\n"} {
		if got, err := receipt.ParseFingerprint(text); err != nil || got != want {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"", want.String()[2:], want.String() + "00"} {
		if _, err := receipt.ParseFingerprint(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestLiyagentEditIsCaughtOnceLogged(t *testing.T) {
	for _, salt := range []string{"", "another rule"} {
		original := readOne(t, newLedger(3, salt).text())
		for _, rehash := range []bool{false, true} {
			for edited := 1; edited <= 3; edited++ {
				l := newLedger(3, salt)
				for _, r := range l.receipts[3-edited:] {
					if r["kind"] = "verdict"; rehash {
						hashLedgerReceipt(r, "")
					}
				}
				if allLogged(original, readOne(t, l.text())) {
					t.Errorf("salt %q, hashed again %v: %d edited receipts have the logged leaves", salt, rehash, edited)
				}
			}
		}
		if !allLogged(original, readOne(t, newLedger(2, salt).text())) {
			t.Errorf("salt %q: an earlier export has other leaves", salt)
		}
	}
}

// The example was hashed by Python and signed by OpenSSL. It has a float and non-ASCII text.
func TestLiyagentExample(t *testing.T) {
	options := receipt.Options{ListedIssuerKeys: must(receipt.ReadLiyagentKeys("../examples/liyagent-audit-key.json"))}
	result := must(receipt.Read("../examples/liyagent-bundle.json"))[0].Check(options)
	if statusLetters(result) != "PPNPN" || !strings.Contains(result.Remarks[0], "assumptions") {
		t.Errorf("got %+v", result)
	}
}
