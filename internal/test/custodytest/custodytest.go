// Package custodytest builds signed agent-custody bundles for tests. It writes
// them with encoding/json, and so shares no reading or checking code with the
// product. Keep integer-like names and U+2028 out of the values that it digests.
package custodytest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// Payload and predicate types.
const (
	StatementType     = "application/vnd.in-toto+json"
	DelegationType    = "application/vnd.agent-custody.delegation+json"
	ApprovalType      = "application/vnd.agent-custody.approval+json"
	UpstreamType      = "application/vnd.agent-custody.upstream+json"
	ReceiptType       = "https://agent-custody.dev/receipt/v0.2"
	authorizationType = "https://agent-custody.dev/authorization/v0.1"
)

// Bundle is a receipt or an authorization as it is saved.
type Bundle struct {
	Envelope  checkpoint.Envelope  `json:"envelope"`
	TreeHead  checkpoint.Envelope  `json:"treeHead"`
	Inclusion checkpoint.Inclusion `json:"inclusion"`
	// ID is the receipt id.
	ID string `json:"-"`
}

// Leaf returns the bundle's leaf hash.
func (b Bundle) Leaf() checkpoint.Hash { return checkpoint.LeafHash(Canon(b.Envelope)) }

// JSON returns the content of the bundle's file.
func (b Bundle) JSON() []byte { return append(marshal(b), '\n') }

// Waiting returns the content of the outbox entry that an issuer keeps until its log answers.
func (b Bundle) Waiting() []byte { return marshal(Object{"envelope": b.Envelope}) }

