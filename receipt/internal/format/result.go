package format

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// Status is the outcome of a check.
type Status string

const (
	// Pass means that the check was made and holds.
	Pass Status = "pass"
	// Fail means that the check was made and does not hold.
	Fail Status = "fail"
	// NotChecked means that a key which the check needs was not given.
	NotChecked Status = "not checked"
)

// OnePerID names the check that two different receipts with one id fail, in any format.
const OnePerID = "one receipt for each id"

// Check is one line of a result.
type Check struct {
	Name   string
	Status Status
	// Detail says what differs, or what a pass rests on. It may be empty.
	Detail string
}

// Result is the outcome of an item's own checks. Control characters in its
// checks, remarks and summary are already escaped; Markdown and HTML are not.
type Result struct {
	// Checks are in the format's order. One that does not apply is absent.
	Checks []Check
	// Remarks are worth showing, but change no verdict: for example, that no key
	// was given for optional evidence.
	Remarks []string
	// SignatureVerified reports that an issuer key opened the receipt. If it is
	// false, Statement and Summary are only what the file claims.
	SignatureVerified bool
	// ValidLeaves counts a chain's leading leaves against which no check failed: all
	// of them, unless Status is Fail. It is zero for an item that is no chain.
	ValidLeaves int
	// Statement is the signed content as valid JSON; for a chain, a description of
	// it. It is nil for a plain file and when a check stopped the run.
	Statement json.RawMessage
	// Summary is nil exactly when Statement is.
	Summary *Summary
}

// Status is Fail if any check failed, else NotChecked if any was not made, else Pass.
func (r Result) Status() Status {
	status := Pass
	for _, check := range r.Checks {
		if check.Status == Fail {
			return Fail
		}
		if check.Status != Pass {
			status = NotChecked
		}
	}
	return status
}

// Summary is what a receipt says, ready to show.
type Summary struct {
	// Issuer follows "ISSUER: " in a report: the kind, and what that kind proves.
	Issuer string
	// Rows make the field, provenance and value table.
	Rows []Row
	// Tool is the tool's name, and Outcome the call's status, such as "executed".
	Tool, Outcome string
	// InClear names the arguments, prompts, results and fact values that hold data with nothing
	// withheld under them, such as "request.args": in a chain, those of any of its receipts.
	// For a format whose members are not published, it goes by likely names.
	InClear []string
}

// Row is one field of a summary. A value that is no string is compact JSON.
type Row struct {
	Field, Provenance, Value string
}

// Claimed returns a row whose value is only the issuer's word.
func Claimed(field, value string) Row { return Row{Field: field, Provenance: "claimed", Value: value} }

// Unchecked is the error of a check that could not be made. Any other error fails it.
type Unchecked string

func (u Unchecked) Error() string { return string(u) }

// NoKey is the error of a check that needs a key of this role, when none was given.
func NoKey(role string) error { return Unchecked("no " + role + " key was given") }

// Failed reports an error that fails a check.
func Failed(err error) bool {
	_, unchecked := errors.AsType[Unchecked](err)
	return err != nil && !unchecked
}

// Report builds a result, and makes its text safe to print.
type Report struct{ Result }

// Add records a check, and reports whether the checks that depend on it may run.
func (r *Report) Add(name string, err error) bool { return r.AddWith(name, "", err) }

// AddWith is [Report.Add] with the detail to show on a pass.
func (r *Report) AddWith(name, detail string, err error) bool {
	status := Pass
	if err != nil {
		status, detail = NotChecked, err.Error()
	}
	if Failed(err) {
		status = Fail
	}
	r.Checks = append(r.Checks, Check{Name: printable.Line(name), Status: status, Detail: printable.Line(detail)})
	return status != Fail
}

// Remark records something that changes no verdict.
func (r *Report) Remark(text string) { r.Remarks = append(r.Remarks, printable.Line(text)) }

// Excerpt returns the start of a receipt's text, as one line that is safe to print.
func Excerpt(text string) string { return printable.Line(Shorten(text)) }

// Shorten returns the start of a receipt's text, not escaped.
func Shorten(text string) string {
	const limit = 200
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
