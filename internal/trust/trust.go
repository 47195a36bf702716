// Package trust holds the rules by which anyone judges a log, each written once:
//
//   - which key may sign a head ([Identity]), and how keys hand over ([CheckHandover]);
//   - whether one tree extends another ([Compare]), and whose fault it is if not ([History]);
//   - which cosignatures count, and when they made a quorum ([Quorum]).
//
// It does no I/O and reads no clock. Where a rule needs a proof or the time,
// the caller passes a function that gives it.
package trust

import (
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

var (
	// ErrCheckFailed matches every error that shows the log to be wrong.
	ErrCheckFailed = errors.New("the log failed a check")
	// ErrOtherLog reports a head that a trusted key signed for another log id.
	ErrOtherLog = errors.New("the head is of another log")
	// ErrRetiredKey reports a head that a key signed beyond its handover. It is
	// no fault of the log's: the key may have been stolen since.
	ErrRetiredKey = errors.New("the key was retired")
)

// failure is a cause that also matches [ErrCheckFailed].
type failure struct{ error }

func (e failure) Unwrap() []error { return []error{e.error, ErrCheckFailed} }

// Failedf is [fmt.Errorf] for an error that matches [ErrCheckFailed].
func Failedf(format string, args ...any) error { return failure{fmt.Errorf(format, args...)} }

// KeyName is how a message names a key.
func KeyName(key checkpoint.PublicKey) string { return printable.Short(key.ID()) }
