package custody

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Payload types.
const (
	statementType  = "application/vnd.in-toto+json"
	delegationType = "application/vnd.agent-custody.delegation+json"
	approvalType   = "application/vnd.agent-custody.approval+json"
	upstreamType   = "application/vnd.agent-custody.upstream+json"
)

var envelopeMembers = []string{"payloadType", "payload", "signatures"}

// envelope is a DSSE envelope with its payload parsed, but not yet verified.
type envelope struct {
	dsse checkpoint.Envelope
	// payload is undefined unless it is JSON.
	payload              jsjson.Value
	shapeErr, payloadErr error
	opened               opened
	// padded says that it has more than one signature and DSSE's members, or another spelling of them.
	padded bool
}

// opened is the key that was found to have signed, among some. It spares checking the signature twice.
type opened struct {
	among []checkpoint.PublicKey
	key   checkpoint.PublicKey
}

var errRepeats = errors.New("an object names a member twice, so other tools may show what was not checked")

func readEnvelope(v jsjson.Value) envelope {
	var e envelope
	if e.dsse, e.shapeErr = readDSSE(v); e.shapeErr != nil {
		return e
	}
	text, err := e.dsse.UnverifiedPayload()
	if err != nil {
		e.payloadErr = fmt.Errorf("%w: its payload is not base64", err)
		return e
	}
	e.padded = !v.HasOnly(envelopeMembers...) || len(e.dsse.Signatures) != 1 || !v.Get("signatures").Index(0).HasOnly("keyid", "sig") ||
		!isPlainBase64(e.dsse.Payload) || !isPlainBase64(e.dsse.Signatures[0].Sig)
	payload, repeats, err := jsjson.ParseWithRepeats(string(text))
	switch {
	case err != nil:
		e.payloadErr = fmt.Errorf("payload is not JSON: %w", err)
	case repeats:
		e.payload, e.payloadErr = payload, within("in its payload", errRepeats)
	default:
		e.payload = payload
	}
	return e
}

func isPlainBase64(text string) bool {
	data, err := base64.StdEncoding.Strict().DecodeString(text)
	return err == nil && len(text) == base64.StdEncoding.EncodedLen(len(data))
}

// readDSSE returns an error that reads on from the envelope's name, as in "treeHead has no payload text".
func readDSSE(v jsjson.Value) (checkpoint.Envelope, error) {
	dsse := checkpoint.Envelope{
		PayloadType: jsjson.WellFormed(v.Get("payloadType").Text()),
		Payload:     v.Get("payload").Text(),
	}
	for s := range v.Get("signatures").Elements() {
		if !s.IsObject() {
			return dsse, errors.New("has a signature that is not an object")
		}
		// DSSE makes keyid optional, so such a signature is only skipped.
		dsse.Signatures = append(dsse.Signatures, checkpoint.Signature{KeyID: s.Get("keyid").Text(), Sig: s.Get("sig").Text()})
	}
	return dsse, cmp.Or(
		need(v.IsObject(), "is missing or not an object"),
		need(v.Get("payloadType").IsString(), "has no payloadType text"),
		need(v.Get("payload").IsString(), "has no payload text"),
		need(v.Get("signatures").IsArray(), "has no list of signatures"),
	)
}

// open returns the id of the key, among those of the given role, that signed e.
// With no keys the error is an [format.Unchecked], unless no key could have opened e.
func (e envelope) open(role string, keys []checkpoint.PublicKey) (signer string, err error) {
	if e.shapeErr != nil {
		return "", fmt.Errorf("malformed envelope: it %w", e.shapeErr)
	}
	if len(keys) > 0 && slices.Equal(keys, e.opened.among) {
		return e.opened.key.ID(), nil
	}
	_, key, err := e.dsse.Open(keys...)
	unknown := errors.Is(err, checkpoint.ErrUnknownSigner)
	switch {
	case unknown && len(keys) == 0 && e.namesAKey():
		return "", cmp.Or(e.payloadErr, format.NoKey(role))
	case unknown && e.dsse.ClaimsSigner(""):
		return "", errNoKeyID
	case unknown:
		return "", fmt.Errorf("%w: it was not signed with the %s key", err, role)
	case err != nil:
		return "", fmt.Errorf("%w: it was changed after it was signed, or never signed with that key", err)
	case e.payloadErr != nil:
		return "", e.payloadErr
	}
	return key.ID(), nil
}

var errNoKeyID = errors.New("keyid is missing from a signature. DSSE allows that, but agent-custody finds the key by it: " +
	"have the signer write it, or get a fresh copy if it was removed")

func (e envelope) namesAKey() bool {
	return slices.ContainsFunc(e.dsse.Signatures, func(s checkpoint.Signature) bool { return s.KeyID != "" })
}

func (e envelope) hasType(want string) error {
	return need(e.dsse.PayloadType == want, "the envelope's type is %s, not %s", show(jsjson.String(e.dsse.PayloadType)), want)
}

// signers returns the ids of the keys whose signature is good. Only a key's
// first signature is tried, so that a long list costs no more than a short one.
func (e envelope) signers(keys []checkpoint.PublicKey) map[string]bool {
	good := map[string]bool{}
	for _, key := range keys {
		if _, _, err := e.dsse.Open(key); err == nil {
			good[key.ID()] = true
		}
	}
	return good
}

// signedAs fails unless named is the signer. When no key was given there is no
// signer, but it can still fail an id that no signature names.
func (e envelope) signedAs(role, signer string, named jsjson.Value) error {
	if signer == "" {
		return all(need(e.dsse.ClaimsSigner(named.Text()), "the %s key is said to be %s, but no signature names that key", role, show(named)), format.NoKey(role))
	}
	return need(named.Text() == signer, "the %s key is said to be %s, but the key that signed is %s", role, show(named), signer)
}
