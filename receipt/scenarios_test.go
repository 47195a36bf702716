package receipt_test

import (
	"errors"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

// scenario gives the checks that must fail and that must be left unchecked,
// in order and joined by "|". All others must pass.
type scenario struct {
	name             string
	build            step
	failing, skipped string
}

func passes(name string, list ...step) scenario { return scenario{name: name, build: steps(list...)} }

func fails(name, checks string, list ...step) scenario {
	return scenario{name: name, build: steps(list...), failing: checks}
}

func skips(name, checks string, list ...step) scenario {
	return scenario{name: name, build: steps(list...), skipped: checks}
}

func stranger() []checkpoint.PublicKey { return public(checkpoint.GenerateKey()) }

var zeros = strings.Repeat("0", 64)

var basicScenarios = []scenario{
	passes("sdk", sdk),
	passes("sdk denied", kind("sdk"), set("policy.decision", "deny"), status("denied")),
	fails("another issuer's key", "receipt signature (issuer key)", func(f *fixture) { f.options.IssuerKeys = stranger() }),
	fails("payload changed", "receipt signature (issuer key)", inBundle(func(f *fixture, b *custodytest.Bundle) { b.Envelope.Payload = f.SDKReceipt().Envelope.Payload })),
	fails("no signatures", "receipt signature (issuer key)", noIssuerKey, inBundle(func(_ *fixture, b *custodytest.Bundle) { b.Envelope.Signatures = []checkpoint.Signature{} })),
	skips("no issuer key", "receipt signature (issuer key)|issuer keyid matches signer|tree head signature", noIssuerKey),
	fails("another version", "receipt payload type", func(f *fixture) {
		f.editStatement = func(s object) { s.Set("predicateType", "https://agent-custody.dev/receipt/v0.1") }
	}),
	fails("policy absent", "structural parts in clear", drop("policy")),
	fails("unknown status", "structural parts in clear", status("done")),
	fails("fact with no tool", "structural parts in clear", set("facts.x", object{})),
	fails("tool withheld", "structural parts in clear", hide("tool.provenance")),
	fails("provenance withheld", "structural parts in clear", hide("request.provenance")),
	fails("fact's provenance withheld", "structural parts in clear", attestedFact, hide("facts.customer.provenance")),
	fails("path twice", "structural parts in clear", hide("model.id"), hide("model.id")),
	fails("empty path", "structural parts in clear", set("capture", object{"mode": "digest", "withheld": [][]string{{}}})),
	fails("unknown kind", "issuer kind is known", set("issuer.kind", "oracle")),
	fails("another keyid", "issuer keyid matches signer", set("issuer.keyid", zeros)),
	fails("attested with no grant", "principal is claimed, not attested", set("principal.provenance", "attested"), set("principal.keyid", zeros)),
	fails("arguments changed", "request args digest", set("request.args.amount", 1)),
	fails("subject with no digest", "request args digest", func(f *fixture) { f.editStatement = func(s object) { s.Set("subject", []object{{}}) } }),
	fails("result changed", "execution result digest", set("execution.result.content", "x")),
	fails("no result", "execution result digest", drop("execution.result")),

	passes("strict", gateway, strict, precommit),
	fails("not strict", "strict mode in force", gateway, strict, precommit, set("issuer.strict", "true")),
	fails("strict with no precommit", "strict: call precommitted before forwarding", gateway, strict),
	passes("observe mode", gateway, precommit, set("policy.decision", "deny"), set("policy.enforced", false)),
	fails("ran despite a deny", "policy decision consistent with execution", gateway, set("policy.decision", "deny")),
	fails("denied despite an allow", "policy decision consistent with execution", gateway, status("denied")),
	fails("policy errors", "no policy errors on an allow", gateway, set("policy.errors", []string{"x"})),
	fails("policy errors withheld", "no policy errors on an allow", gateway, hide("policy.errors")),

	fails("gateway with no grant", "gateway receipt carries a delegation", kind("gateway")),
	fails("gateway with no policy", "gateway receipt carries a policy decision", gateway, set("policy", nil)),
	passes("door", kind("door")),
	fails("door with no policy", "door receipt carries a policy decision", set("issuer.kind", "door")),
	passes("authz door", kind("door"), set("issuer.framework", "authz"), status("withheld")),
	fails("authz door that relayed", "door authz decided, relayed nothing", kind("door"), set("issuer.framework", "authz")),
	passes("guardian", kind("guardian"), status("withheld")),
	fails("guardian with no policy", "guardian receipt carries a policy decision|guardian decided, executed nothing", set("issuer.kind", "guardian")),
	passes("egress", egress),
	passes("egress to an address", egressTo("fd00::1", "[fd00::1]:443", "fd00:0::1")),
	fails("egress with no policy", "egress receipt carries a policy decision|authorization names this call", egress, set("policy", nil)),
	fails("egress misnamed", "egress destination observed", egress, set("tool.name", "example.com:443")),
	fails("egress for anyone", "egress relayed only for a checked agent", egress, set("agent.provenance", "claimed")),
	fails("egress with no precommit", "egress open committed before relaying", egress, func(f *fixture) { f.precommit = false }),
	fails("name led inside", "egress peer matches the destination", egressTo("example.com", "example.com:443", "::ffff:10.0.0.1")),
	fails("another address", "egress peer matches the destination", egressTo("203.0.113.7", "203.0.113.7:443", "203.0.113.8")),
}

const (
	badChain = "delegation signature (principal key)|delegation chain to the principal"
	// A did:key, and the same key in PEM.
	agentDID = "did:key:z6MkhFXUfjagfzGEX6dDiCV4RBmW9ZiN3KjrcP25Bi3i8ENE"
	agentPEM = "-----BEGIN PUBLIC KEY-----\nMCowBQYDK2VwAyEAKZGKXotgihv4gftAkwEIDscJ2V2hwISJCyM+WdPe0Ms=\n-----END PUBLIC KEY-----\n"
)

var grantScenarios = []scenario{
	passes("granted", gateway),
	skips("no principal key", "delegation signature (principal key)|delegation binds principal and agent", gateway, func(f *fixture) { f.options.PrincipalKeys = nil }),
	fails("another principal's key", "delegation signature (principal key)", gateway, func(f *fixture) { f.options.PrincipalKeys = stranger() }),
	fails("no scopes", "delegation signature (principal key)", gateway, grant("scopes", []string{})),
	fails("another agent", "delegation binds principal and agent", gateway, grant("agent", "other")),
	fails("another principal keyid", "delegation binds principal and agent", gateway, set("principal.keyid", zeros)),
	passes("last instant", gateway, setTime("timestamp", time.Hour)),
	passes("time with an offset", gateway, set("timestamp", "2000-01-01T00:00:00.000Z"), grant("issuedAt", "2000-01-01T02:00:00+02:00")),
	fails("expired", "delegation valid at receipt time", gateway, setTime("timestamp", time.Hour+time.Millisecond)),
	fails("out of scope", "executed tool within delegated scope", gateway, grant("scopes", []string{"orders.*"})),
	passes("refused out of scope and late", gateway, grant("scopes", []string{"x"}), setTime("timestamp", 2*time.Hour), status("withheld")),
	passes("chain of four", gateway, chain(4, nil)),
	fails("chain of five", badChain, gateway, chain(5, nil)),
	fails("child gains a scope", badChain, gateway, chain(2, object{"scopes": []string{"orders.refund", "orders.delete"}})),
	fails("child outlives parent", badChain, gateway, chain(2, object{"expiresAt": "2999-01-01T00:00:00Z"})),
	fails("child changes principal", badChain, gateway, chain(2, object{"principal": "other"})),
	fails("child signed by a stranger", badChain, gateway, chain(3, object{"signedByStranger": true})),
	passes("did:key agent", gateway, set("agent.id", agentDID), chain(2, object{"agent": agentDID, "agentKey": agentPEM})),
	fails("did:key of another key", badChain, gateway, chain(2, object{"agent": agentDID, "agentKey": stranger()[0]})),
	fails("did:key malformed", badChain, gateway, chain(2, object{"agent": agentDID + "0"})),
}

var captureScenarios = []scenario{
	passes("withheld", hideArgs, hideResult, hide("model.id")),
	passes("disclosed", hideArgs, hideResult, hide("model.id"), func(f *fixture) { f.disclosure["receiptId"] = f.predicate["receiptId"] }, disclose),
	passes("decrypted", hideArgs, decrypt),
	passes("another capture key", hideArgs, func(f *fixture) { f.options.CaptureKey = new(receipt.CaptureKey) }),
	fails("another receipt's disclosure", "disclosure names this receipt", func(f *fixture) { f.disclosure["receiptId"] = "x" }, disclose),
	fails("false arguments disclosed", "request args digest", hideArgs, misdisclose("request.args.$rest")),
	fails("clear argument changed", "request args digest", hideArgs, set("request.args.amount", 1), decrypt),
	fails("ciphertext moved", "request args digest", hideArgs, set("receiptId", custodytest.NewID()), decrypt),
	fails("no commitment", "request args digest", hideArgs, set("request.args.order", "x")),
	fails("commitment that is not listed", "request args digest", hideArgs, drop("capture")),
	fails("false result disclosed", "execution result digest", hideResult, misdisclose("execution.result.$rest")),
	fails("false model disclosed", "withheld model.id", hide("model.id"), misdisclose("model.id")),
	fails("rest cannot replace the status", "policy decision consistent with execution", gateway, set("policy.decision", "deny"),
		set("execution.$rest", object{"status": "denied"}), hide("execution.$rest"), disclose),

	passes("fact withheld", attestedFact, hide("facts.customer.value"), hide("facts.customer.args")),
	passes("fact disclosed", attestedFact, hide("facts.customer.value"), disclose),
	fails("false fact disclosed", "fact customer value|fact customer signature (upstream key)", attestedFact, hide("facts.customer.value"), misdisclose("facts.customer.value")),
	fails("false fact arguments", "fact customer args", attestedFact, hide("facts.customer.args"), misdisclose("facts.customer.args")),
	fails("fact changed", "fact customer signature (upstream key)", attestedFact, set("facts.customer.value.verified", false)),
	skips("fact with no key", "fact customer signature (upstream key)", attestedFact, func(f *fixture) { f.options.UpstreamKeys = nil }),

	passes("upstream signed", upstreamSigned),
	passes("upstream's result withheld", upstreamSigned, hideResult),
	passes("upstream's result disclosed", upstreamSigned, hideResult, hide("execution.upstream.envelope"), disclose),
	fails("upstream's envelope withheld", "upstream signature (upstream key)", upstreamSigned, hide("execution.upstream.envelope")),
	fails("another upstream", "upstream signature (upstream key)", upstreamSigned, func(f *fixture) { f.options.UpstreamKeys = stranger() }),
	fails("upstream signed another receipt", "upstream signature (upstream key)", upstreamSigned, set("receiptId", custodytest.NewID())),
	fails("upstream signed another result", "upstream signature (upstream key)", upstreamSigned, providerSays("x", "y")),
	fails("only _meta withheld", "upstream signature (upstream key)", upstreamSigned, providerSays("x", "y"), set("execution.result._meta", 1), hide("execution.result._meta")),
	passes("stripe", stripe(time.Minute)),
	passes("github", github),
	passes("delivery withheld", github, hide("execution.upstream.rawBody")),
	fails("stripe late", "upstream signature (provider secret)", stripe(302*time.Second)),
	fails("delivery changed", "upstream signature (provider secret)", github, set("execution.upstream.rawBody", webhookBody+" ")),
	fails("delivery about something else", "upstream signature (provider secret)", github, set("execution.upstream.bind", "data.other")),
	fails("delivery bound to null", "upstream signature (provider secret)", github, set("execution.upstream.bind", "data.none")),
	fails("the other provider's secret", "upstream signature (provider secret)", stripe(0), github, func(f *fixture) { f.options.GitHubSecret = "" }),
}

var approvalScenarios = []scenario{
	passes("approved", approved, precommit),
	passes("approval denied", approved, set("approval.status", "denied"), status("withheld")),
	passes("approval withheld", approved, hideArgs, hide("approval.envelope"), precommit),
	passes("approval disclosed", approved, hideArgs, hide("approval.envelope"), precommit, disclose),
	passes("field renamed", gateway, approval(object{"beneficiary": "ord_1042"}), set("approval.fields", object{"beneficiary": "order"})),
	skips("no approval key", "approval signatures (human keys)|authorization approval was valid", approved, precommit, func(f *fixture) { f.options.ApprovalKeys = nil }),
	fails("three approvers", "structural parts in clear", approved, set("approval.requiredApprovers", 3)),
	fails("ran unapproved", "approval consistent with execution", approved, set("approval.status", "denied")),
	fails("never consumed", "approval consistent with execution|approval valid at forward time", approved, drop("approval.consumedAt")),
	fails("one approver twice", "approval signatures (human keys)", approved, func(f *fixture) { f.options.ApprovalKeys = public(f.approvers[0], f.approvers[0]) }),
	fails("a stranger listed", "approval signatures (human keys)", approved, set("approval.approverKeyids", []string{"a", "b"})),
	fails("nobody listed", "approval signatures (human keys)", approved, set("approval.approverKeyids", []string{})),
	fails("unknown member", "approval signatures (human keys)", gateway, approval(object{"note": "x"})),
	fails("approval alone withheld", "approval signatures (human keys)", approved, hide("approval.envelope")),
	fails("used at expiry", "approval valid at forward time|approval payload binding", approved, setTime("approval.consumedAt", time.Minute)),
	fails("another amount", "approval payload binding", gateway, approval(object{"amount": 12})),
	fails("other arguments", "approval payload binding", gateway, approval(object{"argsDigest": zeros})),
	fails("fewer approvers authorized", "authorization carries this approval", approved, precommit, inAuthorization("approval.requiredApprovers", 1)),
	fails("authorized while denied", "authorization approval was valid", approved, precommit, inAuthorization("approval.status", "denied")),
}

func signHead(key *checkpoint.PrivateKey, b *custodytest.Bundle, logID string) {
	head := must(b.TreeHead.UnverifiedHead())
	head.LogID = logID
	b.TreeHead = must(key.SignTreeHead(head))
}

func issuerSignsHead(f *fixture, b *custodytest.Bundle) { signHead(f.Key, b, f.log.ID) }
func damageProof(_ *fixture, b *custodytest.Bundle)     { b.Inclusion.Hashes[0][0]++ }

var logScenarios = []scenario{
	passes("remote log", gateway, precommit, remoteLog, withLogFile),
	fails("issuer signs for the log", "tree head signature", remoteLog, inBundle(issuerSignsHead)),
	fails("issuer signs for a log named by id alone", "tree head signature", remoteLog, inBundle(issuerSignsHead),
		func(f *fixture) { f.trust(receipt.HeadTrust{AllowIssuer: true, LogID: f.log.ID}) }),
	fails("log key is the issuer's", "tree head signature", func(f *fixture) { f.trust(receipt.HeadTrust{LogKeys: public(f.Key)}) }),
	fails("log key not given", "tree head signature", remoteLog, func(f *fixture) { f.options.TrustHead = nil }),
	fails("head refused", "tree head signature", func(f *fixture) { f.trust(receipt.HeadTrust{AllowIssuer: true, Refusal: errors.New("no")}) }),
	skips("nobody trusted", "tree head signature", func(f *fixture) { f.trust(receipt.HeadTrust{}) }),
	passes("local log set aside", gateway, precommit, func(f *fixture) { f.trust(receipt.HeadTrust{AllowIssuer: true, LocalLog: true, LogID: "x"}) }),
	fails("named log set aside", "tree head signature", remoteLog, inBundle(issuerSignsHead),
		func(f *fixture) { f.trust(receipt.HeadTrust{AllowIssuer: true, LocalLog: true}) }),
	fails("head of another type", "tree head signature|log inclusion proof", inBundle(func(f *fixture, b *custodytest.Bundle) {
		b.TreeHead = must(f.Key.SignEnvelope("text/plain", must(b.TreeHead.UnverifiedPayload())))
		damageProof(f, b)
	})),
	fails("another log id", "tree head names the expected log", remoteLog, func(f *fixture) { f.log.ID = "other" }),
	fails("no log id", "tree head names the expected log", remoteLog, func(f *fixture) { f.log.ID = "" }),
	fails("another size", "tree head matches inclusion proof size|log inclusion proof", inBundle(func(_ *fixture, b *custodytest.Bundle) { b.Inclusion.TreeSize++ })),
	fails("another receipt's proof", "log inclusion proof", inBundle(func(f *fixture, b *custodytest.Bundle) {
		other := f.SDKReceipt()
		b.TreeHead, b.Inclusion = other.TreeHead, other.Inclusion
	})),
	fails("short log file", "log file root matches tree head", func(f *fixture) { f.giveLogFile(f.log.Leaves...) }),
	fails("another log file", "log file root matches tree head", func(f *fixture) { f.giveLogFile(make([]checkpoint.Hash, 5)...) }),

	fails("precommit by another issuer", "authorization signature (issuer key)", gateway, precommit, inPrecommit(func(f *fixture, b *custodytest.Bundle) {
		other := checkpoint.GenerateKey()
		f.options.IssuerKeys = public(f.Key, other)
		b.Envelope = must(other.SignEnvelope(custodytest.StatementType, must(b.Envelope.UnverifiedPayload())))
	})),
	fails("a receipt as precommit", "authorization signature (issuer key)", gateway, func(f *fixture) { f.predicate.Set("authorization", f.Seal(f.predicate)) }),
	fails("precommit of another call", "authorization names this call", gateway, precommit, inAuthorization("request.argsDigest", zeros)),
	fails("precommit of a deny", "authorization names this call", gateway, precommit, inAuthorization("policy.decision", "deny")),
	fails("issuer signs the precommit's head", "authorization tree head signature", gateway, precommit, remoteLog, inPrecommit(issuerSignsHead)),
	fails("precommit with no proof", "authorization tree head signature", gateway, precommit, inPrecommit(func(_ *fixture, b *custodytest.Bundle) { b.Inclusion.Hashes = nil })),
	fails("precommit in another tenant", "authorization tree head names the expected log|authorization logged before execution", gateway, precommit, remoteLog,
		inPrecommit(func(f *fixture, b *custodytest.Bundle) { signHead(f.log.Key, b, "other") })),
	fails("precommit not logged", "authorization log inclusion proof", gateway, precommit, inPrecommit(damageProof)),
	fails("precommit logged later", "authorization logged before execution", gateway, precommit, inPrecommit(func(f *fixture, _ *custodytest.Bundle) { f.log.Leaves = nil })),

	passes("lone authorization", gateway, strict, alone),
	passes("lone egress authorization", egress, alone),
	passes("lone operation", operation, hideArgs, alone, decrypt),
	fails("lone, another key", "authorization signature (issuer key)", gateway, alone, func(f *fixture) { f.options.IssuerKeys = stranger() }),
	fails("lone, from an sdk", "authorization issued by the gateway", kind("sdk"), alone),
	fails("lone, already pending", "authorization operation is submitted", operation, alone, set("operation.status", "pending")),
	fails("lone, denied", "authorization permits the original call", gateway, alone, set("policy.decision", "deny")),
	fails("lone, no grant", "delegation signature (principal key)", kind("gateway"), alone),
	fails("lone, out of scope", "executed tool within delegated scope", gateway, alone, grant("scopes", []string{"x"})),
	fails("lone, no commitment", "captured commitments are well formed|request args digest", gateway, hideArgs, alone, set("request.args.order", 1)),
	fails("lone, not logged", "log inclusion proof", gateway, alone, inPrecommit(damageProof)),
}

const (
	badOriginal = "reconciliation original evidence verifies"
	badLink     = "reconciliation links the original operation"
)

var operationScenarios = []scenario{
	passes("operation", operation),
	passes("retry withheld", operation, set("operation.originalReceiptId", custodytest.NewID()), status("withheld")),
	fails("operation malformed", "structural parts in clear", operation, set("operation.budget.currency", "eur")),
	fails("operation claimed", "operation observed by gateway", operation, set("operation.provenance", "claimed")),
	fails("retry ran", "operation names this original receipt", operation, set("operation.originalReceiptId", custodytest.NewID())),
	fails("confirmed at once", "operation awaits provider reconciliation", operation, set("operation.status", "confirmed"), inAuthorization("operation.status", "submitted")),
	fails("operation with no precommit", "operation carries committed authorization", operation, func(f *fixture) { f.precommit = false }),
	fails("another operation authorized", "authorization names this operation", operation, inAuthorization("operation.budget.id", "other")),

	passes("reconciled", reconciliation),
	passes("reconciled in a remote log", operation, remoteLog, reconcile),
	passes("authorization reconciled", operation, alone, reconcile),
	passes("provider's answer withheld", reconciliation, providerSays("canceled", ""), hideResult),
	fails("lookup ambiguous", "structural parts in clear", reconciliation, set("reconciliation.lookup.failed", []string{"succeeded"})),
	fails("original fails", "reconciliation original execution result digest|"+badOriginal, operation, set("execution.resultDigest", zeros), reconcile),
	fails("original forged", badOriginal, reconciliation, set("reconciliation.original.envelope.signatures", []object{{"keyid": zeros}})),
	fails("original malformed", "reconciliation original bundle is well formed|"+badOriginal+"|reconciliation logged after original",
		reconciliation, set("reconciliation.original.inclusion", object{})),
	fails("original is a reconciliation", badOriginal+"|"+badLink, reconciliation, reconcile),
	fails("another budget", badLink, reconciliation, set("operation.budget.id", "other")),
	fails("dated before the original", badLink, reconciliation, setTime("timestamp", -time.Second)),
	fails("another lookup", "reconciliation lookup matches authorization", reconciliation, set("reconciliation.lookup.tool", "other")),
	fails("other lookup arguments", "reconciliation lookup args match request", reconciliation, set("request.args", object{}), set("request.argsDigest", custodytest.Digest(object{}, nil))),
	fails("logged before the original", "reconciliation logged after original", reconciliation, func(f *fixture) { f.log.Leaves = nil }),
	fails("outcome claimed", "reconciliation records a terminal provider outcome", reconciliation, set("execution.provenance", "claimed")),
	fails("provider disagrees", "reconciliation provider status", reconciliation, providerSays("canceled", idempotencyKey)),
	fails("provider means another operation", "reconciliation provider status", reconciliation, providerSays("succeeded", zeros)),
}
