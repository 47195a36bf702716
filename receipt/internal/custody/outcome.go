package custody

import (
	"fmt"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func noKey(role string) error { return format.Unchecked("no " + role + " key was given") }

// all returns the first failure or, if there is none, the first reason why
// something was not checked.
func all(errs ...error) error {
	var first error
	for _, err := range errs {
		if format.Failed(err) {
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
	if !format.Failed(err) {
		return err
	}
	return fmt.Errorf("%w, so %s", err, consequence)
}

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
