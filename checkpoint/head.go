package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// HeadType is the DSSE payload type of a tree head.
const HeadType = "application/vnd.agent-custody.treehead+json"

// TimeLayout is how a time is written, in UTC, wherever the log signs one.
const TimeLayout = "2006-01-02T15:04:05.000Z"

// Head is what a log states about its tree.
type Head struct {
	// LogID is empty in the head of an issuer's local log.
	LogID string
	Tree  Tree
	// Time is the moment of signing, by the log's clock. A checkpoint has none.
	Time time.Time
	// Superseded marks a head that was signed on request for a past size. The
	// log was already larger at Time, so the head shows nothing about absence.
	Superseded bool
}

// SignedHead is one head in both signed forms.
type SignedHead struct {
	Head
	TreeHead   Envelope
	Checkpoint Note
}

// headPayload lists its members in canonical order.
type headPayload struct {
	Log        string `json:"log,omitempty"`
	RootHash   Hash   `json:"rootHash"`
	Superseded bool   `json:"superseded,omitempty"`
	Timestamp  string `json:"timestamp"`
	TreeSize   uint64 `json:"treeSize"`
}

// Sign signs h in both forms. It fails for a log id that [CheckLogID] refuses.
func (k *PrivateKey) Sign(h Head) (SignedHead, error) {
	h.Time = h.Time.UTC().Truncate(time.Millisecond)
	note, err := k.signNote(h.LogID, h.Tree)
	if err != nil {
		return SignedHead{}, err
	}
	envelope, err := k.SignTreeHead(h)
	if err != nil {
		return SignedHead{}, err
	}
	return SignedHead{Head: h, TreeHead: envelope, Checkpoint: note}, nil
}

// SignTreeHead signs h as a DSSE envelope.
func (k *PrivateKey) SignTreeHead(h Head) (Envelope, error) {
	var payload bytes.Buffer
	encoder := json.NewEncoder(&payload)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(headPayload{ // these types always encode
		Log:        h.LogID,
		RootHash:   h.Tree.Root,
		Superseded: h.Superseded,
		Timestamp:  h.Time.UTC().Format(TimeLayout),
		TreeSize:   h.Tree.Size,
	})
	return k.SignEnvelope(HeadType, bytes.TrimSpace(payload.Bytes()))
}

// OpenHead returns the tree head in e and the trusted key that signed it.
// One key may sign for many logs, so the caller must compare LogID.
func (e Envelope) OpenHead(trusted ...PublicKey) (Head, PublicKey, error) {
	payload, signer, err := e.Open(trusted...)
	if err != nil {
		return Head{}, PublicKey{}, err
	}
	head, err := parseHead(e.PayloadType, payload)
	if err != nil {
		return Head{}, PublicKey{}, err
	}
	return head, signer, nil
}

// UnverifiedHead reads the tree head in e. Nothing vouches for what it says.
func (e Envelope) UnverifiedHead() (Head, error) {
	payload, err := e.UnverifiedPayload()
	if err != nil {
		return Head{}, err
	}
	return parseHead(e.PayloadType, payload)
}

func parseHead(payloadType string, payload []byte) (Head, error) {
	if payloadType != HeadType {
		return Head{}, fmt.Errorf("not a tree head: its type is %.80q", payloadType)
	}
	// A struct would also match "treesize", and so read another head than
	// agent-custody's tools do from the same signed bytes.
	var members map[string]json.RawMessage
	if json.Unmarshal(payload, &members) != nil {
		return Head{}, errors.New("payload is not JSON")
	}
	size, root := member[uint64](members, "treeSize"), member[Hash](members, "rootHash")
	if size == nil || *size > maxTreeSize {
		return Head{}, errors.New("the tree head's treeSize is not a whole number from 0 to 2^53-1")
	}
	if root == nil {
		return Head{}, errors.New("the tree head's rootHash is not 64 lowercase hex characters")
	}
	head := Head{Tree: Tree{Size: *size, Root: *root}}
	if _, named := members["log"]; named {
		id := member[string](members, "log")
		if id == nil || *id == "" {
			return Head{}, errors.New("the tree head's log is not a name")
		}
		head.LogID = *id
	}
	if signedAt := member[time.Time](members, "timestamp"); signedAt != nil {
		head.Time = signedAt.UTC()
	}
	_, head.Superseded = members["superseded"]
	return head, nil
}

// member returns nil for a member that is absent, null or not a T.
func member[T any](members map[string]json.RawMessage, name string) *T {
	var value *T
	if json.Unmarshal(members[name], &value) != nil {
		return nil
	}
	return value
}

// AlsoSign adds k's signature to both forms of a head, for the overlap of a key rotation.
func (k *PrivateKey) AlsoSign(h SignedHead) (SignedHead, error) {
	own, err := k.signNote(h.LogID, h.Tree)
	if err != nil {
		return SignedHead{}, err
	}
	_, line, _ := strings.Cut(string(own), "\n\n")
	h.Checkpoint += Note(line)
	h.TreeHead, err = k.Countersign(h.TreeHead)
	return h, err
}
