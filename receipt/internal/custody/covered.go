package custody

import (
	"fmt"
	"regexp"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/unsigned"
)

// covered checks that the file and the disclosure show nothing but what was signed.
func (c *checker) covered() {
	var found unsigned.Findings
	c.bundle.findUnsigned(&found)
	c.findInDisclosure(&found)
	found.AddTo(&c.Report)
}

// findUnsigned looks at the file. A bundle inside a statement is signed as a whole.
func (b *bundle) findUnsigned(found *unsigned.Findings) {
	if b.repeats {
		found.Fail("%w", errRepeats)
	}
	if b.file.Exists() {
		found.Only("", b.file, bundleMembers...)
		for _, m := range b.file.Without(bundleMembers...).Members() {
			found.Copy(m.Name, m.Value, b.signedNamesake(m.Name))
		}
		findInEnvelope(found, "envelope", b.file.Get("envelope"))
		findInEnvelope(found, "treeHead", b.file.Get("treeHead"))
		found.Only("inclusion", b.file.Get("inclusion"), "leafIndex", "treeSize", "hashes")
		found.Digits("inclusion", b.file.Get("inclusion"), jsjson.Value.String)
		if head := readEnvelope(b.file.Get("treeHead")); head.payloadErr == nil {
			found.Twins("treeHead.payload", head.payload)
		} else {
			found.Fail("treeHead: %w", head.payloadErr)
		}
	}
	// Deeper down are a tool's own values, whose names may well differ only in case.
	found.Twins("statement", b.payload)
	found.Twins("predicate", b.predicate())
	for _, m := range b.predicate().Without("facts").Members() {
		found.Twins(unsigned.Join("predicate", m.Name), m.Value)
	}
	// The issuer signed these digits, but the digests that others signed hold only the nearest double.
	found.Digits("predicate", b.predicate(), jsjson.Value.String)
}

// signedNamesake returns what a reader would take a member of this name, beside the envelope, to repeat.
func (b *bundle) signedNamesake(name string) jsjson.Value {
	switch {
	case name == "statement" || name == "payload":
		return b.payload
	case b.payload.Get(name).Exists():
		return b.payload.Get(name)
	}
	return b.predicate().Get(name)
}

// signaturePattern matches 64 bytes in either base64 alphabet.
var signaturePattern = regexp.MustCompile(`^(\s*[\w+/-]){86}[\s=]*$`)

func findInEnvelope(found *unsigned.Findings, place string, v jsjson.Value) {
	found.Only(place, v, envelopeMembers...)
	for i := range v.Get("signatures").Len() {
		signature, at := v.Get("signatures").Index(i), fmt.Sprintf("%s.signatures.%d", place, i)
		found.Only(at, signature, "keyid", "sig")
		// Anyone may add a signature, which is passed over, so it must not be able to hold a message.
		if !optional(isDigest)(signature.Get("keyid")) || !signaturePattern.MatchString(signature.Get("sig").Text()) {
			found.Name(at)
		}
	}
}

// findInDisclosure looks at what a disclosure holds beyond the values that open commitments.
func (c *checker) findInDisclosure(found *unsigned.Findings) {
	disclosure := format.Disclosed(c.options.Disclosure)
	if id := disclosure.Get("receiptId"); id.Exists() && !id.Equal(c.signed.Get("receiptId")) {
		return // it is another receipt's
	}
	if c.bundle.isAuthorization() { // its receipt's disclosure serves for it too
		disclosure = disclosure.Without("session", "model", "execution")
	}
	withheld := make(map[string]*withheld, len(c.capture.all))
	for _, w := range c.capture.all {
		withheld[w.path.String()] = w
	}
	var walk func(at path, shown jsjson.Value)
	walk = func(at path, shown jsjson.Value) {
		place, signed := unsigned.Join("disclosure", at.String()), c.capture.restored.Get(at...)
		switch w := withheld[at.String()]; {
		case w != nil || shown.Get("$custody").Text() == "disclosed":
			found.Only(place, shown, "$custody", "salt", "value")
			if shown = shown.Get("value"); w != nil {
				signed = shown // its commitment has a check of its own
			}
		case shown.IsObject() && signed.IsObject():
			for _, m := range shown.Members() {
				walk(append(at[:len(at):len(at)], m.Name), m.Value)
			}
			return
		}
		found.Copy(place, shown, signed)
		found.Digits(place, shown, jsjson.Value.String)
		if !shown.Equal(signed) {
			found.Name(place)
		}
	}
	if disclosure.Exists() {
		walk(nil, disclosure)
	}
}
