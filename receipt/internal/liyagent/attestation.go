package liyagent

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
)

// findAttestation assumes the audit-log bundle's members, in the manifest or beside it.
func findAttestation(holders ...jsjson.Value) (name string, attestation jsjson.Value) {
	for _, holder := range holders {
		if v := holder.Get("attestation"); v.IsObject() {
			return "attestation", v
		}
		for _, m := range holder.Members() {
			if m.Value.Get("public_key").Exists() && m.Value.Get("sig").Exists() {
				return m.Name, m.Value
			}
		}
	}
	return "", jsjson.Value{}
}

// checkAttestation cannot tell a forgery from a wrong assumption about the format. Both
// fail once a key is named, since otherwise removing the signature would avoid the check.
func (b *bundle) checkAttestation(options format.Options) (detail string, err error) {
	named := len(options.IssuerFingerprints)+len(options.IssuerKeys)+len(options.ListedIssuerKeys) > 0
	signer, err := b.signer()
	switch {
	case err != nil && named:
		return "", fmt.Errorf("%w: the bundle was altered, or its form is not the assumed one", err)
	case err != nil:
		return "", notChecked("%v: the bundle was altered, or its form is not the assumed one", err)
	case !named:
		return "", notChecked("signed by the key inside the bundle, %s, which proves nothing: %v", signer, remedy.PinIssuer)
	case !trusted(signer, options):
		return "", fmt.Errorf("signed by the key with fingerprint %s, which is not one that was given", signer)
	}
	created := unpublished.Time(unpublished.First(b.manifest, exportNames...))
	for _, listed := range options.ListedIssuerKeys {
		if listed.Fingerprint != signer {
			continue
		}
		if err := usableAt(listed, created); err != nil {
			return "", fmt.Errorf("signed by key %s, %w", signer, err)
		}
	}
	return fmt.Sprintf("signed by the given key %s, which confirms the assumed rule; this covers the manifest only", signer), nil
}

// signer returns the fingerprint of the bundle's own key, if that signed the manifest.
func (b *bundle) signer() (fingerprint checkpoint.Hash, err error) {
	if !b.manifest.IsObject() || !b.attestation.Exists() {
		return fingerprint, errors.New("no attested manifest was found")
	}
	key, signature := decode(b.attestation.Get("public_key")), decode(b.attestation.Get("sig"))
	if !strings.EqualFold(b.attestation.Get("alg").Text(), "Ed25519") || len(key) != ed25519.PublicKeySize || len(signature) != ed25519.SignatureSize {
		return fingerprint, errors.New(`the attestation is not "alg": "Ed25519" with "public_key" and "sig" in base64url`)
	}
	fingerprint = sha256.Sum256(key)
	if stated, err := ParseFingerprint(b.attestation.Get("fingerprint").Text()); err != nil || stated != fingerprint {
		return fingerprint, errors.New("the attestation's fingerprint is not its key's")
	}
	// Assumption: signed as the audit-log bundle's manifest is, whose "signature" is an HMAC for the host.
	if !ed25519.Verify(key, unpublished.Python(b.manifest, b.attestationName, "attestation", "signature"), signature) {
		return fingerprint, errors.New("the signature does not match the manifest")
	}
	return fingerprint, nil
}

// decode gives nil for what is not base64url.
func decode(v jsjson.Value) []byte {
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(v.Text(), "="))
	if err != nil {
		return nil
	}
	return raw
}

// trusted goes by the pinned fingerprints alone if there are any, so that no key file can overrule them.
func trusted(signer checkpoint.Hash, options format.Options) bool {
	if len(options.IssuerFingerprints) > 0 {
		return slices.Contains(options.IssuerFingerprints, signer)
	}
	return slices.ContainsFunc(options.IssuerKeys, func(key checkpoint.PublicKey) bool { return sha256.Sum256(key[:]) == signer }) ||
		slices.ContainsFunc(options.ListedIssuerKeys, func(key format.ListedKey) bool { return key.Fingerprint == signer })
}

func usableAt(key format.ListedKey, created time.Time) error {
	switch {
	case key.Revoked:
		return errors.New("which the key file lists as revoked")
	case created.IsZero():
		return errors.New(`but the manifest has no date, assumed to be "created_at", to compare with that key's validity`)
	case created.Before(key.ValidFrom) || !key.ValidUntil.IsZero() && created.After(key.ValidUntil):
		return errors.New("which was not valid at the manifest's date, " + created.UTC().Format(time.RFC3339))
	}
	return nil
}
