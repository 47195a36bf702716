package client

import (
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// KeySource says why a log's key is trusted.
type KeySource string

// The sources of a key, strongest first.
const (
	KeyPinned     KeySource = "pinned"
	KeyRemembered KeySource = "remembered"
	KeyFirstSeen  KeySource = "first seen now"
)

// Identity is a log's id with the keys that may sign for it. They are trusted
// only as a pair, since one key may sign for many logs.
type Identity struct {
	// LogID is empty only for an agent-custody log that has no id.
	LogID string
	// Keys has the current key first, and retired ones last.
	Keys []checkpoint.PublicKey
	// Source is that of the key from which any handovers were followed.
	Source KeySource
	// Handovers are oldest first. Add to them only with [Identity.Follow].
	Handovers []checkpoint.Handover
}

// Open checks that head's signed forms, of which one may be missing, are this
// log's and agree. It returns head with what they say, and the newest key that signed.
//
// A retired key's head fails with [ErrRetiredKey] if it is plainly not within
// the key's handover. Only a [Client] can tell that a smaller one is.
//
// This is the one place that decides which key may sign a head.
func (id Identity) Open(head checkpoint.SignedHead) (checkpoint.SignedHead, checkpoint.PublicKey, error) {
	head, signer, err := id.openSigned(head)
	handover, retired := id.Retired(signer)
	switch {
	case err != nil || !retired:
	case head.Tree.Size > handover.Tree.Size:
		err = retiredError(handover, head.Tree, "is larger")
	case head.Tree.Size == handover.Tree.Size && head.Tree != handover.Tree:
		err = retiredError(handover, head.Tree, "is not of that history")
	}
	if err != nil {
		return checkpoint.SignedHead{}, checkpoint.PublicKey{}, err
	}
	return head, signer, nil
}

// openSigned is Open, whether or not the key was retired.
func (id Identity) openSigned(head checkpoint.SignedHead) (checkpoint.SignedHead, checkpoint.PublicKey, error) {
	open := id.openTreeHead
	if head.TreeHead.Payload == "" && head.Checkpoint != "" {
		open = id.openCheckpoint
	}
	stated, signer, err := open(head)
	if err != nil {
		return checkpoint.SignedHead{}, checkpoint.PublicKey{}, checkError{err}
	}
	head.Head = stated
	return head, signer, nil
}

// openByNewest prefers the newer key, whose signature comes second in an overlap.
func (id Identity) openByNewest(signed checkpoint.Envelope) (checkpoint.Head, checkpoint.PublicKey, error) {
	if len(id.Handovers) > 0 {
		for _, key := range id.Keys {
			if head, _, err := signed.OpenHead(key); !errors.Is(err, checkpoint.ErrUnknownSigner) {
				return head, key, err
			}
		}
	}
	return signed.OpenHead(id.Keys...)
}

func (id Identity) openTreeHead(signed checkpoint.SignedHead) (checkpoint.Head, checkpoint.PublicKey, error) {
	head, signer, err := id.openByNewest(signed.TreeHead)
	if err != nil {
		return head, signer, err
	}
	if err := id.names(head.LogID); err != nil || signed.Checkpoint == "" {
		return head, signer, err
	}
	tree, _, err := signed.Checkpoint.Open(id.LogID, signer)
	if err == nil && tree != head.Tree {
		err = fmt.Errorf("the tree head is for %v, but its checkpoint for %v", head.Tree, tree)
	}
	return head, signer, err
}

func (id Identity) openCheckpoint(signed checkpoint.SignedHead) (checkpoint.Head, checkpoint.PublicKey, error) {
	head, err := signed.Checkpoint.UnverifiedHead()
	if err != nil {
		return head, checkpoint.PublicKey{}, err
	}
	_, signer, err := signed.Checkpoint.Open(head.LogID, id.Keys...)
	if err == nil {
		err = id.names(head.LogID)
	}
	return head, signer, err
}

func (id Identity) names(logID string) error {
	if logID != id.LogID {
		return fmt.Errorf("%w: it names %s, where %s is expected", ErrOtherLog, logName(logID), logName(id.LogID))
	}
	return nil
}

func logName(id string) string {
	if id == "" {
		return "no log"
	}
	return "log " + printable.Line(fmt.Sprintf("%.300s", id))
}
