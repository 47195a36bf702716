package custody

import (
	"cmp"
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Issuer kinds.
const (
	gateway  = "gateway"
	sdk      = "sdk"
	door     = "door"
	egress   = "egress"
	guardian = "guardian"
)

// checker is one pass over a bundle's checks.
type checker struct {
	format.Report
	bundle  *bundle
	options format.Options
	// signed is the predicate as its issuer wrote it. Whatever must be in clear
	// is read from here, so that no restored value can stand in for it.
	signed jsjson.Value
	// signer is the id of the issuer key that opened the bundle, or empty.
	signer string
	// capture and head are set once the structure has passed its check.
	capture *capture
	head    head
}

func newChecker(b *bundle, options format.Options) *checker {
	return &checker{bundle: b, options: options, signed: b.predicate()}
}

func (b *bundle) check(options format.Options) format.Result {
	r := newChecker(b, options)
	checks := r.receipt
	if b.isAuthorization() {
		checks = r.loneAuthorization
		r.Remark("this is an authorization alone: it shows that a call was permitted, not that it ran")
	}
	if b.repeats {
		r.Remark("an object in this file names a member twice: the last one counts here, but other tools may show the first")
	}
	if checks() {
		r.Statement, r.Summary = b.payload.Append(nil, jsjson.AsWritten), r.summary()
	}
	r.SignatureVerified = r.signer != ""
	return r.Result
}

// receipt runs a receipt's checks, and reports whether it reached the end.
func (r *checker) receipt() bool {
	var err error
	r.signer, err = r.bundle.open("issuer", r.options.IssuerKeys)
	if !r.AddWith("receipt signature (issuer key)", "keyid "+printable.Short(r.signer), err) ||
		!r.Add("receipt payload type", r.bundle.holds(receiptType)) ||
		!r.structure(receiptStructure) {
		return false
	}
	r.issuer()
	r.strictMode()
	r.operation()
	r.rulesOfKind()
	r.delegation()
	r.disclosureID()
	r.arguments()
	r.approval()
	r.facts()
	r.result()
	r.otherWithheld()
	r.upstream()
	r.policy()
	r.reconciliation()
	r.authorization()
	r.log()
	return true
}

// holds fails unless the bundle is a statement with this predicate type.
func (b *bundle) holds(predicateType string) error {
	got := b.payload.Get("predicateType")
	return all(
		b.hasType(statementType),
		need(got.Text() == predicateType, "the statement's predicateType is %s, not %s", show(got), predicateType),
	)
}

func (r *checker) structure(rules func(predicate jsjson.Value) error) bool {
	paths, err := readWithheldPaths(r.signed.Get("capture"))
	if !r.Add("structural parts in clear", withConsequence(all(err, rules(r.signed)), "the other checks cannot be made")) {
		return false
	}
	r.capture = restore(r.signed, paths, r.options)
	r.head = r.openHead(r.bundle)
	return true
}

func (r *checker) issuer() {
	kind := r.signed.Get("issuer", "kind")
	detail := kind.Text()
	if framework := r.signed.Get("issuer", "framework").Text(); framework != "" {
		detail += " / " + framework
	}
	r.AddWith("issuer kind is known", detail, need(kindProves[kind.Text()] != "",
		"the issuer's kind is %s, whose rules are not known here", show(kind)))
	r.Add("issuer keyid matches signer", r.bundle.signedAs("issuer", r.signer, r.signed.Get("issuer", "keyid")))
}

// signedAs fails unless named is the signer. When no key was given there is no
// signer, but it can still fail an id that no signature names.
func (e envelope) signedAs(role, signer string, named jsjson.Value) error {
	if signer == "" {
		return all(need(e.claimsSigner(named.Text()), "the %s key is said to be %s, but no signature names that key", role, show(named)), format.NoKey(role))
	}
	return need(named.Text() == signer, "the %s key is said to be %s, but the key that signed is %s", role, show(named), signer)
}

func (r *checker) strictMode() {
	if !r.options.RequireStrict {
		return
	}
	r.strictGateway()
	r.Add("strict: call precommitted before forwarding", need(!r.forwarded() || r.has("authorization") || r.has("reconciliation"),
		"the call was forwarded with no authorization logged before it"))
}

func (r *checker) strictGateway() {
	r.Add("strict mode in force", all(
		r.issuedByGateway(),
		need(r.signed.Get("issuer", "strict").IsTrue(), "the gateway does not say that it ran in strict mode"),
	))
}

func (r *checker) issuedByGateway() error {
	return need(r.kind() == gateway, "the issuer's kind is %s, not gateway", show(r.signed.Get("issuer", "kind")))
}

func (r *checker) policy() {
	policy := r.signed.Get("policy")
	if policy.IsNull() {
		return
	}
	decision := policy.Get("decision").Text()
	detail := decision + " -> " + r.status()
	if decision == "deny" && permits(policy) {
		detail += " (observe mode: the deny was not enforced)"
	}
	r.AddWith("policy decision consistent with execution", detail, need(permits(policy) == (r.status() != "denied"),
		"%s: the call's status contradicts the policy's decision", detail))
	r.Add("no policy errors on an allow", r.noPolicyErrors())
}

// permits reports an allow, or a deny that was only recorded.
func permits(policy jsjson.Value) bool {
	decision := policy.Get("decision").Text()
	return decision == "allow" || decision == "deny" && policy.Get("enforced").IsFalse()
}

func (r *checker) noPolicyErrors() error {
	if r.signed.Get("policy", "decision").Text() != "allow" {
		return nil
	}
	errs := r.capture.restored.Get("policy", "errors")
	return all(
		need(!errs.IsArray() || errs.Len() == 0, "the policy allowed the call although its evaluation had errors: %s", show(errs)),
		need(!isCommitment(r.signed.Get("policy", "errors")), "the policy allowed the call although it had errors, which are withheld"),
	)
}

func (r *checker) has(member string) bool { return r.signed.Get(member).Exists() }
func (r *checker) kind() string           { return r.signed.Get("issuer", "kind").Text() }
func (r *checker) status() string         { return r.signed.Get("execution", "status").Text() }
func (r *checker) ran() bool              { return r.status() == "executed" || r.status() == "failed" }
func (r *checker) forwarded() bool        { return r.ran() || r.status() == "error" }

func receiptStructure(p jsjson.Value) error {
	return cmp.Or(
		callStructure(p),
		objects(p, "session", "model"),
		oneOf(p, "execution.status", "executed", "failed", "denied", "withheld", "error"),
		each(p, optional(jsjson.Value.IsString), "text", "execution.upstream.provider"),
		when(p.Get("authorization").Exists(), objects(p, "authorization.envelope", "authorization.treeHead", "authorization.inclusion")),
		when(p.Get("reconciliation").Exists(), reconciliationShape(p)),
	)
}

// callStructure holds the rules that a receipt shares with an authorization.
func callStructure(p jsjson.Value) error {
	return cmp.Or(
		need(p.IsObject(), "the statement has no predicate object"),
		texts(p, "receiptId", "timestamp", "tool.name", "request.argsDigest"),
		objects(p, "issuer", "principal", "agent", "request.args", "facts"),
		when(p.Get("principal", "provenance").Text() == "attested", texts(p, "principal.keyid")),
		when(!p.Get("policy").IsNull(), cmp.Or(
			each(p, jsjson.Value.IsObject, "an object or null", "policy"),
			oneOf(p, "policy.decision", "allow", "deny"),
			each(p, jsjson.Value.IsArray, "a list", "policy.reasons"),
			texts(p, "policy.policyDigest"),
		)),
		factsShape(p.Get("facts")),
		each(p, optional(jsjson.Value.IsObject), "an object", "consumed"),
		when(p.Get("delegation").Exists(), objects(p, "delegation.envelope")),
		when(p.Get("approval").Exists(), approvalRecordShape(p)),
		when(p.Get("operation").Exists(), operationShape(p)),
	)
}

func factsShape(facts jsjson.Value) error {
	for _, fact := range facts.Members() {
		if !fact.Value.Get("tool").IsString() {
			return fmt.Errorf("%s is not an object that names its tool", path{"facts", fact.Name})
		}
	}
	return nil
}
