package agentreceipts

import (
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// rotation is a receipt's statement that the next is signed by another key.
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

// isValidRotation reports a well-formed rotation that the outgoing key signed.
func (r *record) isValidRotation() bool {
	return r.rotation != nil && r.rotation.fault == "" && r.signer != nil && r.signer.fingerprint == r.rotation.from
}

// asRotation describes a valid rotation.
func (r *record) asRotation() format.Rotation {
	return format.Rotation{Position: r.position, From: r.signer.fingerprint, To: r.rotation.to.fingerprint, Key: r.rotation.to.public}
}
