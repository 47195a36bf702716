package custody

import (
	"cmp"
	"regexp"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

var (
	currencyPattern = regexp.MustCompile(`^[A-Z]{3}$`)
	periodPattern   = regexp.MustCompile(`^\d{4}-\d{2}-\d{2}$`)
)

func matching(pattern *regexp.Regexp) func(jsjson.Value) bool {
	return func(v jsjson.Value) bool { return pattern.MatchString(v.Text()) }
}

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
func (r *run) sameOperation(name string, other jsjson.Value) error {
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

func (r *run) operation() {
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
