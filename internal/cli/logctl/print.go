package logctl

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/verify"
)

// printer writes the full report of a file that is named alone, and otherwise a
// list. JSON goes out entry by entry, so that none is held in memory.
type printer struct {
	out    *bufio.Writer // keeps its first error for Flush
	asJSON bool
	text   verify.Text
	files  jsonList

	// alone holds until a second report shows that the file has several receipts.
	alone bool
	first *verify.Report
}

func newPrinter(stdout io.Writer, asJSON, alone bool) *printer {
	out := bufio.NewWriter(stdout)
	return &printer{out: out, asJSON: asJSON, files: jsonList{out: out, name: "files"}, alone: alone}
}

func (p *printer) report(r verify.Report) error {
	if p.alone && p.first == nil {
		p.first = &r
		return nil
	}
	if err := p.startList(); err != nil {
		return err
	}
	return p.list(r)
}

// startList lists the report that was held back in case it was the only one.
func (p *printer) startList() error {
	first := p.first
	if p.alone, p.first = false, nil; first == nil {
		return nil
	}
	return p.list(*first)
}

func (p *printer) list(r verify.Report) error {
	if p.asJSON {
		return p.files.add(r)
	}
	p.text.Add(r)
	return nil
}

func (p *printer) finish(summary verify.Summary, runErr error) error {
	// One file's report must not stand for a run that found more.
	if p.first != nil && runErr == nil && summary.Completeness == nil && summary.Verdict() == p.first.Verdict {
		return cmp.Or(p.finishAlone(summary), p.out.Flush())
	}
	return cmp.Or(p.startList(), p.finishList(summary, runErr), p.out.Flush())
}

func (p *printer) finishAlone(summary verify.Summary) error {
	if p.first.Err == nil {
		return printResult(p.out, verify.Single{Report: *p.first, Summary: summary}, p.asJSON)
	}
	if !p.asJSON {
		fmt.Fprintln(p.out, summary.Result(nil))
	}
	return p.first.Err
}

func (p *printer) finishList(summary verify.Summary, runErr error) error {
	if !p.asJSON {
		return p.text.Render(p.out, summary, runErr)
	}
	if !p.files.begun && summary.Completeness == nil && summary.PassedOver == nil {
		return nil
	}
	return p.files.end(summary)
}

// jsonList writes an object whose first member is a list, entry by entry, and whose others are a summary's.
type jsonList struct {
	out   io.Writer
	name  string
	begun bool
}

func (l *jsonList) add(value json.Marshaler) error {
	entry, err := indented(value, "    ")
	if err == nil {
		_, err = fmt.Fprintf(l.out, "%s\n    %s", cmp.Or(l.begin(), ","), entry)
	}
	return err
}

func (l *jsonList) end(summary verify.Summary) error {
	members, err := indented(summary, "")
	if err == nil {
		_, err = fmt.Fprintf(l.out, "%s\n  ],%s\n", l.begin(), strings.TrimPrefix(members, "{"))
	}
	return err
}

// begin returns the object's start, the first time.
func (l *jsonList) begin() string {
	if l.begun {
		return ""
	}
	l.begun = true
	return fmt.Sprintf("{\n  %q: [", l.name)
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
