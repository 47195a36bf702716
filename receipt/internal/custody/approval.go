package custody

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// boundFields are the arguments that an approval repeats for its approver to read.
var boundFields = []string{"amount", "currency", "beneficiary"}

func approvalRecordShape(p jsjson.Value) error {
	isCount := func(v jsjson.Value) bool {
		n, _ := v.Int()
		return n == 1 || n == 2
	}
	isRenaming := func(v jsjson.Value) bool {
		return v.HasOnly(boundFields...) && each(v, optional(isName), "a name", boundFields...) == nil
	}
	return cmp.Or(
		oneOf(p, "approval.status", "approved", "denied"),
		each(p, isCount, "1 or 2", "approval.requiredApprovers"),
		each(p, isTime, "a time", "approval.checkedAt"),
		each(p, optional(isTime), "a time", "approval.consumedAt"),
		each(p, isStringList, "a list of key ids", "approval.approverKeyids"),
		each(p, optional(isRenaming), "argument names for amount, currency or beneficiary", "approval.fields"),
		oneOf(p, "approval.provenance", "observed"),
	)
}

func (c *checker) approval() {
	record := c.signed.Get("approval")
	if !record.Exists() {
		return
	}
	at, checkedAt, consumedAt := c.signed.Get("timestamp"), record.Get("checkedAt"), record.Get("consumedAt")
	approved := record.Get("status").Text() == "approved"
	c.Add("approval consistent with execution", when(c.forwarded(), all(
		need(approved, "the call was forwarded although its approval was denied"),
		need(notAfter(at, checkedAt) && notAfter(checkedAt, consumedAt),
			"the call (%s), the approval's check (%s) and its use (%s) must come in that order", show(at), show(checkedAt), show(consumedAt)),
	)))
	if !c.forwarded() || !approved {
		return
	}
	const signatures = "approval signatures (human keys)"
	if hidden := c.capture.reportOn("approval", "envelope"); hidden.problem() != nil || hidden.missing() {
		c.AddWith(signatures, hidden.detail(), all(hidden.problem(), c.mayWithholdApproval()))
		return
	}
	a, err := c.openApproval(c.capture.restored.Get("approval", "envelope"), record)
	c.AddWith(signatures, fmt.Sprintf("%d signed", len(a.signers)), all(err, listsEnoughApprovers(record), a.signedByListed(record)))
	if format.Failed(err) {
		return
	}
	c.Add("approval valid at forward time", all(a.inForce("checked", checkedAt), a.inForce("used", consumedAt)))
	if !consumedAt.Exists() {
		consumedAt = checkedAt
	}
	args := c.capture.part("request", "args")
	c.AddWith("approval payload binding", args.detail(), all(
		args.problem(),
		when(!args.missing(), all(c.boundBy(a.payload), a.inForce("used", consumedAt))),
	))
}

// mayWithholdApproval fails unless the arguments are withheld too. An approval holds their
// unsalted digest, which is the only reason to hide it.
func (c *checker) mayWithholdApproval() error {
	return need(len(c.capture.part("request", "args")) > 0,
		"the signed approval is withheld although the arguments are not, so nothing shows that anyone approved")
}

// signedApproval is what the approvers signed.
type signedApproval struct {
	payload jsjson.Value
	// signers is nil when no signature was tried.
	signers map[string]bool
}

func (c *checker) openApproval(v, record jsjson.Value) (signedApproval, error) {
	e := readEnvelope(v)
	a := signedApproval{payload: e.payload}
	if err := cmp.Or(approvalEnvelopeShape(v), e.payloadErr, e.hasType(approvalType), approvalShape(e.payload)); err != nil {
		return a, within("the signed approval is malformed", err)
	}
	if len(c.options.ApprovalKeys) == 0 {
		return a, format.NoKey("approval")
	}
	a.signers = e.signers(c.options.ApprovalKeys)
	return a, need(len(a.signers) >= requiredApprovers(record),
		"%d of the approval keys signed it, but the call needs %d", len(a.signers), requiredApprovers(record))
}

