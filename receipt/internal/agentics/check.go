package agentics

import (
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
	"github.com/receiptlog/receiptlog/receipt/internal/unsigned"
)

var provenances = map[string]string{
	"verified_by_agentics": "that is the service's word about its own data",
	"self_reported":        "it shows only that a claim was stored",
	"imported":             "it was copied from an older record",
}

var summaryNames = []string{"provenance", "action_type", "agent_id", "agent_handle", "platform", "decision", "status", "amount_usd", "occurred_at", "ended_at"}

func (r *record) check(options format.Options) format.Result {
	var report format.Report
	report.Statement, report.Summary = unpublished.Verbatim(r.value), r.summary()
	report.Remark(r.provenance())
	report.Remark("Agentics has not published its byte rules: the form of a hash, of a list and of the anchor batch are assumptions")
	if event, receipt := r.value.Get("event_hash"), r.value.Get("receipt_hash"); event.IsSet() && receipt.IsSet() {
		var err error
		if digest(event) != digest(receipt) {
			err = errors.New("event_hash and receipt_hash differ in " + r.name())
		}
		report.Add("stated hashes agree", err)
	}
	if r.idShared && r.sameHash == nil {
		report.Add(format.OnePerID, unpublished.SharedID(r.held.ID))
	}
	switch err := r.conflict(); {
	case err != nil:
		report.Add("place in the chain", err)
	case r.predecessor != nil:
		report.AddWith("place in the chain", "by the stated hashes, it alone in this file follows "+r.predecessor.name(), nil)
	case r.prev != checkpoint.Hash{}:
		report.Remark("its predecessor is not in this file. Gaps are expected, since all of a company's agents share one chain")
	}
	report.Add("receipt hash and signature", signature(options))
	r.findUnbound().AddTo(&report)
	return report.Result
}

// signature fails once an issuer is named, since anyone can write JSON in this shape.
func signature(options format.Options) error {
	const unchecked = "hash not recomputed, signature not checked: Agentics has published neither rule"
	if format.NamesIssuer(options) {
		return errors.New(unchecked + ", so nothing shows that the named issuer made this. If it is from Agentics, name no issuer for it")
	}
	return format.Unchecked(unchecked)
}

// findUnbound looks at what the held leaf leaves out.
func (r *record) findUnbound() *unsigned.Findings {
	found := r.around.Clone()
	found.Twins("", r.value)
	for _, name := range anchorNames {
		if v := r.value.Get(name); v.Len() > 0 { // more than the id of a batch
			found.Name(name)
		}
	}
	return found
}

// name is how a message points at a receipt.
func (r *record) name() string { return unpublished.Show(r.id()) }

func (r *record) conflict() error {
	switch {
	case r.sameHash != nil:
		return fmt.Errorf("%s and %s state one hash, but their fields differ", r.name(), r.sameHash.name())
	case r.sibling != nil:
		return fmt.Errorf("%s and %s share a predecessor, so the chain forks", r.name(), r.sibling.name())
	case r.looped:
		return fmt.Errorf("the links back from %s run in a loop", r.name())
	}
	return nil
}

// provenance is a remark, since a summary is shown only under a verified signature.
func (r *record) provenance() string {
	stated := unpublished.First(r.value, "provenance")
	if !stated.Exists() {
		return "it states no provenance"
	}
	if meaning, known := provenances[stated.Text()]; known {
		return fmt.Sprintf("its stated provenance is %s: %s", stated.Text(), meaning)
	}
	return "its stated provenance is " + unpublished.Show(stated)
}

func (r *record) summary() *format.Summary {
	summary := &format.Summary{
		Issuer:  "Agentics; hash not recomputed, signature not checked",
		Tool:    unpublished.Show(unpublished.First(r.value, "action_type")),
		Outcome: unpublished.Show(unpublished.First(r.value, "decision", "status")),
		InClear: unpublished.InClear(r.value),
	}
	for _, name := range summaryNames {
		if v := unpublished.First(r.value, name); v.Exists() {
			summary.Rows = append(summary.Rows, format.Claimed(name, unpublished.Show(v)))
		}
	}
	return summary
}

// orderByLinks drops repeats, as of overlapping pages, relates the rest to each other,
// and puts each after its predecessor. Otherwise the file's order stays.
func orderByLinks(records []*record) []*record {
	var distinct []*record
	seen := map[checkpoint.Hash]bool{}
	byHash, byID := map[checkpoint.Hash]*record{}, map[string]*record{}
	successors := map[checkpoint.Hash][]*record{}
	for _, r := range records {
		if seen[r.held.Hash] {
			continue
		}
		seen[r.held.Hash] = true
		distinct = append(distinct, r)
		if first := byID[r.held.ID]; first != nil {
			first.idShared, r.idShared = true, true
		} else if r.held.ID != "" {
			byID[r.held.ID] = r
		}
		if first := byHash[r.hash]; first != nil {
			first.sameHash, r.sameHash = r, first
		} else if r.hash != (checkpoint.Hash{}) {
			byHash[r.hash] = r
		}
		if r.prev != (checkpoint.Hash{}) {
			successors[r.prev] = append(successors[r.prev], r)
		}
		if siblings := successors[r.prev]; len(siblings) > 1 && siblings[0].hash != r.hash {
			siblings[0].sibling, r.sibling = r, siblings[0]
		}
	}
	for _, r := range distinct {
		r.predecessor, r.looped = byHash[r.prev], true
	}
	return followLinks(distinct, successors)
}

// followLinks walks from each receipt that has no predecessor here. What it never reaches stays looped.
func followLinks(records []*record, successors map[checkpoint.Hash][]*record) (ordered []*record) {
	for _, start := range records {
		if start.predecessor != nil {
			continue
		}
		ordered = append(ordered, start)
		for i := len(ordered) - 1; i < len(ordered); i++ {
			r := ordered[i]
			r.looped = false
			if next := successors[r.hash]; len(next) > 0 && next[0].predecessor == r {
				ordered = append(ordered, next...)
			}
		}
	}
	for _, r := range records {
		if r.looped {
			ordered = append(ordered, r)
		}
	}
	return ordered
}
