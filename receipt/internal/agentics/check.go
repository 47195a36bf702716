package agentics

import (
	"errors"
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
	switch err := r.conflict(); {
	case err != nil:
		report.Add("place in the chain", err)
	case r.predecessor != nil:
		report.AddWith("place in the chain", "by the stated hashes, it alone in this file follows "+r.predecessor.name(), nil)
	case r.prev != checkpoint.Hash{}:
		report.Remark("its predecessor is not in this file. Gaps are expected, since all of a company's agents share one chain")
	}
	report.Add("receipt hash and signature", format.Unchecked("hash not recomputed, signature not checked: Agentics has published neither rule"))
	return report.Result
}

// name is how a message points at a receipt.
func (r *record) name() string { return unpublished.Show(r.id()) }

func (r *record) conflict() error {
	switch {
	case r.twin != nil:
		return fmt.Errorf("%s and %s state one hash, but their fields differ", r.name(), r.twin.name())
	case r.rival != nil:
		return fmt.Errorf("%s and %s share a predecessor, so the chain forks", r.name(), r.rival.name())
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
	}
	for _, name := range summaryNames {
		if v := unpublished.First(r.value, name); v.Exists() {
			summary.Rows = append(summary.Rows, format.Claimed(name, unpublished.Show(v)))
		}
	}
	return summary
}
