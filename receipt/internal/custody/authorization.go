package custody

import (
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// authorization checks the precommit inside a receipt.
func (r *checker) authorization() {
	precommit := r.bundle.authorization
	if precommit == nil {
		return
	}
	signer, err := precommit.open("issuer", r.options.IssuerKeys)
	if !r.AddWith("authorization signature (issuer key)", "keyid "+printable.Short(signer), all(
		err, precommit.holds(authorizationType),
		need(signer == r.signer, "it was signed with key %s, but the receipt with %s", printable.Short(signer), printable.Short(r.signer)),
	)) {
		return
	}
	authorized := precommit.predicate()
	r.Add("authorization names this call", all(
		r.sameAs(authorized, path{"receiptId"}, path{"tool", "name"}, path{"request", "argsDigest"}, path{"agent", "id"}, path{"principal", "id"}),
		permitted(authorized),
	))
	if r.has("approval") || authorized.Get("approval").Exists() {
		r.authorizedApproval(authorized)
	}
	if r.has("operation") || authorized.Get("operation").Exists() {
		r.Add("authorization names this operation", all(r.sameOperation("the authorization", authorized), oneOf(authorized, "operation.status", "submitted")))
	}
	h := r.openHead(precommit)
	if !r.signedHead("authorization ", h) {
		return
	}
	r.inclusion("authorization ", h)
	detail, err := r.loggedAfter("authorization", h)
	r.AddWith("authorization logged before execution", detail, err)
}

func (r *checker) sameAs(authorized jsjson.Value, paths ...path) error {
	for _, p := range paths {
		if err := same(p.String(), "the authorization", authorized.Get(p...), "the receipt", r.signed.Get(p...)); err != nil {
			return withConsequence(err, "what was authorized is not what was done")
		}
	}
	return nil
}

func permitted(authorized jsjson.Value) error {
	return need(permits(authorized.Get("policy")), "the authorization's policy decision is %s, so it permits nothing", show(authorized.Get("policy", "decision")))
}

func (r *checker) authorizedApproval(authorized jsjson.Value) {
	record := authorized.Get("approval")
	r.Add("authorization carries this approval", all(
		need(record.Exists() && r.has("approval"), "only one of the authorization and the receipt has an approval"),
		r.sameAs(authorized, path{"approval", "envelope"}, path{"approval", "requiredApprovers"}, path{"approval", "fields"}),
	))
	if !r.forwarded() {
		return
	}
	checkedAt := record.Get("checkedAt")
	err := all(
		within("in the authorization", all(oneOf(authorized, "approval.status", "approved"), approvalRecordShape(authorized))),
		need(notAfter(r.signed.Get("timestamp"), checkedAt) && notAfter(checkedAt, r.signed.Get("approval", "checkedAt")),
			"the authorization checked the approval at %s, which is not between the call and the receipt's own check", show(checkedAt)),
		listsEnoughApprovers(record),
	)
	signed := record.Get("envelope")
	if signed.Equal(r.signed.Get("approval", "envelope")) {
		signed = r.capture.restored.Get("approval", "envelope")
	}
	const name = "authorization approval was valid"
	if isCommitment(signed) {
		r.AddWith(name, committedPrefix+"approval.envelope is withheld", all(err, r.mayWithholdApproval()))
		return
	}
	a, openErr := r.openApproval(signed, record)
	r.Add(name, all(err, openErr, a.signedByListed(record), a.inForce("checked", checkedAt)))
}

// loneAuthorization checks a precommit that no receipt encloses, and reports
// whether it reached the end.
func (r *checker) loneAuthorization() bool {
	var err error
	r.signer, err = r.bundle.open("issuer", r.options.IssuerKeys)
	if !r.AddWith("authorization signature (issuer key)", "keyid "+printable.Short(r.signer), all(err, r.bundle.holds(authorizationType))) ||
		!r.structure(callStructure) {
		return false
	}
	// What a reconciliation settles must be a granted operation. A file of its
	// own may be the precommit of any call.
	settled := r.bundle.leaf.Role == format.Original
	r.Add("authorization issued by the gateway", all(
		when(settled || r.kind() != egress, oneOf(r.signed, "issuer.kind", gateway, door)),
		r.bundle.signedAs("issuer", r.signer, r.signed.Get("issuer", "keyid")),
	))
	if !settled && r.options.RequireStrict {
		r.strictGateway()
	}
	if settled || r.has("operation") {
		r.Add("authorization operation is submitted", when(r.kind() != door, oneOf(r.signed, "operation.status", "submitted")))
	}
	r.Add("authorization permits the original call", all(permitted(r.signed), r.noPolicyErrors()))
	if !settled && r.kind() != gateway && !r.has("delegation") {
		r.claimedPrincipal()
	} else if g, err := r.openGrant(); r.AddWith("delegation signature (principal key)", g.detail(), err) {
		r.grantCovers(g, true, true)
	}
	r.AddWith("captured commitments are well formed", r.capture.all.detail(), r.capture.all.problem())
	r.arguments()
	if r.signedHead("", r.head) {
		r.inclusion("", r.head)
		r.logFile()
	}
	return true
}
