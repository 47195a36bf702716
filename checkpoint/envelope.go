package checkpoint

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Envelope is a DSSE envelope. Payload and signatures are base64, as written.
type Envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     string      `json:"payload"`
	Signatures  []Signature `json:"signatures"`
}

// Signature is one signature on an [Envelope].
type Signature struct {
	KeyID string `json:"keyid"`
	Sig   string `json:"sig"`
}

// ErrUnknownSigner reports that no trusted key signed an envelope or a note.
var ErrUnknownSigner = errors.New("no trusted key matches")

var errMalformedEnvelope = errors.New("malformed envelope")

// SignEnvelope signs payload under the given type.
func (k *PrivateKey) SignEnvelope(payloadType string, payload []byte) (Envelope, error) {
	sig, err := k.SignBytes(preAuthEncoding(payloadType, payload))
	if err != nil {
		return Envelope{}, err
	}
	return Envelope{
		PayloadType: payloadType,
		Payload:     base64.StdEncoding.EncodeToString(payload),
		Signatures:  []Signature{{KeyID: k.Public().ID(), Sig: base64.StdEncoding.EncodeToString(sig)}},
	}, nil
}

// Open returns the payload and the trusted key that signed it. The first
// signature that names a trusted key decides. The caller checks PayloadType.
func (e Envelope) Open(trusted ...PublicKey) (payload []byte, signer PublicKey, err error) {
	payload, err = e.UnverifiedPayload()
	if err != nil || len(e.Signatures) == 0 {
		return nil, PublicKey{}, errMalformedEnvelope
	}
	byID := make(map[string]PublicKey, len(trusted))
	for _, key := range trusted {
		byID[key.ID()] = key
	}
	for _, s := range e.Signatures {
		key, ok := byID[s.KeyID]
		if !ok {
			continue
		}
		sig, err := decodeBase64(s.Sig)
		if err != nil || !ed25519.Verify(key[:], preAuthEncoding(e.PayloadType, payload), sig) {
			return nil, PublicKey{}, fmt.Errorf("signature by %s did not verify", short(s.KeyID))
		}
		return payload, key, nil
	}
	return nil, PublicKey{}, fmt.Errorf("%w keyids [%s]", ErrUnknownSigner, e.signerList())
}

// ClaimsSigner reports whether a signature names the key with that id. It checks none.
func (e Envelope) ClaimsSigner(keyID string) bool {
	return slices.ContainsFunc(e.Signatures, func(s Signature) bool { return s.KeyID == keyID })
}

// UnverifiedPayload decodes the payload. Nothing vouches for what it says.
func (e Envelope) UnverifiedPayload() ([]byte, error) {
	payload, err := decodeBase64(e.Payload)
	if err != nil {
		return nil, errMalformedEnvelope
	}
	return payload, nil
}

func (e Envelope) signerList() string {
	const most = 8
	var ids []string
	for _, s := range e.Signatures[:min(len(e.Signatures), most)] {
		quoted := strconv.QuoteToASCII(short(s.KeyID))
		ids = append(ids, quoted[1:len(quoted)-1])
	}
	if len(e.Signatures) > most {
		ids = append(ids, "...")
	}
	return strings.Join(ids, ", ")
}

func preAuthEncoding(payloadType string, payload []byte) []byte {
	return fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(payloadType), payloadType, len(payload), payload)
}

// DSSE allows either base64 alphabet, and agent-custody also takes white space
// and missing padding.
var base64Spellings = strings.NewReplacer("-", "+", "_", "/", " ", "", "\t", "", "\r", "", "\n", "")

func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.TrimRight(base64Spellings.Replace(text), "="))
}

// Countersign returns e with k's signature after those that it has.
func (k *PrivateKey) Countersign(e Envelope) (Envelope, error) {
	payload, err := e.UnverifiedPayload()
	if err != nil {
		return Envelope{}, err
	}
	own, err := k.SignEnvelope(e.PayloadType, payload)
	if err != nil {
		return Envelope{}, err
	}
	e.Signatures = slices.Concat(e.Signatures, own.Signatures)
	return e, nil
}
