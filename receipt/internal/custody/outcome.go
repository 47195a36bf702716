package custody

import (
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// unchecked is the error of a check that could not be made. Any other error fails it.
type unchecked string

func (u unchecked) Error() string { return string(u) }

func noKey(role string) error { return unchecked("no " + role + " key was given") }

func failed(err error) bool {
	_, onlyUnchecked := errors.AsType[unchecked](err)
	return err != nil && !onlyUnchecked
}

// all returns the first failure or, if there is none, the first reason why
// something was not checked.
func all(errs ...error) error {
	var first error
	for _, err := range errs {
		if failed(err) {
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// need returns the described failure unless holds.
func need(holds bool, failure string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(failure, args...)
}

// same fails unless two values are equal, naming where each comes from.
func same(what, here string, a jsjson.Value, there string, b jsjson.Value) error {
	if a.Equal(b) {
		return nil
	}
	return fmt.Errorf("the %s differs: %s has %s, %s has %s", what, here, show(a), there, show(b))
}

// within says what an error, which may be nil, is about.
func within(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// meaning adds to a failure what follows from it.
func meaning(err error, consequence string) error {
	if !failed(err) {
		return err
	}
	return fmt.Errorf("%w, so %s", err, consequence)
}

// report collects checks and remarks.
type report struct {
	checks  []format.Check
	remarks []string
}

// add records a check, and reports whether the checks that depend on it may run.
func (r *report) add(name string, err error) bool { return r.addWith(name, "", err) }

// addWith is add with the detail to show on a pass.
func (r *report) addWith(name, detail string, err error) bool {
	status := format.Pass
	if err != nil {
		status, detail = format.NotChecked, err.Error()
	}
	if failed(err) {
		status = format.Fail
	}
	r.checks = append(r.checks, format.Check{Name: printable.Line(name), Status: status, Detail: printable.Line(detail)})
	return status != format.Fail
}

func (r *report) remark(text string) { r.remarks = append(r.remarks, printable.Line(text)) }

// shown puts a value into a message, and costs nothing unless it is printed.
type shown struct{ value jsjson.Value }

func show(v jsjson.Value) shown { return shown{v} }

func (s shown) String() string {
	const most = 100
	if !s.value.Exists() {
		return "nothing"
	}
	text := s.value.String()
	if cut := fmt.Sprintf("%.*s", most, text); cut != text {
		return cut + "..."
	}
	return text
}
