package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// handoverType is the DSSE payload type of a [Handover].
const handoverType = "application/vnd.receiptlog.handover.v1+json"

// Handover retires a log's key in favour of another. A key signs only one.
// Afterwards its heads count only if Tree begins with theirs.
//
// Both keys sign it, so whoever trusts either can learn of the other.
type Handover struct {
	LogID    string
	From, To PublicKey
	Tree     Tree
	Time     time.Time
	// Envelope is the signed form.
	Envelope Envelope
}

// handoverPayload lists its members in canonical order.
type handoverPayload struct {
	From      *PublicKey `json:"from"`
	Log       string     `json:"log"`
	RootHash  *Hash      `json:"rootHash"`
	Timestamp string     `json:"timestamp"`
	To        *PublicKey `json:"to"`
	TreeSize  *uint64    `json:"treeSize"`
}

// HandOver retires k at the given head, in favour of next.
func (k *PrivateKey) HandOver(next *PrivateKey, at Head) (Handover, error) {
	h := Handover{LogID: at.LogID, From: k.Public(), To: next.Public(), Tree: at.Tree, Time: at.Time.UTC().Truncate(time.Millisecond)}
	payload, _ := json.Marshal(handoverPayload{ // these types always encode
		From: &h.From, Log: h.LogID, RootHash: &h.Tree.Root, Timestamp: h.Time.Format(TimeLayout), To: &h.To, TreeSize: &h.Tree.Size,
	})
	signed, err := k.SignEnvelope(handoverType, payload)
	if err == nil {
		h.Envelope, err = next.Countersign(signed)
	}
	return h, err
}

// OpenHandover returns the handover in e if both of the keys it names signed it.
// Anyone can make one: the caller must compare LogID, and already trust one key.
func (e Envelope) OpenHandover() (Handover, error) {
	payload, err := e.UnverifiedPayload()
	if err != nil {
		return Handover{}, err
	}
	var stated handoverPayload
	if e.PayloadType != handoverType || json.Unmarshal(payload, &stated) != nil {
		return Handover{}, errors.New("not a key handover")
	}
	signedAt, err := time.Parse(TimeLayout, stated.Timestamp)
	if err != nil || stated.From == nil || stated.To == nil || stated.RootHash == nil || stated.TreeSize == nil || *stated.From == *stated.To {
		return Handover{}, errors.New("a key handover must name two keys, a size, a root and a time")
	}
	for _, key := range []PublicKey{*stated.From, *stated.To} {
		if _, _, err := e.Open(key); err != nil {
			return Handover{}, fmt.Errorf("the key handover is not signed by key %s", short(key.ID()))
		}
	}
	tree := Tree{Size: *stated.TreeSize, Root: *stated.RootHash}
	return Handover{LogID: stated.Log, From: *stated.From, To: *stated.To, Tree: tree, Time: signedAt, Envelope: e}, nil
}
