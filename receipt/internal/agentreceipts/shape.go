package agentreceipts

import (
	"cmp"
	"crypto/ed25519"
	"strings"
	"time"
	"unique"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// The ways in which a chain ends.
const (
	endComplete    = "complete"
	endInterrupted = "interrupted"
	endUnknown     = "unknown"
)

// requiredTexts are the members that every version has. Their values are not
// judged, since real receipts stray from the published schema.
var requiredTexts = [][]string{
	{"id"},
	{"version"},
	{"issuer", "id"},
	{"issuanceDate"},
	{"credentialSubject", "principal", "id"},
	{"credentialSubject", "action", "id"},
	{"credentialSubject", "action", "type"},
	{"credentialSubject", "action", "risk_level"},
	{"credentialSubject", "action", "timestamp"},
	{"credentialSubject", "outcome", "status"},
}

// describe fills in what a receipt says of itself.
func describe(receipt jsjson.Value, badProof string) *record {
	subject := receipt.Get("credentialSubject")
	action, outcome, chain := subject.Get("action"), subject.Get("outcome"), subject.Get("chain")
	r := &record{
		id:             shortDigest(receipt.Get("id").Text()),
		idempotencyKey: shortDigest(action.Get("idempotency_key").Text()),
		rotation:       readRotation(subject.Get("keyRotation")),
		tried:          untried,
	}
	var badLink string
	if link := chain.Get("previous_receipt_hash"); !link.IsNull() {
		var ok bool
		if r.previous, ok = parseDigest(link); !ok || r.previous == (checkpoint.Hash{}) {
			badLink = "previous_receipt_hash is neither null nor a hash"
		}
	}
	ending, badEnding := readEnding(chain)
	r.labels = unique.Make(labels{
		issuer:    receipt.Get("issuer", "id").Text(),
		principal: subject.Get("principal", "id").Text(),
		tool:      cmp.Or(action.Get("tool_name").Text(), action.Get("type").Text()),
		outcome:   outcome.Get("status").Text(),
		ending:    ending,
		malformed: cmp.Or(missingMember(receipt), badLink, badEnding),
		badProof:  badProof,
	})
	if made, err := time.Parse(time.RFC3339, strings.ToUpper(receipt.Get("issuanceDate").Text())); err == nil {
		r.seconds, r.nanos, r.traits = made.Unix(), int32(made.Nanosecond()), hasTime
	}
	if outcome.Get("response_hash").IsString() {
		r.traits |= hasResponseHash
	}
	if shown := action.Get("parameters_disclosure"); shown.Len() > 0 && !shown.Get("recipients").IsArray() {
		r.traits |= hasClearParameters
	}
	if link := subject.Get("delegation"); link.IsObject() {
		r.delegation = &delegation{
			parentChain: strings.Clone(link.Get("parent_chain_id").Text()),
			delegator:   strings.Clone(link.Get("delegator", "id").Text()),
			parentID:    shortDigest(link.Get("parent_receipt_id").Text()),
		}
	}
	return r
}

func missingMember(receipt jsjson.Value) string {
	if !receipt.Get("@context").IsArray() {
		return "@context is missing or is no list"
	}
	if !hasReceiptType(receipt) {
		return "type does not name AgentReceipt"
	}
	for _, path := range requiredTexts {
		if !receipt.Get(path...).IsString() {
			return strings.Join(path, ".") + " is missing or is no string"
		}
	}
	return ""
}

func readEnding(chain jsjson.Value) (ending, fault string) {
	terminal, status := chain.Get("terminal"), chain.Get("status")
	switch {
	case terminal.IsSet() && !terminal.IsTrue():
		return "", "chain.terminal must be true or absent"
	case !terminal.IsSet() && status.IsSet():
		return "", "chain.status is allowed only on a terminal receipt"
	case !terminal.IsSet():
		return "", ""
	case !status.IsSet() || status.Text() == endComplete:
		return endComplete, ""
	case status.Text() == endInterrupted:
		return endInterrupted, ""
	}
	return endUnknown, "chain.status must be complete or interrupted"
}

func readProof(proof jsjson.Value) (signature [ed25519.SignatureSize]byte, fault string) {
	switch {
	case !proof.IsObject():
		fault = "there is no proof"
	case proof.Get("type").Text() != "Ed25519Signature2020":
		fault = "proof.type is not Ed25519Signature2020"
	case !decodeMultibase(signature[:], proof.Get("proofValue")):
		fault = `proof.proofValue is not "u" and 64 bytes in base64url`
	}
	return signature, fault
}

// rotation is a receipt's word that the next is signed by another key.
type rotation struct {
	from checkpoint.Hash // a fingerprint
	to   *key
	// fault says what is wrong with it, whatever key is in force.
	fault string
}

func readRotation(v jsjson.Value) *rotation {
	if !v.IsSet() {
		return nil
	}
	for _, fixed := range [][2]string{
		{"event_type", "key_rotated"}, {"signed_with", "old"}, {"old_algorithm", "ed25519"}, {"new_algorithm", "ed25519"},
	} {
		if v.Get(fixed[0]).Text() != fixed[1] {
			return &rotation{fault: fixed[0] + " is not " + fixed[1]}
		}
	}
	var public checkpoint.PublicKey
	if !decodeMultibase(public[:], v.Get("new_public_key")) {
		return &rotation{fault: `new_public_key is not "u" and 32 bytes in base64url`}
	}
	to := newKey(public)
	if v.Get("new_key_fingerprint").Text() != format.DigestText(to.fingerprint) {
		return &rotation{fault: "new_key_fingerprint is not that of new_public_key"}
	}
	from, ok := parseDigest(v.Get("old_key_fingerprint"))
	if !ok {
		return &rotation{fault: "old_key_fingerprint is not a fingerprint"}
	}
	return &rotation{from: from, to: to}
}

// handsOver reports a well-formed rotation that the outgoing key signed.
func (r *record) handsOver() bool {
	return r.rotation != nil && r.rotation.fault == "" && r.signer != nil && r.signer.fingerprint == r.rotation.from
}
