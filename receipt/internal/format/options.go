package format

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

// Options is receipt.Options, which documents the fields. Both name one struct
// type, so neither compiles if they differ.
type Options = struct {
	IssuerKeys, PrincipalKeys, ApprovalKeys, UpstreamKeys []checkpoint.PublicKey

	EarlierIssuerKeys  []checkpoint.PublicKey
	IssuerLineages     [][]checkpoint.PublicKey
	IssuerNames        map[checkpoint.PublicKey]string
	IssuerFingerprints []checkpoint.Hash
	ListedIssuerKeys   []ListedKey

	Slice                      bool
	StripeSecret, GitHubSecret string
	Disclosure                 *Disclosure
	CaptureKey                 *CaptureKey
	RequireStrict              bool
	TrustHead                  func(Leaf) HeadTrust
	LogFile                    *logfile.Log
}

// NamesIssuer reports whether options say who must have signed.
func NamesIssuer(options Options) bool {
	return len(options.IssuerKeys)+len(options.IssuerFingerprints)+len(options.ListedIssuerKeys) > 0
}

// ListedKey is one entry in an issuer's list of its keys, such as Liyagent's key file.
type ListedKey struct {
	// Fingerprint is the SHA-256 of the key's 32 bytes.
	Fingerprint checkpoint.Hash
	Revoked     bool
	// ValidFrom and ValidUntil bound the date of what it may sign. Either may be zero.
	ValidFrom, ValidUntil time.Time
}

// HeadTrust says who may have signed one tree head. The zero value trusts
// nobody, which leaves the head's signature NotChecked.
type HeadTrust struct {
	// LogKeys may have signed the head.
	LogKeys []checkpoint.PublicKey
	// AllowIssuer lets the issuer's keys sign it too. Once a log is named, set it
	// only together with LocalLog.
	AllowIssuer bool
	// LogID, if not empty, is the log that the head must name. This holds for a
	// precommit's head too.
	LogID string
	// LocalLog marks the head of an issuer's local log, when the caller gets its
	// evidence from another log. The head must still agree with the receipt, but
	// LogID is not compared, and the details call it the issuer's word.
	LocalLog bool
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
	values, repeats, err := jsjson.ParseWithRepeats(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a disclosure: %w", path, err)
	}
	if repeats {
		return nil, fmt.Errorf("%s is not a disclosure: it repeats a member, so readers could see different values", path)
	}
	if !values.IsObject() {
		return nil, fmt.Errorf("%s is not a disclosure: it must hold one JSON object", path)
	}
	return &Disclosure{values}, nil
}

// Disclosed returns the content of d, which may be nil. As a method it
// would be in the public API.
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
