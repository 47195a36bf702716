package receipt

import (
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

// Options holds the keys and demands that an item is checked against. A check
// that needs an issuer, principal or approval key is NotChecked when no key of
// that kind is given, and fails when none of those given matches.
type Options = struct {
	IssuerKeys    []checkpoint.PublicKey
	PrincipalKeys []checkpoint.PublicKey
	ApprovalKeys  []checkpoint.PublicKey
	UpstreamKeys  []checkpoint.PublicKey

	// EarlierIssuerKeys are those that an issuer has rotated away from. They count
	// only for the part of a chain that leads up to a receipt signed by an issuer key.
	EarlierIssuerKeys []checkpoint.PublicKey
	// IssuerLineages each list all the keys of one issuer. An issuer may start a
	// chain id only once, under whichever of its keys.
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

	// Disclosure and CaptureKey restore the values that a receipt withholds.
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

// These types are declared, and their fields documented, beside the formats that fill them.
type (
	// Item is what gets one verdict: a receipt, a chain or bundle of them, or a plain file.
	Item = format.Item
	// Chain describes an item whose leaves fill slots.
	Chain = format.Chain
	// Leaf is one hash that a log holds for an item.
	Leaf = format.Leaf
	// Role says what a leaf stands for.
	Role = format.Role
	// Proof is the log evidence that a receipt carries for a leaf.
	Proof = format.Proof

	// ListedKey is one entry in an issuer's list of its keys.
	ListedKey = format.ListedKey
	// HeadTrust says who may have signed one tree head.
	HeadTrust = format.HeadTrust
	// Disclosure reveals values that a receipt withholds.
	Disclosure = format.Disclosure
	// CaptureKey decrypts values that a receipt withholds.
	CaptureKey = format.CaptureKey

	// Result is the outcome of an item's own checks.
	Result = format.Result
	// Check is one line of a result.
	Check = format.Check
	// Status is the outcome of a check.
	Status = format.Status
	// Summary is what a receipt says, ready to show.
	Summary = format.Summary
	// Row is one field of a summary.
	Row = format.Row
)

// The values of [Status].
const (
	Pass       = format.Pass
	Fail       = format.Fail
	NotChecked = format.NotChecked
)

// The values of [Role].
const (
	Own               = format.Own
	Held              = format.Held
	Precommit         = format.Precommit
	Original          = format.Original
	OriginalPrecommit = format.OriginalPrecommit
)
