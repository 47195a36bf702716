package verify

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/receipt"
)

// MarkdownMarker is the first line of what [Markdown] returns. It is
// agent-custody's, so that a comment of its action is taken over.
const MarkdownMarker = "<!-- agent-custody -->"

const maxMarkdownBases = 5

// Markdown is [Paths] with a report for a pull request: the verdict, a table
// with failures first, what the verdict rests on, and whether the set is
// complete. The report is of bounded size, and is there even with an error.
//
// agent-custody's rules for a repository apply. A bundle must be named for its
// receipt, and in a directory only top-level *.json files count as bundles. A
// path that does not exist holds nothing. A chain must be whole unless the
// config's Scope says otherwise, even if one receipt's file is named alone.
func Markdown(ctx context.Context, config Config, paths []string, each func(Report) error) (string, Summary, error) {
	var rows table
	var chains chainTally
	files := newSelection(paths, config.Skipped)
	files.complete = config.Scope.Complete
	config.Skipped, config.sift = files.skip, files.sift
	summary, err := Paths(ctx, config, paths, func(r Report) error {
		rows.add(r)
		chains.add(r)
		return each(r)
	})
	noun := "receipts"
	if chains.all > 0 {
		noun = "receipts and chains"
	}
	parts := []string{MarkdownMarker + "\n## agent-custody receipts", headline(summary, noun, err)}
	if summary.Total() > 0 {
		parts = append(parts, rows.String())
	}
	if summary.Total() > 0 || summary.Completeness != nil {
		parts = append(parts, footer(summary, chains, files.passedOver))
	}
	return strings.Join(parts, "\n\n") + "\n", summary, err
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

func footer(s Summary, chains chainTally, passedOver int) string {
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
	if passedOver > 0 {
		lines = append(lines, fmt.Sprintf("**Passed over:** %d of the paths, as missing, hidden, linked, in a subdirectory or not named `*.json`.", passedOver))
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
