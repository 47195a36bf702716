// Package chaintest builds synthetic chains of Agent Receipts for tests. It shares
// no code with the reader, so each is a check on the other.
package chaintest

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gowebpki/jcs"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Key is an issuer's signing key.
type Key struct{ private ed25519.PrivateKey }

// NewKey returns a random key.
func NewKey() *Key {
	_, private, err := ed25519.GenerateKey(nil)
	must(err)
	return &Key{private}
}

// Public returns the key that verifies k's receipts.
func (k *Key) Public() checkpoint.PublicKey {
	return checkpoint.PublicKey(k.private.Public().(ed25519.PublicKey))
}

// Fingerprint returns "sha256:<hex>" of the raw public key.
func (k *Key) Fingerprint() string {
	public := k.Public()
	return digest(public[:])
}

// Receipt is one receipt's JSON, on one line.
type Receipt []byte

// Edit changes a receipt's tree.
type Edit func(tree map[string]any)

// Set sets the member at a dotted path, making objects on the way.
func Set(path string, value any) Edit {
	return func(tree map[string]any) {
		parent, name := descend(tree, path)
		parent[name] = value
	}
}

// Delete removes the member at a dotted path.
func Delete(path string) Edit {
	return func(tree map[string]any) {
		parent, name := descend(tree, path)
		delete(parent, name)
	}
}

func descend(tree map[string]any, path string) (parent map[string]any, name string) {
	names := strings.Split(path, ".")
	for _, name := range names[:len(names)-1] {
		if tree[name] == nil {
			tree[name] = map[string]any{}
		}
		tree = tree[name].(map[string]any)
	}
	return tree, names[len(names)-1]
}

// With returns the receipt after edits, not signed again.
func (r Receipt) With(edits ...Edit) Receipt {
	tree := r.tree()
	for _, edit := range edits {
		edit(tree)
	}
	return encode(tree, false)
}

// WithNulls returns the receipt as the Python SDK writes it, with optional members that it did not sign as null.
func (r Receipt) WithNulls() Receipt {
	return r.With(Set("issuer.operator", nil), Set("credentialSubject.intent", nil), Set("credentialSubject.action.target", nil),
		Set("credentialSubject.outcome.error", nil), Set("credentialSubject.authorization", nil))
}

func (r Receipt) tree() (tree map[string]any) {
	must(json.Unmarshal(r, &tree))
	return tree
}

// Signed returns the RFC 8785 bytes that a receipt's signature covers, and the signature.
func (r Receipt) Signed() (message, signature []byte) {
	tree := r.tree()
	proof, name := descend(tree, "proof.proofValue")
	text, _ := proof[name].(string)
	signature, _ = base64.RawURLEncoding.DecodeString(strings.TrimPrefix(text, "u")) // an edit may have damaged it
	delete(tree, "proof")
	message, err := jcs.Transform(encode(tree, false))
	must(err)
	return message, signature
}

// Hash returns "sha256:<hex>" of the receipt's RFC 8785 form.
func (r Receipt) Hash() string {
	message, _ := r.Signed()
	return digest(message)
}

// Leaf returns the leaf hash that a log holds for the receipt.
func (r Receipt) Leaf() checkpoint.Hash { return checkpoint.LeafHash([]byte(r.Hash())) }

// Chain is a chain being written. Receipts[i] has sequence i+1.
type Chain struct {
	ID string
	// Key signs the next receipt.
	Key *Key
	// Time is the next receipt's. It begins as [Epoch].
	Time time.Time
	// Legacy writes version 0.1.0, signed with <, > and & escaped.
	Legacy   bool
	Receipts []Receipt
	// Hashes are the receipts' own, as signed.
	Hashes []string

	signers []*Key
}

// Epoch dates every receipt whose test names no other time. Dates decide whether a key was retired,
// so a second that passes between two receipts must not show in them.
var Epoch = time.Now().Truncate(time.Second)

// New returns a chain with no receipts.
func New(id string, key *Key) *Chain { return &Chain{ID: id, Key: key, Time: Epoch} }

