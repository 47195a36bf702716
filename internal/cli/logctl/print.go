package logctl

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/verify"
)

// printer writes the full report of a file that is named alone, and otherwise a
// list, entry by entry so that none is held in memory.
type printer struct {
	out    *bufio.Writer // keeps its first error for Flush
	asJSON bool

	// alone holds until a second report shows that the file has several receipts.
	alone    bool
	first    *verify.Report
	listed   int
	firstErr error
}

func newPrinter(stdout io.Writer, paths []string, asJSON bool) *printer {
	info, err := os.Stat(paths[0])
	return &printer{out: bufio.NewWriter(stdout), asJSON: asJSON, alone: len(paths) == 1 && (err != nil || !info.IsDir())}
}

func (p *printer) report(r verify.Report) error {
	if p.firstErr == nil {
		p.firstErr = r.Err
	}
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

func (p *printer) finish(summary verify.Summary) error {
	switch {
	case p.alone && p.first != nil:
		if p.first.Err != nil {
			return p.first.Err
		}
		if err := printResult(p.out, p.first, p.asJSON); err != nil {
			return err
		}
	case p.listed == 0 && summary.Completeness == nil:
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
