package custody

import (
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// authorization checks the precommit inside a receipt.
func (c *checker) authorization() {
	precommit := c.bundle.authorization
	if precommit == nil {
		return
	}
	signer, err := precommit.open("issuer", c.options.IssuerKeys)
	if !c.AddWith("authorization signature (issuer key)", "keyid "+printable.Short(signer), all(
		err, precommit.holds(authorizationType),
		need(signer == c.signer, "it was signed with key %s, but the receipt with %s", printable.Short(signer), printable.Short(c.signer)),
	)) {
		return
	}
	authorized := precommit.predicate()
	c.Add("authorization names this call", all(
		c.sameAs(authorized, path{"receiptId"}, path{"tool", "name"}, path{"request", "argsDigest"}, path{"agent", "id"}, path{"principal", "id"}),
		permitted(authorized),
	))
	if c.has("approval") || authorized.Get("approval").Exists() {
		c.authorizedApproval(authorized)
	}
	if c.has("operation") || authorized.Get("operation").Exists() {
		c.Add("authorization names this operation", all(c.sameOperation("the authorization", authorized), oneOf(authorized, "operation.status", "submitted")))
	}
	h := c.openHead(precommit)
	if !c.signedHead("authorization ", h) {
		return
	}
	c.inclusion("authorization ", h)
	detail, err := c.loggedAfter("authorization", h)
	c.AddWith("authorization logged before execution", detail, err)
}

func (c *checker) sameAs(authorized jsjson.Value, paths ...path) error {
	for _, p := range paths {
		if err := same(p.String(), "the authorization", authorized.Get(p...), "the receipt", c.signed.Get(p...)); err != nil {
			return withConsequence(err, "what was authorized is not what was done")
		}
	}
	return nil
}

func permitted(authorized jsjson.Value) error {
	return need(permits(authorized.Get("policy")), "the authorization's policy decision is %s, so it permits nothing", show(authorized.Get("policy", "decision")))
}

func (c *checker) authorizedApproval(authorized jsjson.Value) {
	record := authorized.Get("approval")
	c.Add("authorization carries this approval", all(
		need(record.Exists() && c.has("approval"), "only one of the authorization and the receipt has an approval"),
		c.sameAs(authorized, path{"approval", "envelope"}, path{"approval", "requiredApprovers"}, path{"approval", "fields"}),
	))
	if !c.forwarded() {
		return
	}
	checkedAt := record.Get("checkedAt")
	err := all(
		within("in the authorization", all(oneOf(authorized, "approval.status", "approved"), approvalRecordShape(authorized))),
		need(notAfter(c.signed.Get("timestamp"), checkedAt) && notAfter(checkedAt, c.signed.Get("approval", "checkedAt")),
			"the authorization checked the approval at %s, which is not between the call and the receipt's own check", show(checkedAt)),
		listsEnoughApprovers(record),
	)
	signed := record.Get("envelope")
	if signed.Equal(c.signed.Get("approval", "envelope")) {
		signed = c.capture.restored.Get("approval", "envelope")
	}
	const name = "authorization approval was valid"
	if isCommitment(signed) {
		c.AddWith(name, committedPrefix+"approval.envelope is withheld", all(err, c.mayWithholdApproval()))
		return
	}
	a, openErr := c.openApproval(signed, record)
	c.Add(name, all(err, openErr, a.signedByListed(record), a.inForce("checked", checkedAt)))
}

// loneAuthorization checks a precommit that no receipt encloses, and reports
// whether it reached the end.
func (c *checker) loneAuthorization() bool {
	var err error
	c.signer, err = c.bundle.openAsIssuer(c.options)
	if !c.AddWith("authorization signature (issuer key)", "keyid "+printable.Short(c.signer), all(err, c.bundle.holds(authorizationType))) ||
		!c.structure(callStructure) {
		return false
	}
	// What a reconciliation settles must be a granted operation. A file of its
	// own may be the precommit of any call.
	settled := c.bundle.leaf.Role == format.Original
	c.Add("authorization issued by the gateway", all(
		when(settled || c.kind() != egress, oneOf(c.signed, "issuer.kind", gateway, door)),
		c.bundle.signedAs("issuer", c.signer, c.signed.Get("issuer", "keyid")),
	))
	if !settled && c.options.RequireStrict {
		c.strictGateway()
	}
	if settled || c.has("operation") {
		c.Add("authorization operation is submitted", when(c.kind() != door, oneOf(c.signed, "operation.status", "submitted")))
	}
	c.Add("authorization permits the original call", all(permitted(c.signed), c.noPolicyErrors()))
	if !settled && c.kind() != gateway && !c.has("delegation") {
		c.claimedPrincipal()
	} else if g, err := c.openGrant(); c.AddWith("delegation signature (principal key)", g.detail(), err) {
		c.grantCovers(g, true, true)
	}
	c.AddWith("captured commitments are well formed", c.capture.all.detail(), c.capture.all.problem())
	c.arguments()
	if c.signedHead("", c.head) {
		c.inclusion("", c.head)
		c.logFile()
	}
	c.covered()
	return true
}