// Write saves the bundle as dir/<id>.json and returns that path.
func (b Bundle) Write(t testing.TB, dir string) string {
	t.Helper()
	path := filepath.Join(dir, b.ID+".json")
	if err := os.WriteFile(path, b.JSON(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// AppendFunc logs a leaf and returns the evidence to put in its bundle.
type AppendFunc func(leaf checkpoint.Hash) (treeHead checkpoint.Envelope, inclusion checkpoint.Inclusion)

// Log is a log in memory. Its Append method is an [AppendFunc].
type Log struct {
	Key *checkpoint.PrivateKey
	// ID is empty for an issuer's local log.
	ID     string
	Leaves naivetree.Leaves
}

// Append adds a leaf and signs the new head.
func (l *Log) Append(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
	l.Leaves = append(l.Leaves, leaf)
	head := checkpoint.Head{LogID: l.ID, Tree: l.Leaves.Tree(), Time: time.Now()}
	return errtest.Must(l.Key.SignTreeHead(head)), l.Leaves.Inclusion(len(l.Leaves) - 1)
}

// Issuer makes receipts. Its fields may be changed between them.
type Issuer struct {
	Key *checkpoint.PrivateKey
	// Principal signs the grant in a gateway's receipts.
	Principal *checkpoint.PrivateKey
	// Append is the issuer's local log, unless it is replaced.
	Append AppendFunc
	// Now is the time that receipts state.
	Now time.Time
}

// NewIssuer returns an issuer with new keys and an empty local log.
func NewIssuer() *Issuer {
	key := checkpoint.GenerateKey()
	local := &Log{Key: key}
	return &Issuer{Key: key, Principal: checkpoint.GenerateKey(), Append: local.Append, Now: time.Now()}
}

// SDKReceipt returns a new receipt that verifies with the issuer's key.
func (i *Issuer) SDKReceipt() Bundle { return i.Seal(i.SDK()) }

// GatewayReceipt returns a new precommitted receipt, which verifies with the
// issuer's and the principal's keys, and the authorization inside it.
func (i *Issuer) GatewayReceipt() (receipt, authorization Bundle) {
	predicate := i.Gateway()
	authorization = i.Authorize(predicate)
	return i.Seal(predicate.Set("authorization", authorization)), authorization
}

// Seal signs and logs a receipt with this predicate.
func (i *Issuer) Seal(predicate Object) Bundle {
	return i.SealStatement(Statement(ReceiptType, predicate))
}

// Authorize signs and logs the precommit for a receipt's predicate.
func (i *Issuer) Authorize(predicate Object) Bundle {
	predicate = predicate.Clone().Delete("session", "model", "execution", "authorization")
	return i.SealStatement(Statement(authorizationType, predicate))
}

// SealStatement signs and logs any statement.
func (i *Issuer) SealStatement(statement Object) Bundle {
	b := Bundle{Envelope: Sign(i.Key, StatementType, statement), ID: fmt.Sprint(statement.Get("predicate.receiptId"))}
	b.TreeHead, b.Inclusion = i.Append(b.Leaf())
	return b
}

// Statement wraps a predicate.
func Statement(predicateType string, predicate Object) Object {
	return Object{
		"_type": "https://in-toto.io/Statement/v1",
		"subject": []Object{{
			"name":   fmt.Sprintf("tool-call:%v:%v", predicate.Get("tool.name"), predicate["receiptId"]),
			"digest": Object{"sha256": predicate.Get("request.argsDigest")},
		}},
		"predicateType": predicateType,
		"predicate":     predicate,
	}
}

// At returns the time that lies offset after Now, as receipts write it.
func (i *Issuer) At(offset time.Duration) string {
	return i.Now.Add(offset).UTC().Format(checkpoint.TimeLayout)
}

// SDK returns the predicate of an executed call, with a new id and its values in clear.
func (i *Issuer) SDK() Object {
	args := Object{"order": "ord_1042", "amount": 1250, "currency": "EUR"}
	result := Object{"content": []Object{{"type": "text", "text": `{"refund":"ref_7731","status":"succeeded"}`}}}
	return Object{
		"receiptId": NewID(),
		"timestamp": i.At(0),
		"issuer":    Object{"kind": "sdk", "keyid": i.Key.Public().ID(), "version": "0.1.0"},
		"principal": Object{"id": "support-team", "provenance": "claimed"},
		"agent":     Object{"id": "support-agent", "provenance": "claimed"},
		"session":   Object{"id": nil, "toolUseId": nil, "provenance": "claimed"},
		"model":     Object{"id": nil, "provenance": "claimed"},
		"tool":      Object{"name": "orders.refund", "provenance": "claimed"},
		"request":   Object{"args": args, "argsDigest": Digest(args, nil), "provenance": "claimed"},
		"facts":     Object{},
		"policy":    nil,
		"execution": Object{"status": "executed", "result": result, "resultDigest": Digest(result, nil), "provenance": "claimed"},
	}
}

// Gateway returns the same call as a gateway sees it: granted, allowed, not yet precommitted.
func (i *Issuer) Gateway() Object {
	return i.SDK().
		Set("issuer.kind", "gateway").
		Set("principal.provenance", "attested").
		Set("principal.keyid", i.Principal.Public().ID()).
		Set("agent.provenance", "attested").
		Set("tool.provenance", "observed").
		Set("execution.provenance", "observed").
		Set("delegation", Object{"envelope": Sign(i.Principal, DelegationType, i.Grant()), "provenance": "attested"}).
		Set("policy", Object{
			"decision": "allow", "reasons": []string{"small-refunds"}, "errors": []string{},
			"policyDigest": Digest("permit small refunds", nil), "provenance": "observed",
		})
}

// Grant returns the payload of a grant for the call, good for an hour either side of Now.
func (i *Issuer) Grant() Object {
	return Object{
		"version": "0.1", "principal": "support-team", "agent": "support-agent",
		"scopes": []string{"orders.lookup", "orders.refund"}, "issuedAt": i.At(-time.Hour), "expiresAt": i.At(time.Hour),
	}
}

// NewID returns a random UUID.
func NewID() string {
	b := make([]byte, 16)
	rand.Read(b)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
