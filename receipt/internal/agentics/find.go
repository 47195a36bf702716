package agentics

import (
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
)

// The members that Agentics documents.
var (
	hashNames = []string{"event_hash", "receipt_hash"}
	// tellingNames are rare in other audit trails, and commonNames are not.
	tellingNames = []string{
		"hash_version", "agent_version_id", "owner_user_id", "approver_user_id", "approval_channel",
		"business_impact_usd", "inputs_digest", "outputs_digest", "legacy_ref",
	}
	commonNames = []string{
		"event_id", "prev_hash", "action_type", "agent_id", "policy_id", "policy_version", "decision", "reason", "amount_usd", "currency",
		"cost_usd", "provenance", "occurred_at", "recorded_at", "run_id", "parent_event_id", "root_event_id", "idempotency_key",
	}
	taskNames = []string{"receipt_id", "agent_handle", "started_at", "ended_at", "platform", "status"}
)

// Assumption: a wrapper, whose names are unknown, holds its receipts at most this deep.
const wrapperDepth = 3

// members tells whether an object, or a text that is no longer JSON, has a member.
type members func(name string) bool

// membersOf passes over objects, or a JSON Schema's "properties" would be a receipt.
func membersOf(v jsjson.Value) members {
	return func(name string) bool { return v.Get(name).Exists() && !v.Get(name).IsObject() }
}

func (has members) count(names []string) (n int) {
	for _, name := range names {
		if has(name) {
			n++
		}
	}
	return n
}

// event needs more than a hash, a link and an id, which any audit trail has.
func (has members) event() bool {
	telling, common := has.count(tellingNames), has.count(commonNames)
	if has.count(hashNames) == 0 { // a receipt that has lost its hash
		return has("hash_version") && has("prev_hash") && telling >= 3
	}
	return telling >= 1 && telling+common >= 3 || (has("agent_id") || has("provenance")) && common >= 4
}

func (has members) task() bool {
	n := has.count(taskNames)
	return n >= 5 && has("agent_handle") || n >= 4 && has("agent_handle") && has("receipt_id")
}

func isReceipt(v jsjson.Value) bool {
	has := membersOf(v)
	_, known := provenances[v.Get("provenance").Text()]
	return has.event() || has.task() || known && has.count(hashNames) > 0
}

// collect returns v if it is a receipt, else those that it wraps. One receipt
// makes a whole list count, so that none of its neighbours is passed over.
func collect(v jsjson.Value, depth int) (receipts []jsjson.Value) {
	if isReceipt(v) {
		return []jsjson.Value{v}
	}
	if v.IsArray() {
		return collectList(slices.Collect(v.Elements()), depth)
	}
	if depth > 0 {
		for _, m := range v.Members() {
			receipts = append(receipts, collect(m.Value, depth-1)...)
		}
	}
	return receipts
}

func collectList(list []jsjson.Value, depth int) (receipts []jsjson.Value) {
	if slices.ContainsFunc(list, isReceipt) {
		for _, v := range list {
			if inner := collect(v, max(depth-1, 0)); len(inner) > 0 {
				receipts = append(receipts, inner...)
			} else {
				receipts = append(receipts, v)
			}
		}
		return receipts
	}
	for i := 0; depth > 0 && i < len(list); i++ {
		receipts = append(receipts, collect(list[i], depth-1)...)
	}
	return receipts
}

// brokenReceipts recognises a file that stopped being JSON before a receipt's shape showed.
func brokenReceipts(file sniff.File, err error) bool {
	has := members(file.Mentions)
	return has.event() || has.task() ||
		sniff.Cut(file.JSON(), err) && (has.count(tellingNames) >= 2 || has("agent_handle") && has("receipt_id"))
}
