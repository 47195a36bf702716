package agentics

import (
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
)

var provenances = map[string]string{
	"verified_by_agentics": "that is the service's word about its own data",
	"self_reported":        "it shows only that a claim was stored",
	"imported":             "it was copied from an older record",
}

var summaryNames = []string{"provenance", "action_type", "agent_id", "agent_handle", "platform", "decision", "status", "amount_usd", "occurred_at", "ended_at"}

func (r *record) check(format.Options) format.Result {
	result := format.Result{
		Remarks: []string{r.provenance(), "Agentics has not published its byte rules: the form of a hash, " +
			"of a list and of the anchor batch are assumptions"},
		Statement: unpublished.Verbatim(r.value),
		Summary:   r.summary(),
	}
	add := func(name string, status format.Status, detail string) {
		result.Checks = append(result.Checks, format.Check{Name: name, Status: status, Detail: detail})
	}
	id := unpublished.Show(r.id())
	if event, receipt := unpublished.First(r.value, "event_hash"), unpublished.First(r.value, "receipt_hash"); event.Exists() && receipt.Exists() {
		if digest(event) == digest(receipt) {
			add("stated hashes agree", format.Pass, "")
		} else {
			add("stated hashes agree", format.Fail, "event_hash and receipt_hash differ in "+id)
		}
	}
	switch conflict := r.conflict(id); {
	case conflict != "":
		add("place in the chain", format.Fail, conflict)
	case r.predecessor != nil:
		add("place in the chain", format.Pass, "by the stated hashes, it alone in this file follows "+unpublished.Show(r.predecessor.id()))
	case r.prev != checkpoint.Hash{}:
		result.Remarks = append(result.Remarks, "its predecessor is not in this file. Gaps are expected, since all of a company's agents share one chain")
	}
	add("receipt hash and signature", format.NotChecked, "hash not recomputed, signature not checked: Agentics has published neither rule")
	return result
}

func (r *record) conflict(id string) string {
	switch {
	case r.twin != nil:
		return fmt.Sprintf("%s and %s state one hash, but their fields differ", id, unpublished.Show(r.twin.id()))
	case r.rival != nil:
		return fmt.Sprintf("%s and %s share a predecessor, so the chain forks", id, unpublished.Show(r.rival.id()))
	case r.looped:
		return "the links back from " + id + " run in a loop"
	}
	return ""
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
	}
	for _, name := range summaryNames {
		if v := unpublished.First(r.value, name); v.Exists() {
			summary.Rows = append(summary.Rows, format.Row{Field: name, Provenance: "claimed", Value: unpublished.Show(v)})
		}
	}
	return summary
}
