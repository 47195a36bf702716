package logctl

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/verify"
)

// maxColumn bounds a cell of the aligned list, so that one long name does not widen every row.
const maxColumn = 60

// callList renders a run as a row for each call, and one for each file that holds none.
// It keeps all rows, to put them in time order.
type callList struct {
	stdout, stderr io.Writer
	asCSV, asJSON  bool
	rows           []callRow
}

type callRow struct {
	verify.Call
	of *listedReport
}

// listedReport is what the rows of one report share.
type listedReport struct {
	path, id, problem string
	verdict           verify.Verdict
	isChain           bool
	notes             []string
}

func (l *callList) report(r verify.Report) error {
	of := &listedReport{r.Path, r.ID, r.Problem(), cmp.Or(r.Verdict, "NO VERDICT"), r.Chain != nil, r.Remarks}
	before := len(l.rows)
	for call := range r.Calls() {
		l.rows = append(l.rows, callRow{call, of})
	}
	if len(l.rows) == before {
		l.rows = append(l.rows, callRow{of: of})
	}
	return nil
}

// finish puts first the rows with no time, among which are all that failed.
func (l *callList) finish(summary verify.Summary, runErr error) error {
	slices.SortStableFunc(l.rows, func(a, b callRow) int { return a.Time.Compare(b.Time) })
	out := bufio.NewWriter(l.stdout) // keeps its first error for Flush
	switch {
	case l.asJSON:
		return cmp.Or(l.writeJSON(out, summary), out.Flush())
	case l.asCSV:
		err := cmp.Or(l.writeCSV(out), out.Flush())
		fmt.Fprint(l.stderr, summary.Outline(runErr))
		return err
	}
	fmt.Fprint(out, summary.Outline(runErr))
	l.writeAligned(out)
	return out.Flush()
}

// callRecord is a row of CSV or JSON.
type callRecord struct {
	Time       string   `json:"time,omitempty"`
	TimeLogged string   `json:"timeLogged,omitempty"`
	Signer     string   `json:"signer,omitempty"`
	Chain      string   `json:"chain,omitempty"`
	Tool       string   `json:"tool,omitempty"`
	Outcome    string   `json:"outcome,omitempty"`
	Verdict    string   `json:"verdict"`
	File       string   `json:"file"`
	Sequence   uint64   `json:"sequence,omitempty"`
	ID         string   `json:"id,omitempty"`
	Problem    string   `json:"problem,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

func (r callRow) record(layout string) callRecord {
	format := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(layout)
	}
	record := callRecord{
		Time: format(r.Time), TimeLogged: format(r.LoggedBy), Signer: r.Signer, Tool: r.Tool, Outcome: r.Outcome,
		Verdict: string(r.of.verdict), File: r.of.path, Sequence: r.Position, Problem: r.of.problem,
	}
	switch {
	case r.of.verdict == verify.Logged: // its notes quote nothing
		record.Notes = r.of.notes
	case r.Signer == "": // an id is the file's claim like the rest, and notes quote it
	case r.of.isChain:
		record.Chain, record.Notes = r.of.id, r.of.notes
	default:
		record.ID, record.Notes = r.of.id, r.of.notes
	}
	return record
}

// columns are those that every form of the list has.
func (r callRecord) columns() []string {
	return []string{r.Time, r.TimeLogged, r.Signer, r.Chain, r.Tool, r.Outcome, r.Verdict}
}

func (r callRow) MarshalJSON() ([]byte, error) { return json.Marshal(r.record(checkpoint.TimeLayout)) }

func (l *callList) writeJSON(out io.Writer, summary verify.Summary) error {
	list := jsonList{out: out, name: "calls"}
	for _, row := range l.rows {
		if err := list.add(row); err != nil {
			return err
		}
	}
	return list.end(summary)
}

func (l *callList) writeCSV(out io.Writer) error {
	table := csv.NewWriter(out) // keeps its first error too
	_ = table.Write([]string{"time", "timeLogged", "signer", "chain", "tool", "outcome", "verdict", "file", "sequence", "id", "problem"})
	for _, row := range l.rows {
		record, sequence := row.record(checkpoint.TimeLayout), ""
		if record.Sequence > 0 {
			sequence = fmt.Sprint(record.Sequence)
		}
		cells := append(record.columns(), record.File, sequence, record.ID, record.Problem)
		for i, cell := range cells {
			cells[i] = printable.Cell(cell)
		}
		_ = table.Write(cells)
	}
	table.Flush()
	return table.Error()
}

// writeAligned measures the rows in one pass and writes them in another, since a tabwriter would hold all their text.
func (l *callList) writeAligned(out io.Writer) {
	if len(l.rows) == 0 {
		return
	}
	heading := []string{"TIME (UTC)", "TIME LOGGED", "SIGNER", "CHAIN", "TOOL", "OUTCOME", "VERDICT"}
	widths := make([]int, len(heading))
	measure := func(cells []string) {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	write := func(cells []string, remark string) {
		var line strings.Builder
		for i, cell := range cells {
			fmt.Fprintf(&line, "%-*s  ", widths[i], cell)
		}
		fmt.Fprintln(out, strings.TrimRight(line.String()+remark, " "))
	}
	measure(heading)
	for _, row := range l.rows {
		measure(row.cells())
	}
	fmt.Fprintln(out)
	write(heading, "")
	for _, row := range l.rows {
		write(row.cells(), row.remark())
	}
}

func (r callRow) cells() []string {
	cells := r.record(time.DateTime).columns()
	for i, cell := range cells {
		if cell = cmp.Or(printable.Line(cell), "-"); utf8.RuneCountInString(cell) > maxColumn {
			cell = fmt.Sprintf("%.*s...", maxColumn-len("..."), cell)
		}
		cells[i] = cell
	}
	return cells
}

// remark identifies a row that is not verified, and says why it is not.
func (r callRow) remark() string {
	if r.of.verdict == verify.Verified && r.Signer != "" {
		return ""
	}
	remark := printable.Line(r.of.path)
	if r.Position > 0 {
		remark += fmt.Sprintf(", sequence %d", r.Position)
	}
	if r.of.problem != "" {
		remark += "  (" + r.of.problem + ")"
	}
	return remark
}
