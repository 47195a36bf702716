package custody

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

var (
	currencyPattern = regexp.MustCompile(`^[A-Z]{3}$`)
	periodPattern   = regexp.MustCompile(`^\d{4}-\d{2}-\d{2}$`)
)

func isLabel(v jsjson.Value) bool { return hasLength(v, 128) }

func operationShape(p jsjson.Value) error {
	return cmp.Or(
		objects(p, "operation"),
		each(p, isUUID, "a UUID", "operation.originalReceiptId"),
		each(p, optional(isUUID), "a UUID", "operation.id"),
		each(p, isDigest, "64 hex characters", "operation.idempotencyKey", "operation.lookupDigest"),
		oneOf(p, "operation.status", "submitted", "pending", "confirmed", "failed", "unknown"),
		each(p, isLabel, "1 to 128 characters", "operation.budget.id"),
		each(p, matching(currencyPattern), "three capitals", "operation.budget.currency"),
		each(p, matching(periodPattern), "a date", "operation.budget.period"),
	)
}

func isOpen(operation jsjson.Value) bool {
	return isOneOf(operation.Get("status"), "submitted", "pending", "unknown")
}

// sameOperation compares the receipt's operation with that of another predicate.
func (c *checker) sameOperation(name string, other jsjson.Value) error {
	ours, theirs := c.signed.Get("operation"), other.Get("operation")
	members := []string{"idempotencyKey", "lookupDigest", "originalReceiptId", "budget"}
	if ours.Get("id").IsString() && theirs.Get("id").IsString() {
		members = append(members, "id")
	}
	err := all(need(ours.Exists(), "the receipt has no operation"), within(name, operationShape(other)))
	for _, member := range members {
		err = all(err, same("operation's "+member, "the receipt", ours.Get(member), name, theirs.Get(member)))
	}
	return err
}

func (c *checker) operation() {
	operation := c.signed.Get("operation")
	if !operation.Exists() {
		return
	}
	c.Add("operation observed by gateway", all(c.issuedByGateway(), oneOf(c.signed, "operation.provenance", "observed")))
	if c.has("reconciliation") {
		return
	}
	original, status := operation.Get("originalReceiptId"), operation.Get("status")
	retry := !original.Equal(c.signed.Get("receiptId"))
	refused := c.status() == "withheld" || c.status() == "denied"
	c.Add("operation names this original receipt", need(!retry || c.status() == "withheld",
		"this repeats the operation of receipt %s, but its status is %s, not withheld, so the operation may have run twice", show(original), c.status()))
	c.Add("operation awaits provider reconciliation", need(retry || isOpen(operation) || refused && status.Text() == "failed",
		"the operation is called %s, which only a reconciliation with the provider can show", show(status)))
	c.Add("operation carries committed authorization", need(refused || c.has("authorization"),
		"the operation went out with no authorization logged before it"))
}

const originalPrefix = string(format.Original) + " "

func reconciliationShape(p jsjson.Value) error {
	isPath := func(v jsjson.Value) bool {
		return hasLength(v, 512) && !slices.Contains(strings.Split(v.Text(), "."), "")
	}
	isLabels := func(v jsjson.Value) bool {
		return v.IsArray() && v.Len() > 0 && !v.Any(func(e jsjson.Value) bool { return !isLabel(e) })
	}
	p = p.Get("reconciliation")
	confirming, _ := stringList(p.Get("lookup", "confirmed"))
	failing, _ := stringList(p.Get("lookup", "failed"))
	confirms := setOf(confirming)
	return within("reconciliation", cmp.Or(
		objects(p, "original.envelope", "original.treeHead", "original.inclusion", "lookup.args"),
		each(p, isName, "a name", "lookup.tool"),
		each(p, isPath, "a dotted path", "lookup.statusPath", "lookup.identityPath"),
		each(p, isLabels, "a list of statuses", "lookup.confirmed", "lookup.failed"),
		need(!slices.ContainsFunc(failing, func(status string) bool { return confirms[status] }), "lookup counts one status as both confirmed and failed"),
	))
}

