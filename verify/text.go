package verify

import (
	"fmt"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

const unprovable = "NOT SHOWN: that what a receipt says is true, or that every call has a receipt\n"

// qualified adds to a verdict what a reader of that word alone would take it to include.
func (v Verdict) qualified(noLog bool) string {
	switch {
	case v == Logged:
		return string(v) + " (no signature was checked)"
	case v == Verified && noLog:
		return string(v) + " (no log was asked)"
	}
	return string(v)
}

// String returns the full report, safe to print: every check, the verdict and
// what it rests on, and what a signed receipt says.
func (r Report) String() string {
	if r.Err != nil {
		return "ERROR  " + printable.Line(r.Err.Error()) + "\n"
	}
	var text strings.Builder
	writeChecks(&text, "", r.Checks, r.Remarks)
	fmt.Fprintf(&text, "\nRESULT: %s\n", r.Verdict.qualified(r.Basis.LogKeyID == ""))
	writeEvidence(&text, r.Evidence)
	if r.Verdict != NotVerified {
		fmt.Fprintf(&text, "RESTS ON: %v\n", r.Basis)
	}
	if r.Chain != nil && r.Verdict != NotVerified {
		fmt.Fprintf(&text, "CHAIN: %s\n", r.describeChain())
	}
	if timing := r.Timing.String(); timing != "" {
		fmt.Fprintf(&text, "TIME: %s\n", timing)
	}
	if r.Verdict == Verified {
		text.WriteString(unprovable)
	}
	if r.SignatureVerified && r.Summary != nil {
		fmt.Fprintf(&text, "\nISSUER: %s\n\n", r.Summary.Issuer)
		for _, row := range append([]receipt.Row{{Field: "field", Provenance: "provenance", Value: "value"}}, r.Summary.Rows...) {
			fmt.Fprintf(&text, "%-15s %-11s %s\n", row.Field, row.Provenance, row.Value)
		}
	}
	return text.String()
}

// Brief returns the report as an entry in a list, safe to print: the verdict
// and the path, then the checks that did not pass. A [Summary] gathers the remarks.
func (r Report) Brief() string {
	if r.Err != nil {
		return fmt.Sprintf("%-14s  %s\n", "ERROR", printable.Line(r.Err.Error()))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%-14s  %s", r.Verdict, printable.Line(r.Path))
	if r.Chain != nil {
		fmt.Fprintf(&text, "  (chain %s)", r.describeChain())
	} else if r.Format == receipt.Agentics {
		fmt.Fprintf(&text, "  (receipt %s)", printable.Line(fmt.Sprintf("%.200s", r.ID)))
	}
	text.WriteByte('\n')
	var shown []receipt.Check
	for _, check := range r.Checks {
		if check.Status != receipt.Pass {
			shown = append(shown, check)
		}
	}
	writeChecks(&text, "    ", shown, nil)
	return text.String()
}

func (r Report) describeChain() string {
	c := r.Chain
	text := fmt.Sprintf("%s: %d receipts, sequence %d to %d", printable.Line(fmt.Sprintf("%.200s", r.ID)), c.Receipts, c.First, c.Last)
	if c.Receipts == 1 {
		text = fmt.Sprintf("%s: sequence %d", printable.Line(fmt.Sprintf("%.200s", r.ID)), c.First)
	}
	if r.Verdict != NotVerified {
		text += ", ending " + c.Ending
	}
	if r.Verdict != NotVerified && c.WholeAsOf != nil {
		text += fmt.Sprintf(", whole as of %v", *c.WholeAsOf)
	}
	return text
}

// String returns what was passed over, the remarks, the counts, the verdict if there is one, and what it rests on.
func (s Summary) String() string {
	var text strings.Builder
	var counts []string
	for _, count := range []struct {
		files int
		label string
	}{
		{s.Verified, "verified"}, {s.Logged, "logged"}, {s.PartlyChecked, "partly checked"},
		{s.NotVerified, "not verified"}, {s.Unchecked, "could not be checked"}, {len(s.PassedOver), "passed over"},
	} {
		if count.files > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", count.files, count.label))
		}
	}
	for _, passed := range s.PassedOver {
		fmt.Fprintf(&text, "PASSED OVER  %v\n", passed)
	}
	for _, remark := range s.remarks.entries {
		fmt.Fprintf(&text, "NOTE  %d of %d: %s\n", remark.files, s.Total(), remark.text)
	}
	if s.remarks.more {
		text.WriteString("NOTE  there are more notes: the JSON output has them all\n")
	}
	if counts != nil {
		fmt.Fprintln(&text, strings.Join(counts, ", "))
	}
	if c := s.Completeness; c != nil {
		writeChecks(&text, "", []receipt.Check{c.Check}, nil)
		fmt.Fprintf(&text, "RANGE: %v\n", *c)
	}
	verdict := s.Verdict()
	if verdict == "" {
		return text.String()
	}
	fmt.Fprintf(&text, "RESULT: %s\n", verdict.qualified(s.askedNoLog()))
	writeEvidence(&text, s.Evidence)
	if verdict != NotVerified {
		for _, basis := range s.Bases {
			fmt.Fprintf(&text, "RESTS ON: %v\n", basis)
		}
		if s.slowest.path != "" {
			fmt.Fprintf(&text, "TIME: %s %s: %v\n", s.slowestIs(), printable.Line(s.slowest.path), s.slowest.Timing)
		}
	}
	if verdict == Verified {
		text.WriteString(unprovable)
	}
	return text.String()
}

// String returns the checks and the verdict, safe to print.
func (r AuditReport) String() string {
	var text strings.Builder
	writeChecks(&text, "", r.Checks, r.Remarks)
	fmt.Fprintf(&text, "\nRESULT: %s\n", r.Verdict)
	writeEvidence(&text, r.Evidence)
	return text.String()
}

// String gives both times and whose word each is, or "" if there is neither.
func (t Timing) String() string {
	var parts []string
	if !t.Stated.IsZero() {
		parts = append(parts, "dated "+stamp(t.Stated)+" by its issuer")
	}
	if !t.ExistedBy.IsZero() {
		parts = append(parts, fmt.Sprintf("existed by %s on the word of the %s", stamp(t.ExistedBy), t.attester()))
	} else if parts != nil {
		parts = append(parts, "nobody else vouches for a time")
	}
	if (t.Position > 0 || t.OfCall) && parts != nil {
		parts[0] = t.receipt() + ", " + parts[0]
	}
	if delay, known := t.delay(); known && delay > time.Hour {
		parts[1] += ", " + span(t.ExistedBy.Truncate(time.Second), t.Stated.Truncate(time.Second)) + " later"
	}
	return strings.Join(parts, "; ")
}

func (t Timing) attester() string {
	switch {
	case t.ExistedBy.IsZero():
		return ""
	case t.Witnessed:
		return "witnesses"
	}
	return "log"
}

// stamp is empty for the zero time.
func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(checkpoint.TimeLayout)
}

var statusWords = map[receipt.Status]string{receipt.Pass: "PASS", receipt.Fail: "FAIL", receipt.NotChecked: "NOT CHECKED"}

func writeChecks(text *strings.Builder, indent string, checks []receipt.Check, remarks []string) {
	for _, check := range checks {
		fmt.Fprintf(text, "%s%s  %s", indent, statusWords[check.Status], check.Name)
		if check.Detail != "" {
			fmt.Fprintf(text, "  (%s)", check.Detail)
		}
		text.WriteByte('\n')
	}
	for _, remark := range remarks {
		fmt.Fprintf(text, "%sNOTE  %s\n", indent, remark)
	}
}

func writeEvidence(text *strings.Builder, path string) {
	if path != "" {
		fmt.Fprintf(text, "EVIDENCE: %s\nKeep that file: it holds both signed heads, and `logctl audit FILE` checks it offline.\n", printable.Line(path))
	}
}