func requiredApprovers(record jsjson.Value) int {
	n, _ := record.Get("requiredApprovers").Int()
	return int(n)
}

func listsEnoughApprovers(record jsjson.Value) error {
	listed, _ := stringList(record.Get("approverKeyids"))
	distinct := len(setOf(listed))
	return need(distinct >= requiredApprovers(record), "the record lists %d distinct approvers, but the call needs %d", distinct, requiredApprovers(record))
}

func (a signedApproval) signedByListed(record jsjson.Value) error {
	for id := range record.Get("approverKeyids").Elements() {
		if a.signers != nil && !a.signers[id.Text()] {
			return fmt.Errorf("the record lists approver %s, but no approval key with that id signed", show(id))
		}
	}
	return nil
}

func (a signedApproval) inForce(event string, at jsjson.Value) error {
	from, until := a.payload.Get("issuedAt"), a.payload.Get("expiresAt")
	return need(notAfter(from, at) && before(at, until), "the approval was %s at %s, but runs from %s until %s", event, show(at), show(from), show(until))
}

func (c *checker) boundBy(approval jsjson.Value) error {
	args, principal := c.capture.restored.Get("request", "args"), c.signed.Get("principal", "id")
	if principal.IsNull() {
		principal = jsjson.String("")
	}
	matches := func(name string, call jsjson.Value) error {
		return same(name, "the approval", approval.Get(name), "the call", call)
	}
	err := all(matches("principal", principal), matches("agent", c.signed.Get("agent", "id")), matches("tool", c.signed.Get("tool", "name")))
	for _, field := range boundFields {
		err = all(err, matches(field, args.Get(cmp.Or(c.signed.Get("approval", "fields", field).Text(), field))))
	}
	return withConsequence(all(err, matches("argsDigest", jsjson.String(args.Digest(nil)))), "this is not the call that was approved")
}

func approvalEnvelopeShape(v jsjson.Value) error {
	if _, ok := canonicalBase64(v.Get("payload")); !ok || !v.HasOnly(envelopeMembers...) || v.Get("signatures").Len() == 0 {
		return errors.New("its envelope must have a payloadType, a payload in standard base64, signatures, and nothing else")
	}
	for s := range v.Get("signatures").Elements() {
		if sig, ok := canonicalBase64(s.Get("sig")); !ok || len(sig) != ed25519.SignatureSize || !s.HasOnly("keyid", "sig") || !isName(s.Get("keyid")) {
			return errors.New("each signature must have a keyid, a sig of 64 bytes in standard base64, and nothing else")
		}
	}
	return nil
}

func canonicalBase64(v jsjson.Value) ([]byte, bool) {
	raw, err := base64.StdEncoding.DecodeString(v.Text())
	return raw, err == nil && v.IsString() && base64.StdEncoding.EncodeToString(raw) == v.Text()
}

func approvalShape(p jsjson.Value) error {
	known := slices.Concat(boundFields, []string{"version", "approvalId", "principal", "agent", "tool", "argsDigest", "issuedAt", "expiresAt"})
	isInteger := func(v jsjson.Value) bool {
		_, ok := v.Int()
		return ok
	}
	return cmp.Or(
		need(p.HasOnly(known...), "its payload has a member that approvals do not have"),
		oneOf(p, "version", "0.1"),
		each(p, isUUID, "a UUID", "approvalId"),
		texts(p, "principal", "agent", "tool"),
		each(p, isDigest, "a digest", "argsDigest"),
		each(p, optional(isInteger), "a whole number", "amount"),
		each(p, optional(jsjson.Value.IsString), "text", "currency", "beneficiary"),
		need(before(p.Get("issuedAt"), p.Get("expiresAt")), "its expiresAt is not a time after its issuedAt"),
	)
}