func (c *checker) reconciliation() {
	original := c.bundle.original
	if original == nil {
		return
	}
	c.Add("reconciliation original evidence verifies", c.verifyOriginal(original))
	c.Add("reconciliation links the original operation", c.linksTo(original.predicate()))
	lookup := c.signed.Get("reconciliation", "lookup")
	c.Add("reconciliation lookup matches authorization", withConsequence(
		same("lookup's digest", "the receipt", jsjson.String(lookup.Digest(nil)), "the original", original.predicate().Get("operation", "lookupDigest")),
		"the provider was not asked the question that was fixed beforehand"))
	args := c.capture.part("request", "args")
	c.AddWith("reconciliation lookup args match request", args.detail(), all(args.problem(), when(!args.missing(),
		same("set of arguments", "the request", c.capture.restored.Get("request", "args"), "the lookup", lookup.Get("args")))))
	earlier := c.openHead(original)
	detail, err := c.loggedAfter("original", earlier)
	c.AddWith("reconciliation logged after original", detail, all(
		within("the original's tree head", earlier.err), within("the receipt's tree head", c.head.err), err))
	c.Add("reconciliation records a terminal provider outcome", withConsequence(all(
		oneOf(c.signed, "operation.status", "confirmed", "failed"),
		oneOf(c.signed, "execution.status", "executed"),
		oneOf(c.signed, "execution.provenance", "observed"),
	), "this receipt settles nothing"))
	result := c.capture.part("execution", "result")
	c.AddWith("reconciliation provider status", result.detail(), all(result.problem(), when(!c.capture.resultHidden(), c.providerAgrees(lookup))))
}

// verifyOriginal lists the original's own checks, and returns their verdict.
func (c *checker) verifyOriginal(original *bundle) error {
	if _, err := original.open("issuer", c.options.IssuerKeys); format.Failed(err) {
		return within("the original", err)
	}
	if original.predicate().Get("reconciliation").Exists() {
		return errors.New("the original is itself a reconciliation")
	}
	if err := original.malformed(); err != nil {
		c.Add("reconciliation original bundle is well formed", err)
		return errors.New("the original is malformed")
	}
	options := c.options
	options.Disclosure = nil // it mirrors this receipt, not the original
	inner := newChecker(original, options)
	if original.payload.Get("predicateType").Text() == receiptType {
		inner.receipt()
	} else {
		inner.loneAuthorization()
	}
	for _, check := range inner.Checks {
		check.Name = originalPrefix + check.Name
		c.Checks = append(c.Checks, check)
	}
	for _, remark := range inner.Remarks {
		c.Remark("in the original, " + remark)
	}
	status := inner.Status()
	return all(
		need(status != format.Fail, "the original fails a check above"),
		when(status == format.NotChecked, format.Unchecked("a check of the original could not be made")),
	)
}

func (c *checker) linksTo(original jsjson.Value) error {
	operation := original.Get("operation")
	err := all(
		c.sameOperation("the original", original),
		need(isOpen(operation), "the original's operation is already %s", show(operation.Get("status"))),
		need(operation.Get("originalReceiptId").Equal(original.Get("receiptId")), "the original is only a retry of its operation"),
		need(!c.signed.Get("receiptId").Equal(original.Get("receiptId")), "the receipt has the same id as its original"),
	)
	for _, p := range []path{{"principal"}, {"agent"}, {"tool"}, {"delegation"}, {"issuer", "keyid"}} {
		err = all(err, same(p.String(), "the receipt", c.signed.Get(p...), "the original", original.Get(p...)))
	}
	return all(err, need(notAfter(original.Get("timestamp"), c.signed.Get("timestamp")), "the receipt is dated before its original"))
}

func (c *checker) providerAgrees(lookup jsjson.Value) error {
	result, operation := c.capture.restored.Get("execution", "result"), c.signed.Get("operation")
	var text string
	for item := range result.Get("content").Elements() {
		if item.Get("type").Text() == "text" {
			text = item.Get("text").Text()
			break
		}
	}
	answer, err := jsjson.Parse(text)
	status := atDotted(answer, lookup.Get("statusPath").Text())
	accepted, _ := stringList(lookup.Get(operation.Get("status").Text()))
	return all(
		need(!result.Get("isError").IsTrue(), "the provider answered the lookup with an error"),
		need(err == nil, "the provider's answer has no JSON text"),
		need(isOneOf(status, accepted...), "the provider says %s, which does not mean %s", show(status), show(operation.Get("status"))),
		withConsequence(same("idempotency key", "the provider's answer", atDotted(answer, lookup.Get("identityPath").Text()), "the operation", operation.Get("idempotencyKey")),
			"the answer is about another operation"),
	)
}
