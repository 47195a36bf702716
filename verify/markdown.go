package verify

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt"
)

// MarkdownMarker is the first line of a [Markdown] report. It is
// agent-custody's, so that a comment of its action is taken over.
const MarkdownMarker = "<!-- agent-custody -->"

const (
	maxRows       = 200
	maxCheckNames = 3
	maxCell       = 80
	maxSentence   = 600
)

// Markdown renders a run for a pull request: the result, what failed or was not checked, what it
// rests on, and a table of the calls with failures first. It is of bounded size, however many
// reports are added. The zero value is ready to use.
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
		m.open.add(r.Err.Error(), r)
	}
	if r.Verdict == NotVerified || r.Verdict == "" {
		return
	}
	for _, check := range r.Checks {
		if check.Status == receipt.NotChecked {
			m.unchecked.add(withoutQuote(check.Name)+": "+check.Detail, r)
		}
	}
	for _, remark := range r.Remarks {
		m.notes.add(remark, r)
	}
}

// Render returns the text, given what [Paths] returned.
func (m *Markdown) Render(summary Summary, err error) string {
	parts := []string{MarkdownMarker + "\n## agent-custody receipts", headline(summary, err)}
	if summary.Total() > 0 || summary.Completeness != nil || len(summary.PassedOver) > 0 {
		parts = append(parts, bullets(m.findings(summary)))
		if summary.Total() > 0 {
			parts = append(parts, m.rows.String())
		} else {
			parts = append(parts, "There are no calls to list.")
		}
		parts = append(parts, bullets(m.footer(summary)))
	}
	return strings.Join(parts, "\n\n") + "\n"
}

var asMarkdown = style{
	name:  func(text string) string { return code(text, maxCell) },
	check: func(name string) string { return code(name, maxCell) },
	prose: prose,
	path:  func(path string) string { return code(filepath.Base(path), maxCell) },

	nothing:   "No receipt bundles found", // in agent-custody's words
	maxTrails: maxListed,
}

// headline has, as agent-custody's does, one heading for a failure and for no verdict.
func headline(s Summary, err error) string {
	verdict := s.Verdict()
	heading := cmp.Or(map[Verdict]string{Verified: "Verified", Logged: "Logged", PartlyChecked: "Partly checked"}[verdict], "Not verified")
	sentence := s.sentence(asMarkdown, err)
	switch {
	case err != nil && !s.foundNothing(err):
		sentence += " The cause: " + code(err.Error(), maxSentence) + "."
	case verdict == Verified && s.askedNoLog():
		sentence += " No log was asked."
	case verdict == Logged:
		sentence += " No signature was checked."
	}
	return fmt.Sprintf("**%s.** %s", heading, sentence)
}

// findings has what failed or was not checked, what the result rests on, and as of when.
func (m *Markdown) findings(s Summary) (lines []string) {
	if len(s.failures.entries) > 1 { // the headline names a lone one
		lines = tallyLines("Failed", s.failures, s)
	}
	lines = slices.Concat(lines, tallyLines("No verdict", m.open, s), tallyLines("Not checked", m.unchecked, s), []string{completenessLine(s)})
	if m.chains.all > 0 && (s.Period == nil || s.Period.Since.IsZero()) { // no chain need be whole in a period
		lines = append(lines, m.chains.String())
	}
	return slices.Concat(lines, passedOverLines(s), boldLines(s.facts(asMarkdown)...))
}

func (m *Markdown) footer(s Summary) []string {
	return slices.Concat(boldLines(append(s.timing(asMarkdown), s.extent(asMarkdown)...)...), tallyLines("Note", m.notes, s), boldLines(fact{"Not shown", unprovable}))
}

func bullets(lines []string) string { return "- " + strings.Join(lines, "\n- ") }

func boldLines(facts ...fact) (lines []string) {
	for _, f := range facts {
		lines = append(lines, fmt.Sprintf("**%s:** %s.", f.label, f.text))
	}
	return lines
}

func tallyLines(lead string, t tally, s Summary) (lines []string) {
	for _, entry := range t.entries {
		label := fmt.Sprintf("**%s** (%v):", lead, entry.amount)
		if entry.reports == s.Total() {
			label = "**" + lead + ":**"
		}
		lines = append(lines, label+" "+code(entry.text, maxSentence))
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
	line := fmt.Sprintf("**Passed over:** %s.", printable.Count(len(s.PassedOver), "path", "paths"))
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
	c := s.Completeness
	switch {
	case c == nil:
		return lead + "not checked, so receipts may have been left out."
	case c.Check.Name != checkComplete:
		return fmt.Sprintf("%snot shown, since the log failed %s.", lead, code(c.Check.Name, maxCell))
	case c.Check.Status == receipt.Pass && c.Issuers:
		return fmt.Sprintf("%scomplete: %s.", lead, prose(c.Check.Detail))
	case c.Check.Status == receipt.Pass:
		return fmt.Sprintf("%scomplete. These receipts account for %v.", lead, *c)
	}
	line := fmt.Sprintf("%snot shown: %s.", lead, code(c.Check.Detail, maxSentence))
	if c.Check.Status == receipt.Fail {
		line = fmt.Sprintf("%s**not complete**: %s.", lead, code(c.Check.Detail, maxSentence))
	}
	if !c.Issuers {
		line += fmt.Sprintf(" The range was %v.", *c)
	}
	return line
}

// chainTally counts chains, and those that the log shows to have no other receipts.
type chainTally struct{ all, whole int }

func (t *chainTally) add(r Report) {
	if r.Chain == nil {
		return
	}
	if t.all++; r.Chain.WholeAsOf != nil && r.Verdict.OK() {
		t.whole++
	}
}

func (t chainTally) String() string {
	switch {
	case t.whole == 0:
		return "**Chains:** none is shown to be whole, so a tail may have been cut."
	case t.all == 1:
		return "**Chains:** the chain is shown to be whole."
	}
	return fmt.Sprintf("**Chains:** %d of %d %s shown to be whole.", t.whole, t.all, agree(t.whole, "is", "are"))
}

// plainWords matches text in which Markdown finds no markup, link, mention or reference.
var plainWords = regexp.MustCompile(`^(?:[A-Za-z0-9 ,;'()-]|[.:][0-9 ])*$`)

// prose returns a sentence of the verifier's as it is, unless a name in it makes a code span necessary.
func prose(text string) string {
	if len(text) <= maxSentence && plainWords.MatchString(text) {
		return text
	}
	return code(text, maxSentence)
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
