package logctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/verify"
)

// printer writes the full report of a file that is named alone, and otherwise a
// list, entry by entry so that none is held in memory.
type printer struct {
	out    *bufio.Writer // keeps its first error for Flush
	asJSON bool

	// alone holds until a second report shows that the file has several receipts.
	alone  bool
	first  *verify.Report
	listed int
}

func newPrinter(stdout io.Writer, asJSON, alone bool) *printer {
	return &printer{out: bufio.NewWriter(stdout), asJSON: asJSON, alone: alone}
}

func (p *printer) report(r verify.Report) error {
	if p.alone && p.first == nil {
		p.first = &r
		return nil
	}
	if p.alone {
		p.alone = false
		if err := p.list(*p.first); err != nil {
			return err
		}
	}
	return p.list(r)
}

func (p *printer) list(r verify.Report) error {
	p.listed++
	if !p.asJSON {
		_, err := p.out.WriteString(r.Brief())
		return err
	}
	before := ",\n    "
	if p.listed == 1 {
		before = "{\n  \"files\": [\n    "
	}
	entry, err := indented(r, "    ")
	if err == nil {
		_, err = p.out.WriteString(before + entry)
	}
	return err
}

func (p *printer) finish(summary verify.Summary, _ error) error {
	switch {
	case p.alone && p.first != nil:
		if p.first.Err != nil {
			return p.first.Err
		}
		if err := printResult(p.out, p.first, p.asJSON); err != nil {
			return err
		}
	case p.listed == 0 && summary.Completeness == nil && summary.PassedOver == nil:
	case p.asJSON:
		members, err := indented(summary, "")
		if err != nil {
			return err
		}
		if p.listed == 0 {
			fmt.Fprint(p.out, "{\n  \"files\": [")
		}
		fmt.Fprintf(p.out, "\n  ],%s\n", strings.TrimPrefix(members, "{"))
	default:
		fmt.Fprintf(p.out, "\n%v", summary)
	}
	return p.out.Flush()
}

// maxExplained bounds the entries on stderr that say why a row did not pass.
const maxExplained = 200

// markdownPrinter writes a report for a pull request, even of a run that could not finish.
type markdownPrinter struct {
	stdout, stderr io.Writer
	markdown       verify.Markdown
	explained      int
}

func (p *markdownPrinter) report(r verify.Report) error {
	if p.markdown.Add(r); !r.Verdict.OK() && p.explained < maxExplained {
		p.explained++
		_, _ = io.WriteString(p.stderr, r.Brief()) // the report does not depend on it
	}
	return nil
}

func (p *markdownPrinter) finish(summary verify.Summary, runErr error) error {
	if runErr != nil {
		runErr = remedy.Reword(runErr, "%s", explain(runErr))
	}
	_, err := io.WriteString(p.stdout, p.markdown.Render(summary, runErr))
	return err
}

// commandFree breaks up the one form of workflow command that a runner finds in
// the middle of a line. Each write must be whole lines.
type commandFree struct{ io.Writer }

func (w commandFree) Write(text []byte) (int, error) {
	return io.WriteString(w.Writer, strings.ReplaceAll(string(text), "##[", "##?"))
}

type result interface {
	fmt.Stringer
	json.Marshaler
}

func printResult(out io.Writer, r result, asJSON bool) (err error) {
	if !asJSON {
		_, err = io.WriteString(out, r.String())
		return err
	}
	text, err := indented(r, "")
	if err == nil {
		_, err = fmt.Fprintln(out, text)
	}
	return err
}

// indented also escapes what JSON leaves as it is but a terminal acts on, such
// as C1 controls and direction marks. Those occur only inside strings.
func indented(value json.Marshaler, prefix string) (string, error) {
	text, err := json.MarshalIndent(value, prefix, "  ")
	var safe strings.Builder
	safe.Grow(len(text))
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String(), err
}
