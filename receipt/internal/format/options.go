package format

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

// Options holds the keys and demands that an item is checked against. A check
// that needs an issuer, principal or approval key is NotChecked when no key of
// that kind is given, and fails when none of those given matches.
type Options struct {
	IssuerKeys    []checkpoint.PublicKey
	PrincipalKeys []checkpoint.PublicKey
	ApprovalKeys  []checkpoint.PublicKey
	UpstreamKeys  []checkpoint.PublicKey

	// EarlierIssuerKeys lay beside an issuer key, as rotated ones do. They count
	// only for the part of a chain that leads up to a receipt signed by an issuer key.
	EarlierIssuerKeys []checkpoint.PublicKey
	// IssuerLineages each list keys that are one issuer's, as rotations leave them.
	// A chain id is that issuer's only once, under whichever it starts.
	IssuerLineages [][]checkpoint.PublicKey
	// IssuerFingerprints pin a key that a bundle carries: the SHA-256 of its 32 bytes.
	// If there are any, such a key must be one of them, whatever other keys are given.
	IssuerFingerprints []checkpoint.Hash
	// ListedIssuerKeys come from Liyagent's key file. What they say of a key's
	// revocation and validity holds even if that key is pinned.
	ListedIssuerKeys []ListedKey

	// Slice lets a chain start late and have gaps.
	Slice bool

	// StripeSecret and GitHubSecret check a provider's webhook delivery.
	StripeSecret, GitHubSecret string

	Disclosure *Disclosure
	CaptureKey *CaptureKey

	// RequireStrict demands a gateway in strict mode.
	RequireStrict bool

	// TrustHead decides who may have signed the tree head in a leaf's Proof,
	// which is never nil here. It may be asked about a leaf more than once. When
	// it is nil, only the issuer's keys may.
	TrustHead func(Leaf) HeadTrust
	// LogFile, if set, must have the root of the receipt's tree head.
	LogFile *logfile.Log
}

// HeadTrust says who may have signed one tree head. The zero value trusts
// nobody, which leaves the head's signature NotChecked.
type HeadTrust struct {
	// LogKeys may have signed the head.
	LogKeys []checkpoint.PublicKey
	// AllowIssuer lets the issuer's keys sign it too. Once a log is named, set it
	// only together with SetAside.
	AllowIssuer bool
	// LogID, if not empty, is the log that the head must name. This holds for a
	// precommit's head too.
	LogID string
	// SetAside marks the head of an issuer's local log, when the caller gets its
	// evidence from another log. The head must still agree with the receipt, but
	// LogID is not compared, and the details call it the issuer's word.
	SetAside bool
	// Refusal, if set, fails the head's signature check with this reason.
	Refusal error
}

// Disclosure reveals values that a receipt withholds.
type Disclosure struct{ values jsjson.Value }

// ReadDisclosure reads a disclosure file.
func ReadDisclosure(path string) (*Disclosure, error) {
	text, err := disk.ReadText(path, MaxReceiptBytes)
	if err != nil {
		return nil, err
	}
	values, err := jsjson.Parse(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a disclosure: %w", path, err)
	}
	if !values.IsObject() {
		return nil, fmt.Errorf("%s is not a disclosure: it must hold one JSON object", path)
	}
	return &Disclosure{values}, nil
}

// Disclosed returns the content of d, which may be nil. It is no method, so as
// to stay out of the public API.
func Disclosed(d *Disclosure) jsjson.Value {
	if d == nil {
		return jsjson.Value{}
	}
	return d.values
}

// CaptureKey is the AES-256 key that decrypts values which a receipt withholds.
type CaptureKey [32]byte

// ParseCaptureKey reads 64 hex or 44 base64 characters.
func ParseCaptureKey(text string) (*CaptureKey, error) {
	text = strings.TrimSpace(text)
	key, err := hex.DecodeString(text)
	if err != nil {
		key, err = base64.StdEncoding.DecodeString(text)
	}
	if err != nil || len(key) != len(CaptureKey{}) {
		return nil, errors.New("a capture key must be 32 bytes, written as 64 hex or 44 base64 characters")
	}
	return (*CaptureKey)(key), nil
}

// String keeps the secret out of anything that prints the key.
func (CaptureKey) String() string { return "capture key" }