// Add appends n receipts, each edited before it is signed.
func (c *Chain) Add(n int, edits ...Edit) *Chain {
	for range n {
		tree := c.draft()
		for _, edit := range edits {
			edit(tree)
		}
		c.sign(tree)
	}
	return c
}

// Rotate appends a receipt that hands over to next, which signs from then on.
func (c *Chain) Rotate(next *Key, edits ...Edit) *Chain {
	public := next.Public()
	c.Add(1, append([]Edit{Set("credentialSubject.keyRotation", map[string]any{
		"event_type": "key_rotated", "signed_with": "old", "old_algorithm": "ed25519", "new_algorithm": "ed25519",
		"old_key_fingerprint": c.Key.Fingerprint(), "new_key_fingerprint": next.Fingerprint(), "new_public_key": multibase(public[:]),
	})}, edits...)...)
	c.Key = next
	return c
}

// Close appends a terminal receipt. status is "complete", "interrupted" or empty.
func (c *Chain) Close(status string) *Chain {
	edits := []Edit{Set("credentialSubject.chain.terminal", true)}
	if status != "" {
		edits = append(edits, Set("credentialSubject.chain.status", status))
	}
	return c.Add(1, edits...)
}

// Fork returns a copy of the first n receipts. Adding to it writes a second
// history with the real key: a tail signed again.
func (c *Chain) Fork(n int) *Chain {
	fork := *c
	fork.Receipts, fork.Hashes, fork.signers = slices.Clone(c.Receipts[:n]), slices.Clone(c.Hashes[:n]), slices.Clone(c.signers[:n])
	if n < len(c.signers) {
		fork.Key = c.signers[n]
	}
	return &fork
}

func (c *Chain) draft() map[string]any {
	version := "0.5.0"
	if c.Legacy {
		version = "0.1.0"
	}
	var previous any
	if n := len(c.Hashes); n > 0 {
		previous = c.Hashes[n-1]
	}
	type object = map[string]any
	stamp, id := c.Time.UTC().Format(time.RFC3339), uuid()
	return object{
		"@context":     []string{"https://www.w3.org/ns/credentials/v2", "https://agentreceipts.ai/context/v2"},
		"id":           "urn:receipt:" + id,
		"type":         []string{"VerifiableCredential", "AgentReceipt"},
		"version":      version,
		"issuer":       object{"id": "did:agent:synthetic", "type": "SyntheticDaemon", "session_id": "00000000-0000-4000-8000-000000000000"},
		"issuanceDate": stamp,
		"credentialSubject": object{
			"principal": object{"id": "did:user:synthetic"},
			"action": object{
				"id": "act_" + id, "type": "mcp.synthetic.read_file", "tool_name": "read_file", "risk_level": "low",
				"timestamp": stamp, "parameters_hash": digest([]byte(id)), "idempotency_key": id[:18],
				"peer_credential": object{"platform": "linux", "pid": 4242, "uid": 1000, "gid": 1000, "exe_path": "/usr/bin/synthetic"},
			},
			"outcome": object{"status": "success", "response_hash": digest([]byte(stamp))},
			"chain":   object{"chain_id": c.ID, "sequence": len(c.Hashes) + 1, "previous_receipt_hash": previous},
		},
	}
}

func (c *Chain) sign(tree map[string]any) {
	message, err := jcs.Transform(encode(tree, false))
	must(err)
	if c.Legacy {
		message = encode(tree, true)
	}
	tree["proof"] = map[string]any{
		"type": "Ed25519Signature2020", "created": tree["issuanceDate"], "proofPurpose": "assertionMethod",
		"verificationMethod": "did:agent:synthetic#k1", "proofValue": multibase(ed25519.Sign(c.Key.private, message)),
	}
	c.Receipts, c.Hashes, c.signers = append(c.Receipts, encode(tree, c.Legacy)), append(c.Hashes, digest(message)), append(c.signers, c.Key)
}

func encode(value any, escapeHTML bool) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(escapeHTML)
	must(encoder.Encode(value))
	return bytes.TrimSpace(text.Bytes())
}

func uuid() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // it never fails
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func multibase(data []byte) string { return "u" + base64.RawURLEncoding.EncodeToString(data) }

// must stops at what only a mistake in a test can cause.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
