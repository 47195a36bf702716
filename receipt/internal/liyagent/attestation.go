package liyagent

import (
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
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
	named := format.NamesIssuer(options)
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
	if !ed25519.Verify(key, unpublished.Python(b.manifest, b.unattestedNames()...), signature) {
		return fingerprint, errors.New("the signature does not match the manifest")
	}
	return fingerprint, nil
}

// unattestedNames are the manifest's members that are not signed. Assumption: it is
// signed as the audit-log bundle's manifest is, whose "signature" is an HMAC for the host.
func (b *bundle) unattestedNames() []string {
	return []string{b.attestationName, "attestation", "signature"}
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
	return slices.ContainsFunc(options.IssuerKeys, func(key checkpoint.PublicKey) bool { return key.Fingerprint() == signer }) ||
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

const maxKeyFileBytes = 1 << 20

// ParseFingerprint reads 64 hex characters in any letter case, with or without colons and "sha256:".
func ParseFingerprint(text string) (checkpoint.Hash, error) {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), format.DigestPrefix)
	fingerprint, err := checkpoint.ParseHash(strings.ReplaceAll(text, ":", ""))
	if err != nil {
		return checkpoint.Hash{}, errors.New("a fingerprint must be 64 hex characters, with or without colons: the SHA-256 of the key's 32 bytes")
	}
	return fingerprint, nil
}

// ReadKeys reads a saved /.well-known/liyagent-audit-key.json.
func ReadKeys(path string) ([]format.ListedKey, error) {
	text, err := disk.ReadText(path, maxKeyFileBytes)
	if err != nil {
		return nil, err
	}
	keys, err := parseKeys(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Liyagent key file (%w): save /.well-known/liyagent-audit-key.json from the instance", path, err)
	}
	return keys, nil
}

// parseKeys takes an object with "keys", a bare list, or one key.
func parseKeys(text string) ([]format.ListedKey, error) {
	root, repeats, err := jsjson.ParseWithRepeats(text)
	if err != nil {
		return nil, err
	}
	if repeats {
		return nil, errors.New("an object has two members of one name")
	}
	if root.Get("keys").Exists() {
		root = root.Get("keys")
	}
	entries := []jsjson.Value{root}
	if root.IsArray() {
		entries = slices.Collect(root.Elements())
	}
	if len(entries) == 0 {
		return nil, errors.New("it lists no key")
	}
	keys := make([]format.ListedKey, len(entries))
	for i, entry := range entries {
		if keys[i], err = parseKey(entry); err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	return keys, nil
}

func parseKey(entry jsjson.Value) (format.ListedKey, error) {
	fingerprint, err := ParseFingerprint(entry.Get("fingerprint").Text())
	if err != nil {
		return format.ListedKey{}, err
	}
	from, fromErr := validityLimit(entry, "valid_from")
	until, untilErr := validityLimit(entry, "valid_until")
	revoked := strings.EqualFold(strings.TrimSpace(entry.Get("status").Text()), "revoked") || isSet(entry.Get("revoked_at"))
	return format.ListedKey{Fingerprint: fingerprint, Revoked: revoked, ValidFrom: from, ValidUntil: until}, cmp.Or(fromErr, untilErr)
}

func isSet(v jsjson.Value) bool { return v.IsSet() && !v.Equal(jsjson.String("")) }

// validityLimit refuses a time that it cannot read, which would otherwise mean no bound.
func validityLimit(entry jsjson.Value, name string) (time.Time, error) {
	t := unpublished.Time(entry.Get(name))
	if t.IsZero() && isSet(entry.Get(name)) {
		return t, fmt.Errorf("%q is not a time such as 2026-01-02T03:04:05Z", name)
	}
	return t, nil
}
