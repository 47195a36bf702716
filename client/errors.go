package client

import (
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

var (
	// ErrCheckFailed matches every error that shows the log to be wrong: a bad
	// signature or proof, an untrusted key, another log's id, a [ForkError].
	ErrCheckFailed = trust.ErrCheckFailed
	// ErrOtherLog reports a head that a trusted key signed for another log id.
	ErrOtherLog = trust.ErrOtherLog
	// ErrRetiredKey reports a head that a key signed beyond its handover. It is
	// no fault of the log's: the key may have been stolen since.
	ErrRetiredKey = trust.ErrRetiredKey
	// ErrNotLogged is the log's word that it does not hold a leaf.
	ErrNotLogged = errors.New("the log does not hold this leaf")
	// ErrNotWitnessed reports a leaf that is proved to be logged, but lacks its cosignatures.
	ErrNotWitnessed = errors.New("logged, but not witnessed")
)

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
	return (&trust.Fork{Log: e.Log, Known: e.Known, Shown: e.Shown, Shrunk: e.Shrunk}).Error()
}

// Unwrap returns [ErrCheckFailed].
func (e *ForkError) Unwrap() error { return ErrCheckFailed }

// Save writes both heads to an evidence file under stateDir, or failing that
// in a temporary directory, and returns its path.
func (e *ForkError) Save(stateDir string) (string, error) {
	evidence := logstate.Evidence{
		URL: e.URL, LogID: e.Log.LogID, Keys: e.Log.Keys, Kind: "fork",
		Known: wire.HeadOf(e.Known), Shown: wire.HeadOf(e.Shown), Consistency: e.Consistency,
		Handovers: trust.Envelopes(e.Log.Handovers),
	}
	for _, witness := range e.Witnesses {
		evidence.Witnesses = append(evidence.Witnesses, witness.String())
	}
	if e.Shrunk {
		evidence.Kind = "shrunk"
	}
	return evidence.Save(stateDir)
}

// public turns a [trust.Fork] into a [ForkError], and returns any other error as it is.
func (s *session) public(err error) error {
	fork, ok := errors.AsType[*trust.Fork](err)
	if !ok {
		return err
	}
	return &ForkError{
		URL: s.server.Base.String(), Log: fork.Log,
		Known: fork.Known, Shown: fork.Shown, Shrunk: fork.Shrunk, Consistency: fork.Consistency,
	}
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

// StatusError is a refusal by the log, or by a proxy in front of it. Its fields are
// URL, Code, Message (the server's own, safe to print), RetryAfter and the raw Body.
type StatusError = remote.StatusError
