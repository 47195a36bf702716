package verify

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// table keeps the first rows of each verdict, and counts all.
type table [len(worstFirst)]struct {
	rows  []row
	count int
}

type row struct {
	time time.Time
	text string
}

// add gives each call a row if an issuer signed it and nothing failed. Any other
// report gets one row, with nothing of its content, so that a long chain hides no other failure.
func (t *table) add(r Report) {
	group, result := &t[r.Verdict.rank()], resultCell(r)
	if len(r.calls.signers) == 0 {
		name := code(strings.TrimSuffix(filepath.Base(r.Path), bundleSuffix), maxCell)
		if r.calls.count > 1 {
			name += fmt.Sprintf(" (%d receipts)", r.calls.count)
		}
		if group.count++; len(group.rows) < maxRows {
			group.rows = append(group.rows, row{text: fmt.Sprintf("| %s | - | - | - | - | %s |", name, result)})
		}
		return
	}
	group.count += r.calls.count
	for call := range r.Calls() {
		if len(group.rows) == maxRows {
			return
		}
		name, when := code(r.ID, maxCell), "-"
		if call.Position > 0 {
			name += fmt.Sprintf(", sequence %d", call.Position)
		}
		if !call.Time.IsZero() {
			when = call.Time.UTC().Format(time.DateTime)
		}
		group.rows = append(group.rows, row{call.Time, fmt.Sprintf("| %s | %s | %s | %s | %s | %s |",
			name, when, code(call.Signer, maxCell), code(call.Tool, maxCell), statusCell(call.Outcome), result)})
	}
}

func (t *table) String() string {
	var text strings.Builder
	text.WriteString("| Receipt | Time (UTC) | Signer | Tool | Outcome | Result |\n| --- | --- | --- | --- | --- | --- |")
	room, hidden, failing := maxRows, 0, 0
	for i, group := range t {
		shown := group.rows[:min(len(group.rows), room)]
		for _, row := range slices.SortedStableFunc(slices.Values(shown), func(a, b row) int { return a.time.Compare(b.time) }) {
			text.WriteString("\n" + row.text)
		}
		room, hidden = room-len(shown), hidden+group.count-len(shown)
		if verdict := worstFirst[i]; verdict == NotVerified || verdict == "" {
			failing += group.count - len(shown)
		}
	}
	if hidden > 0 {
		fmt.Fprintf(&text, "\n\n%s not shown", printable.Count(hidden, "more row is", "more rows are"))
		if failing > 0 {
			fmt.Fprintf(&text, ", of which %s not verify", printable.Count(failing, "does", "do"))
		}
		text.WriteByte('.')
	}
	return text.String()
}

func statusCell(outcome string) string {
	if slices.Contains([]string{"executed", "failed", "denied", "withheld", "error", "authorized", "success", "failure", "pending"}, outcome) {
		return outcome
	}
	return code(outcome, maxCell)
}

func resultCell(r Report) string {
	failed := checkNames(r.Checks, receipt.Fail)
	_, unreadable := errors.AsType[*fs.PathError](r.Err)
	switch {
	case r.Verdict == Verified:
		return "verified"
	case r.Verdict == Logged && r.Leaf != nil:
		return "logged, as leaf " + code(r.Leaf.String(), maxCell)
	case r.Verdict == Logged:
		return "logged, but no receipt"
	case r.Verdict == PartlyChecked:
		return "partly checked, without " + listNames(checkNames(r.Checks, receipt.NotChecked))
	case unreadable:
		return "`cannot be read`"
	case r.Format == "" && !isBundleName(r.Path):
		return "`damaged file`"
	case (r.Format == "" || slices.Contains(failed, checkIsReceipt)) && r.notJSON:
		return "`not a JSON file`"
	case r.Format == "", slices.Contains(failed, checkIsReceipt):
		return "`not a receipt bundle`"
	case r.Verdict == NotVerified && r.Format == receipt.Custody: // as in agent-custody's own table
		return listNames(failed)
	case r.Verdict == NotVerified: // by itself, "chain is whole" would read as a pass
		return "failed: " + listNames(failed)
	}
	return "`could not be checked`"
}

// quotingName matches the checks that are named for a part of the receipt.
var quotingName = regexp.MustCompile(`^(fact) .*? (value|args|signature \(upstream key\))$|^(fact|withheld) .*`)

func withoutQuote(checkName string) string {
	return strings.TrimSpace(quotingName.ReplaceAllString(checkName, "$1$3 * $2"))
}

func checkNames(checks []receipt.Check, status receipt.Status) []string {
	var names []string
	for _, check := range checks {
		if check.Status == status {
			names = append(names, withoutQuote(check.Name))
		}
	}
	return names
}

func listNames(names []string) string {
	var spans []string
	for _, name := range names[:min(len(names), maxCheckNames)] {
		spans = append(spans, code(name, maxCell))
	}
	list := strings.Join(spans, "; ")
	if more := len(names) - maxCheckNames; more > 0 {
		list += fmt.Sprintf(" (+%d more)", more)
	}
	return list
}
