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
func (r *checker) sameOperation(name string, other jsjson.Value) error {
	ours, theirs := r.signed.Get("operation"), other.Get("operation")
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

func (r *checker) operation() {
	operation := r.signed.Get("operation")
	if !operation.Exists() {
		return
	}
	r.Add("operation observed by gateway", all(r.issuedByGateway(), oneOf(r.signed, "operation.provenance", "observed")))
	if r.has("reconciliation") {
		return
	}
	original, status := operation.Get("originalReceiptId"), operation.Get("status")
	retry := !original.Equal(r.signed.Get("receiptId"))
	refused := r.status() == "withheld" || r.status() == "denied"
	r.Add("operation names this original receipt", need(!retry || r.status() == "withheld",
		"this repeats the operation of receipt %s, but its status is %s, not withheld, so the operation may have run twice", show(original), r.status()))
	r.Add("operation awaits provider reconciliation", need(retry || isOpen(operation) || refused && status.Text() == "failed",
		"the operation is called %s, which only a reconciliation with the provider can show", show(status)))
	r.Add("operation carries committed authorization", need(refused || r.has("authorization"),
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

func (r *checker) reconciliation() {
	original := r.bundle.original
	if original == nil {
		return
	}
	r.Add("reconciliation original evidence verifies", r.verifyOriginal(original))
	r.Add("reconciliation links the original operation", r.linksTo(original.predicate()))
	lookup := r.signed.Get("reconciliation", "lookup")
	r.Add("reconciliation lookup matches authorization", withConsequence(
		same("lookup's digest", "the receipt", jsjson.String(lookup.Digest(nil)), "the original", original.predicate().Get("operation", "lookupDigest")),
		"the provider was not asked the question that was fixed beforehand"))
	args := r.capture.part("request", "args")
	r.AddWith("reconciliation lookup args match request", args.detail(), all(args.problem(), when(!args.missing(),
		same("set of arguments", "the request", r.capture.restored.Get("request", "args"), "the lookup", lookup.Get("args")))))
	earlier := r.openHead(original)
	detail, err := r.loggedAfter("original", earlier)
	r.AddWith("reconciliation logged after original", detail, all(
		within("the original's tree head", earlier.err), within("the receipt's tree head", r.head.err), err))
	r.Add("reconciliation records a terminal provider outcome", withConsequence(all(
		oneOf(r.signed, "operation.status", "confirmed", "failed"),
		oneOf(r.signed, "execution.status", "executed"),
		oneOf(r.signed, "execution.provenance", "observed"),
	), "this receipt settles nothing"))
	result := r.capture.part("execution", "result")
	r.AddWith("reconciliation provider status", result.detail(), all(result.problem(), when(!r.capture.resultHidden(), r.providerAgrees(lookup))))
}

// verifyOriginal lists the original's own checks, and returns their verdict.
func (r *checker) verifyOriginal(original *bundle) error {
	if _, err := original.open("issuer", r.options.IssuerKeys); format.Failed(err) {
		return within("the original", err)
	}
	if original.predicate().Get("reconciliation").Exists() {
		return errors.New("the original is itself a reconciliation")
	}
	if err := original.malformed(); err != nil {
		r.Add("reconciliation original bundle is well formed", err)
		return errors.New("the original is malformed")
	}
	options := r.options
	options.Disclosure = nil // it mirrors this receipt, not the original
	inner := newChecker(original, options)
	if original.payload.Get("predicateType").Text() == receiptType {
		inner.receipt()
	} else {
		inner.loneAuthorization()
	}
	for _, check := range inner.Checks {
		check.Name = originalPrefix + check.Name
		r.Checks = append(r.Checks, check)
	}
	for _, remark := range inner.Remarks {
		r.Remark("in the original, " + remark)
	}
	status := inner.Status()
	return all(
		need(status != format.Fail, "the original fails a check above"),
		when(status == format.NotChecked, format.Unchecked("a check of the original could not be made")),
	)
}

func (r *checker) linksTo(original jsjson.Value) error {
	operation := original.Get("operation")
	err := all(
		r.sameOperation("the original", original),
		need(isOpen(operation), "the original's operation is already %s", show(operation.Get("status"))),
		need(operation.Get("originalReceiptId").Equal(original.Get("receiptId")), "the original is only a retry of its operation"),
		need(!r.signed.Get("receiptId").Equal(original.Get("receiptId")), "the receipt has the same id as its original"),
	)
	for _, p := range []path{{"principal"}, {"agent"}, {"tool"}, {"delegation"}, {"issuer", "keyid"}} {
		err = all(err, same(p.String(), "the receipt", r.signed.Get(p...), "the original", original.Get(p...)))
	}
	return all(err, need(notAfter(original.Get("timestamp"), r.signed.Get("timestamp")), "the receipt is dated before its original"))
}

func (r *checker) providerAgrees(lookup jsjson.Value) error {
	result, operation := r.capture.restored.Get("execution", "result"), r.signed.Get("operation")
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
