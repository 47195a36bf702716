package verify

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
)

// MarkdownMarker is the first line of a [Markdown] report. It is
// agent-custody's, so that a comment of its action is taken over.
const MarkdownMarker = "<!-- agent-custody -->"

const (
	maxMarkdownBases = 5
	maxRows          = 200
	maxCheckNames    = 3
	maxCell          = 80
	maxSentence      = 600
)

// Markdown renders a run for a pull request: the verdict, a table with failures
// first, what the verdict rests on, and whether the set is complete. It is of
// bounded size, however many reports are added. The zero value is ready to use.
type Markdown struct {
	rows   table
	chains chainTally
}

// Add takes a report that [Paths] gave.
func (m *Markdown) Add(r Report) {
	m.rows.add(r)
	m.chains.add(r)
}

// Render returns the text, given what [Paths] returned.
func (m *Markdown) Render(summary Summary, err error) string {
	noun := "receipts"
	if m.chains.all > 0 {
		noun = "receipts and chains"
	}
	parts := []string{MarkdownMarker + "\n## agent-custody receipts", headline(summary, noun, err)}
	if summary.Total() > 0 {
		parts = append(parts, m.rows.String())
	}
	if summary.Total() > 0 || summary.Completeness != nil {
		parts = append(parts, footer(summary, m.chains))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

func headline(s Summary, noun string, err error) string {
	const not = "**Not verified.** "
	failures := ""
	if failed := s.NotVerified + s.Unchecked; failed > 0 {
		failures = fmt.Sprintf("%d of %d %s do not verify.", failed, s.Total(), noun)
	}
	switch verdict := s.Verdict(); {
	case errors.Is(err, intake.ErrNoFiles), err == nil && s.Total() == 0:
		return not + "No receipt bundles found."
	case err != nil:
		return strings.TrimSpace(not + "The check could not be finished: " + code(err.Error(), maxSentence) + ". " + failures)
	case failures != "":
		return not + failures
	case verdict == Verified:
		return fmt.Sprintf("**Verified.** All %d %s verify.", s.Total(), noun)
	case verdict == Logged:
		return fmt.Sprintf("**Logged.** Nothing failed, but %d of %d files are no receipts: they are only in the log.", s.Logged, s.Total())
	case verdict == PartlyChecked && s.PartlyChecked > 0:
		return fmt.Sprintf("**Partly checked.** Nothing failed, but %d of %d %s could not be checked in full.", s.PartlyChecked, s.Total(), noun)
	case verdict == PartlyChecked:
		return "**Partly checked.** Nothing failed, but the set is not shown to be complete."
	}
	return not + "The set is not shown to be complete."
}

func footer(s Summary, chains chainTally) string {
	lead := "Rests on"
	if verdict := s.Verdict(); verdict == NotVerified || verdict == "" {
		lead = "What did not fail rests on"
	}
	var lines []string
	for _, basis := range s.Bases[:min(len(s.Bases), maxMarkdownBases)] {
		if basis.LogID != "" {
			basis.LogID = code(basis.LogID, maxCell)
		}
		lines = append(lines, fmt.Sprintf("**%s:** %v.", lead, basis))
	}
	if more := len(s.Bases) - maxMarkdownBases; more > 0 {
		lines = append(lines, fmt.Sprintf("**%s:** %d more logs or keys.", lead, more))
	} else if len(s.Bases) == 0 {
		lines = append(lines, "**Rests on:** nothing, since no receipt passed.")
	}
	if chains.all > 0 {
		lines = append(lines, chains.String())
	}
	lines = append(lines, completenessLine(s))
	if s.passedOver > 0 {
		lines = append(lines, fmt.Sprintf("**Passed over:** %d of the paths, as hidden, linked or no regular file.", s.passedOver))
	}
	lines = append(lines, "**Not shown:** that what a receipt says is true, or that every call has a receipt.")
	return "- " + strings.Join(lines, "\n- ")
}

func completenessLine(s Summary) string {
	const lead = "**Completeness:** "
	switch c := s.Completeness; {
	case c == nil:
		return lead + "not checked, so receipts may have been left out."
	case c.Check.Status == receipt.Pass:
		return fmt.Sprintf("%scomplete. These receipts account for %v.", lead, *c)
	case c.Check.Name != checkComplete:
		return fmt.Sprintf("%snot shown, since the log failed %s.", lead, code(c.Check.Name, maxCell))
	case c.Check.Status == receipt.Fail:
		return fmt.Sprintf("%s**not complete**: %s. The range was %v.", lead, code(c.Check.Detail, maxSentence), *c)
	default:
		return fmt.Sprintf("%snot shown: %s. The range was %v.", lead, code(c.Check.Detail, maxSentence), *c)
	}
}

// chainTally counts chains, and those that the log shows to have no other receipts.
type chainTally struct {
	all, whole int
	// asOf is the earliest moment at which one was whole.
	asOf Moment
}

func (t *chainTally) add(r Report) {
	if r.Chain == nil {
		return
	}
	t.all++
	if moment := r.Chain.WholeAsOf; moment != nil && r.Verdict == Verified {
		if t.whole++; t.whole == 1 || moment.Size < t.asOf.Size {
			t.asOf = *moment
		}
	}
}

func (t chainTally) String() string {
	if t.whole == 0 {
		return "**Chains:** none is shown to be whole, so a tail may have been cut."
	}
	return fmt.Sprintf("**Chains:** %d of %d are shown to be whole, as of %v.", t.whole, t.all, t.asOf)
}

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

func checkNames(checks []receipt.Check, status receipt.Status) []string {
	var names []string
	for _, check := range checks {
		if check.Status == status {
			names = append(names, strings.TrimSpace(quotingName.ReplaceAllString(check.Name, "$1$3 * $2")))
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

// code returns text as a code span of at most limit characters, which neither
// Markdown, a table nor a workflow's runner acts on.
func code(text string, limit int) string {
	if text == "" {
		return "-"
	}
	text = strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || strings.ContainsRune("|`<>\\", r) {
			return '?'
		}
		return r
	}, text)
	if len(text) > limit {
		text = text[:limit-len("...")] + "..."
	}
	// The runner finds this older form of its commands anywhere in a line.
	return "`" + strings.ReplaceAll(text, "##[", "##?") + "`"
}
