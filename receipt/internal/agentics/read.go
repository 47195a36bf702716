// Package agentics reads Agentics receipts, and checks the little that can be.
//
// Agentics names a receipt's members, but not how it is hashed or signed. So the
// stated hash is opaque, and a second leaf binds the fields as they are held.
package agentics

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/sniff"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
)

// Format names this format.
const Format = "agentics"

// maxReceipts bounds the receipts in one file.
const maxReceipts = 200_000

var errTooMany = fmt.Errorf("%w: it has more than %d receipts", jsjson.ErrLimit, maxReceipts)

// Assumption: the names of the anchor batch, which Agentics may fill in later.
// They are part of the held leaf's rule, and change only with its version.
var anchorNames = []string{"anchor_batch", "anchor_batch_id", "batch_id"}

type record struct {
	value jsjson.Value
	// hash and prev are zero if the receipt states none.
	hash, prev checkpoint.Hash
	held       format.Leaf

	// These are set by [orderByLinks], from the other receipts in the file. A sibling
	// has the same predecessor, and sameHash states the same hash for other fields.
	predecessor, sibling, sameHash *record
	// looped says that the links back never end, and idShared that another receipt has its id.
	looped, idShared bool
}

// Read is the [format.Reader] for a receipt, a list, a wrapped list or JSONL.
func Read(source *format.Source) ([]format.Item, error) {
	file, err := unpublished.Read(source, `"event_hash"`, `"receipt_hash"`, `"hash_version"`, `"agent_handle"`, `"owner_user_id"`)
	if err != nil || file.Text == "" {
		return nil, err
	}
	values, repeats, err := jsjson.ParseSequence(file.JSON(), maxReceipts+1)
	if len(values) > maxReceipts {
		values, err = values[:maxReceipts], errTooMany
	}
	receipts := collectList(values, wrapperDepth+1)
	if len(receipts) == 0 && (err == nil || !isDamaged(file, err)) {
		return nil, nil
	}
	if err = unpublished.Fault(file, err, repeats); err == nil && len(receipts) > maxReceipts {
		err = errTooMany
	}
	if errors.Is(err, jsjson.ErrLimit) {
		return nil, fmt.Errorf("these Agentics receipts cannot be read (%w): split them into several files", err)
	}
	records := make([]*record, len(receipts))
	for i := 0; err == nil && i < len(receipts); i++ {
		if records[i], err = newRecord(receipts[i]); err != nil {
			err = fmt.Errorf("receipt %d %w", i+1, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("this file of Agentics receipts is damaged (%w): fetch them again", err)
	}
	var items []format.Item
	for _, r := range orderByLinks(records) {
		items = append(items, r.item())
	}
	return items, nil
}

func newRecord(v jsjson.Value) (*record, error) {
	has, stated := membersOf(v), unpublished.First(v, hashNames...)
	switch {
	case has.task() && !has.event():
		for _, name := range taskNames {
			if !unpublished.First(v, name).Exists() {
				return nil, fmt.Errorf("is a task receipt with no %q", name)
			}
		}
	case !stated.Exists() && !has.task():
		return nil, errors.New(`has no "event_hash" or "receipt_hash"`)
	}
	if stated.Exists() && stated.Text() == "" {
		return nil, errors.New("has a hash that is empty or no string")
	}
	r := &record{value: v, hash: digest(stated), prev: digest(v.Get("prev_hash")), held: unpublished.HeldLeaf(Format, v, anchorNames...)}
	r.held.ID = unpublished.ID(r.id())
	// Assumption: a chain starts with no link, zeros, or a word such as "genesis".
	if _, isHex := unpublished.ParseDigest(v.Get("prev_hash").Text()); !isHex && len(v.Get("prev_hash").Text()) < len(stated.Text())/2 {
		r.prev = checkpoint.Hash{}
	}
	return r, nil
}

// digest assumes a hex SHA-256. A hash in any other form stands as the SHA-256 of its text.
func digest(stated jsjson.Value) checkpoint.Hash {
	if hash, ok := unpublished.ParseDigest(stated.Text()); ok || stated.Text() == "" {
		return hash
	}
	return sha256.Sum256([]byte(stated.Text()))
}

func (r *record) id() jsjson.Value {
	return unpublished.First(r.value, "event_id", "receipt_id", "event_hash", "receipt_hash")
}

func (r *record) item() format.Item {
	made := unpublished.Time(unpublished.First(r.value, "occurred_at", "recorded_at", "ended_at"))
	held, own := r.held, format.DigestLeaf(r.hash)
	held.Time, own.Time = made, made
	leaves := []format.Leaf{held, own}
	if r.hash == (checkpoint.Hash{}) { // a task receipt need not state one
		held.Role = format.Own
		leaves = []format.Leaf{held}
	}
	return format.Item{Format: Format, ID: held.ID, Time: made, Leaves: leaves, Check: r.check}
}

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

// isDamaged recognises a file that stopped being JSON before a receipt's shape showed.
func isDamaged(file sniff.File, err error) bool {
	has := members(file.Mentions)
	return has.event() || has.task() ||
		sniff.Cut(file.JSON(), err) && (has.count(distinctiveNames) >= 2 || has("agent_handle") && has("receipt_id"))
}
