package verify

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/receipt"
)

// rowOrder puts failures first. A file with no verdict comes right after them.
var rowOrder = [...]Verdict{NotVerified, "", PartlyChecked, Logged, Verified}

// table keeps the first rows of each verdict, and counts all.
type table [len(rowOrder)]struct {
	rows  []string
	count int
}

func (t *table) add(r Report) {
	group := &t[slices.Index(rowOrder[:], r.Verdict)]
	if group.count++; len(group.rows) < maxRows {
		group.rows = append(group.rows, row(r))
	}
}

func (t *table) String() string {
	var rows []string
	var hidden, failing int
	for i, group := range t {
		shown := min(len(group.rows), maxRows-len(rows))
		rows = append(rows, group.rows[:shown]...)
		hidden += group.count - shown
		if verdict := rowOrder[i]; verdict == NotVerified || verdict == "" {
			failing += group.count - shown
		}
	}
	text := "| Receipt | Tool | Status | Result |\n| --- | --- | --- | --- |\n" + strings.Join(rows, "\n")
	if hidden > 0 {
		text += fmt.Sprintf("\n\n%d more rows are not shown, of which %d do not verify.", hidden, failing)
	}
	return text
}

// row shows a file's content only if it is verified.
func row(r Report) string {
	name, tool, status := code(strings.TrimSuffix(filepath.Base(r.Path), bundleSuffix), maxCell), "-", "-"
	if r.Verdict == Verified {
		name = code(r.ID, maxCell)
		if r.Summary != nil {
			tool, status = code(r.Summary.Tool, maxCell), statusCell(r.Summary.Outcome)
		}
		if r.Chain != nil {
			status = fmt.Sprintf("sequence %d to %d", r.Chain.First, r.Chain.Last)
			if r.Chain.Ending != "unknown" {
				status += ", " + r.Chain.Ending
			}
		}
	}
	return fmt.Sprintf("| %s | %s | %s | %s |", name, tool, status, resultCell(r))
}

func statusCell(outcome string) string {
	if slices.Contains([]string{"executed", "failed", "denied", "withheld", "error", "authorized"}, outcome) {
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
	case r.Verdict == NotVerified:
		return listNames(failed)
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
