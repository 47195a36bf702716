package client

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

var (
	// ErrCheckFailed matches every error that shows the log to be wrong: a bad
	// signature or proof, an untrusted key, another log's id, a [ForkError].
	ErrCheckFailed = errors.New("the log failed a check")
	// ErrOtherLog reports a head that a trusted key signed for another log id.
	ErrOtherLog = errors.New("the head is of another log")
	// ErrRetiredKey reports a head that a key signed beyond its handover. It is
	// no fault of the log's: the key may have been stolen since.
	ErrRetiredKey = errors.New("the key was retired")
	// ErrNotLogged is the log's word that it does not hold a leaf.
	ErrNotLogged = errors.New("the log does not hold this leaf")
)

// checkError is a cause that also matches [ErrCheckFailed].
type checkError struct{ error }

func (e checkError) Unwrap() []error { return []error{e.error, ErrCheckFailed} }

func failedf(format string, args ...any) error { return checkError{fmt.Errorf(format, args...)} }

// ForkError holds two heads that the log signed and cannot reconcile.
type ForkError struct {
	URL string
	Log Identity
	// Known was seen first, or given by the caller. Shown contradicts it.
	// The TreeHead of either may be one of the log's handovers.
	Known, Shown checkpoint.SignedHead
	// Shrunk says that Shown is the log's current head, yet smaller than Known.
	Shrunk bool
	// Consistency is the proof between heads of different sizes, from the log or
	// its tiles. Where RFC 9162 leaves the old root out, it starts with that.
	Consistency []checkpoint.Hash
	// Witnesses may be set before Save, to keys whose cosignatures date Known.
	Witnesses []checkpoint.WitnessKey
}

func (e *ForkError) Error() string {
	if handover, retired := e.Log.retiredSigner(e.Known); retired && e.Shown.TreeHead.Payload == handover.Envelope.Payload {
		return fmt.Sprintf("key %s was retired at %v, which does not extend a head of %v that was seen from that key before. "+
			"Either the log dropped or replaced leaves, or someone else holds the key", keyName(handover.From), handover.Tree, e.Known.Tree)
	}
	if e.Shrunk {
		return fmt.Sprintf("the log has shrunk: it signed a head of %v, and now shows %v. It has lost leaves, or hides them",
			e.Known.Tree, e.Shown.Tree)
	}
	return fmt.Sprintf("the log shows two histories: it signed a head of %v and one of %v, and cannot prove that they agree. "+
		"It may have dropped or replaced leaves", e.Known.Tree, e.Shown.Tree)
}

// Unwrap returns [ErrCheckFailed].
func (e *ForkError) Unwrap() error { return ErrCheckFailed }

// Save writes both heads to an evidence file under stateDir, or failing that
// in a temporary directory, and returns its path.
func (e *ForkError) Save(stateDir string) (string, error) {
	evidence := logstate.Evidence{
		URL: e.URL, LogID: e.Log.LogID, Keys: e.Log.Keys, Kind: "fork",
		Known: logstate.HeadOf(e.Known), Shown: logstate.HeadOf(e.Shown), Consistency: e.Consistency,
		Handovers: logstate.Envelopes(e.Log.Handovers),
	}
	for _, witness := range e.Witnesses {
		evidence.Witnesses = append(evidence.Witnesses, witness.String())
	}
	if e.Shrunk {
		evidence.Kind = "shrunk"
	}
	return evidence.Save(stateDir)
}

// SlotError is the log's word that a slot already holds another leaf.
type SlotError struct {
	// Entry is the position of the refused entry among those given.
	Entry       int
	Slot, Holds checkpoint.Hash
}

func (e *SlotError) Error() string {
	return fmt.Sprintf("slot %s already holds another leaf, %s", printable.Short(e.Slot.String()), printable.Short(e.Holds.String()))
}

// StatusError is a refusal by the log, or by a proxy in front of it.
type StatusError struct {
	URL  string
	Code int
	// Message is the server's own, shortened and safe to print.
	Message string

	stopped  bool
	conflict *SlotError
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.URL, e.Code, http.StatusText(e.Code))
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}
