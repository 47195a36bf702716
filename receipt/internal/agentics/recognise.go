package agentics

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
	"github.com/receiptlog/receiptlog/receipt/internal/unsigned"
)

// The members that Agentics documents.
var (
	hashNames = []string{"event_hash", "receipt_hash"}
	// distinctiveNames are rare in other audit trails, and commonNames are not.
	distinctiveNames = []string{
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

// membersOf ignores members that are objects, or a JSON Schema's "properties" would be a receipt.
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

// event recognises an event's receipt. That takes more than a hash, a link and an id,
// which any audit trail has.
func (has members) event() bool {
	distinctive, common := has.count(distinctiveNames), has.count(commonNames)
	if has.count(hashNames) == 0 { // a receipt that has lost its hash
		return has("hash_version") && has("prev_hash") && distinctive >= 3
	}
	return distinctive >= 1 && distinctive+common >= 3 || (has("agent_id") || has("provenance")) && common >= 4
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

// collection is a file's receipts, and what lies around them, which no leaf binds.
type collection struct {
	receipts []jsjson.Value
	around   unsigned.Findings
}

// collect adds v if it is a receipt, else those that it wraps, and reports whether there were any.
func (c *collection) collect(place string, v jsjson.Value, depth int) bool {
	if isReceipt(v) {
		c.receipts = append(c.receipts, v)
		return true
	}
	if v.IsArray() {
		return c.collectList(place, slices.Collect(v.Elements()), depth)
	}
	var holders []string
	if depth > 0 {
		for _, m := range v.Members() {
			if c.collect(unsigned.Join(place, m.Name), m.Value, depth-1) {
				holders = append(holders, m.Name)
			}
		}
	}
	if len(holders) > 0 {
		c.around.Twins(place, v)
		c.around.Only(place, v.Without(holders...))
	}
	return len(holders) > 0
}

// collectList lets one receipt make a whole list count, so that none of its neighbours is passed over.
func (c *collection) collectList(place string, list []jsjson.Value, depth int) bool {
	counts := slices.ContainsFunc(list, isReceipt)
	if !counts && depth == 0 {
		return false
	}
	var empty []int
	for i, v := range list {
		switch {
		case c.collect(place, v, max(depth-1, 0)):
		case counts:
			c.receipts = append(c.receipts, v)
		default:
			empty = append(empty, i)
		}
	}
	if len(empty) == len(list) {
		return false
	}
	for _, i := range empty {
		c.around.Name(fmt.Sprintf("entry %d of %s", i+1, cmp.Or(place, "the file")))
	}
	return true
}

// isDamaged recognises a file that stopped being JSON before a receipt's shape showed.
func isDamaged(file sniff.File, err error) bool {
	has := members(file.Mentions)
	return has.event() || has.task() ||
		sniff.Cut(file.JSON(), err) && (has.count(distinctiveNames) >= 2 || has("agent_handle") && has("receipt_id"))
}
