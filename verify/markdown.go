package verify

import (
	"errors"
	"fmt"
	"path/filepath"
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
	maxListed        = 20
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
	// unchecked has the checks that were not made, and notes the remarks on files that did not fail.
	unchecked, notes tally
	// open has the causes for which a receipt that could be read has no verdict.
	open tally
}

// Add takes a report that [Paths] gave.
func (m *Markdown) Add(r Report) {
	m.rows.add(r)
	m.chains.add(r)
	if r.Err != nil && r.Format != "" {
		m.open.add(r.Err.Error())
	}
	if r.Verdict == NotVerified || r.Verdict == "" {
		return
	}
	for _, check := range r.Checks {
		if check.Status == receipt.NotChecked {
			m.unchecked.add(withoutQuote(check.Name) + ": " + check.Detail)
		}
	}
	for _, remark := range r.Remarks {
		m.notes.add(remark)
	}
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
	if summary.Total() > 0 || summary.Completeness != nil || len(summary.PassedOver) > 0 {
		parts = append(parts, m.footer(summary))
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
	case verdict == Verified && s.askedNoLog():
		return fmt.Sprintf("**Verified.** All %d %s verify. No log was asked.", s.Total(), noun)
	case verdict == Verified:
		return fmt.Sprintf("**Verified.** All %d %s verify.", s.Total(), noun)
	case verdict == Logged:
		return fmt.Sprintf("**Logged.** Nothing failed, but %d of %d files are no receipts: they are only in the log, and no signature was checked.", s.Logged, s.Total())
	case verdict == PartlyChecked && s.PartlyChecked > 0:
		return fmt.Sprintf("**Partly checked.** Nothing failed, but %d of %d %s could not be checked in full.", s.PartlyChecked, s.Total(), noun)
	case verdict == PartlyChecked && s.doubtful() > 0:
		return fmt.Sprintf("**Partly checked.** Nothing failed, but %d of the paths that were passed over could be taken for receipts.", s.doubtful())
	case verdict == PartlyChecked:
		return "**Partly checked.** Nothing failed, but the set is not shown to be complete."
	}
	return not + "The set is not shown to be complete."
}

func (m *Markdown) footer(s Summary) string {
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
	if m.chains.all > 0 {
		lines = append(lines, m.chains.String())
	}
	lines = append(lines, completenessLine(s))
	if s.slowest.path != "" {
		lines = append(lines, fmt.Sprintf("**Time:** %s %s: %v.", s.slowestIs(), code(filepath.Base(s.slowest.path), maxCell), s.slowest.Timing))
	}
	lines = slices.Concat(lines, tallyLines("No verdict", m.open, s), tallyLines("Not checked", m.unchecked, s), tallyLines("Note", m.notes, s), passedOverLines(s))
	lines = append(lines, "**Not shown:** that what a receipt says is true, or that every call has a receipt.")
	return "- " + strings.Join(lines, "\n- ")
}

func tallyLines(lead string, t tally, s Summary) (lines []string) {
	for _, entry := range t.entries {
		lines = append(lines, fmt.Sprintf("**%s** (%d of %d): %s", lead, entry.files, s.Total(), code(entry.text, maxSentence)))
	}
	if t.more {
		lines = append(lines, fmt.Sprintf("**%s:** there are more, and the JSON output has them all.", lead))
	}
	return lines
}

// passedOverLines puts first what could be taken for receipts.
func passedOverLines(s Summary) []string {
	if len(s.PassedOver) == 0 {
		return nil
	}
	line := fmt.Sprintf("**Passed over:** %d of the paths.", len(s.PassedOver))
	doubtful := func(p PassedOver) int { return min(len(p.Doubt), 1) }
	sorted := slices.SortedStableFunc(slices.Values(s.PassedOver), func(a, b PassedOver) int { return doubtful(b) - doubtful(a) })
	for _, passed := range sorted[:min(len(sorted), maxListed)] {
		line += fmt.Sprintf("\n  - %s: %s", code(lastOf(passed.Path, maxCell), maxCell), code(passed.causes(), maxSentence))
	}
	if more := len(sorted) - maxListed; more > 0 {
		line += fmt.Sprintf("\n  - %d more, which the JSON output names", more)
	}
	return []string{line}
}

// lastOf keeps the end of a path, which has its name.
func lastOf(path string, limit int) string {
	if len(path) <= limit {
		return path
	}
	return "..." + path[len(path)-limit+len("..."):]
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
