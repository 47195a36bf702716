package liyagent

import (
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
	"github.com/receiptlog/receiptlog/receipt/internal/unsigned"
)

var attestationMembers = []string{"alg", "public_key", "sig", "fingerprint", "kid"}

// repeatedNames are the manifest's members that could not honestly differ beside it, as a time could.
var repeatedNames = slices.Concat(tenantNames, []string{"count"})

// findUncovered looks at all of a file but its receipts.
func (b *bundle) findUncovered(root jsjson.Value) {
	if !root.IsObject() || isReceipt(root) {
		return
	}
	found := &b.uncovered
	found.Twins("", root)
	for _, m := range root.Without(b.holders...).Members() {
		switch {
		case m.Name == "manifest" && m.Value.IsObject():
		case m.Name == b.attestationName && m.Value.Equal(b.attestation):
		case b.version != "" && m.Value.Text() == b.version:
		case slices.Contains(repeatedNames, m.Name) && b.manifest.Get(m.Name).Exists():
			found.Copy(m.Name, m.Value, b.manifest.Get(m.Name))
			if !m.Value.Equal(b.manifest.Get(m.Name)) {
				found.Name(m.Name)
			}
		default:
			found.Name(unsigned.Join("", m.Name))
		}
	}
	found.Twins("manifest", b.manifest)
	found.Digits("manifest", b.manifest, unpublished.PythonNumber)
	found.Only(b.attestationName, b.attestation, attestationMembers...)
	for _, name := range b.unattestedNames() {
		v := b.manifest.Get(name)
		if hostsHMAC := name == "signature" && v.Len() == 0; v.Exists() && !hostsHMAC && !v.Equal(b.attestation) {
			found.Name(unsigned.Join("manifest", name))
		}
	}
}

// findInReceipt looks at what a receipt's hash leaves open. A held leaf binds every digit.
func (b *bundle) findInReceipt(receipt jsjson.Value, e entry) {
	place := b.name(e)
	b.uncovered.Twins(place, receipt)
	if e.recomputed {
		b.uncovered.Digits(place, receipt, unpublished.PythonNumber)
	}
}
