package agentreceipts

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"
	"time"
	"unique"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// record is all that is kept of a receipt.
type record struct {
	position       uint64
	hash, previous checkpoint.Hash // previous is zero for null
	// otherHash is that of the other canonical form, while a receipt has two and no
	// signature has decided between them.
	otherHash *checkpoint.Hash
	signer    *key // nil while no known key verifies it
	seconds   int64
	// id and idempotencyKey are digests, zero if absent. They serve only remarks.
	id, idempotencyKey uint64
	labels             unique.Handle[labels]
	rotation           *rotation
	delegation         *delegation
	path               *string

	// spooled finds the signed bytes of a receipt that has no signer yet. tried is
	// how many rotations its chain id had when keys were last tried, or untried.
	spooled extent
	tried   int32

	nanos   int32
	columns columnSet
	traits  traits
}

const untried = -1

// labels are texts that many receipts share.
type labels struct {
	issuer, principal, tool, outcome string
	// ending is empty unless the receipt is terminal.
	ending string
	// malformed and badProof say what is wrong, if anything.
	malformed, badProof string
}

type traits uint8

const (
	hasTime traits = 1 << iota
	hasResponseHash
	hasClearParameters
	legacyForm // hash is of the legacy form
	reported   // a chain that holds it has been returned
)

type delegation struct {
	parentChain, delegator string
	parentID               uint64
}

// parsed is a receipt on its way to becoming a record.
type parsed struct {
	*record
	chainID string
	// signed is the signature and then the RFC 8785 form. It is nil for a bad proof.
	signed []byte
	// identity is shared only by copies with the same content and signature.
	identity identity
}

type identity [2]uint64

// seeds are random, so that no file can be made to collide.
var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func shortDigest(text string) uint64 {
	if text == "" {
		return 0
	}
	return maphash.String(seeds[0], text)
}

func (p piece) damaged(cause error) error {
	if p.row != nil {
		return damaged(fmt.Errorf("row %d: %w", p.row.id, cause))
	}
	return damaged(fmt.Errorf("line %d: %w", p.at.Lines+1, cause))
}

// parse fails only for a receipt that has no place in a chain. The result shares
// memory with scratch and with the piece, but its record does not.
func (p piece) parse(scratch *[]byte) (parsed, error) {
	receipt, err := p.tree()
	if err != nil {
		return parsed{}, err
	}
	chain := receipt.Get("credentialSubject", "chain")
	sequence, _ := chain.Get("sequence").Int()
	if !chain.Get("chain_id").IsString() || sequence < 1 {
		return parsed{}, p.damaged(errors.New("a receipt needs credentialSubject.chain, with a chain_id and a sequence of 1 or more"))
	}
	signature, badProof := readProof(receipt.Get("proof"))
	*scratch = receipt.Without("proof").Append(append((*scratch)[:0], signature[:]...), jsjson.RFC8785)
	canonical := (*scratch)[len(signature):]

	r := describe(receipt, badProof)
	r.position, r.hash = uint64(sequence), sha256.Sum256(canonical)
	result := parsed{record: r, chainID: chain.Get("chain_id").Text()}
	for i, seed := range seeds {
		result.identity[i] = maphash.Comparable(seed, struct {
			hash      checkpoint.Hash
			signature [ed25519.SignatureSize]byte
			badProof  string
		}{r.hash, signature, badProof})
	}
	if badProof == "" {
		result.signed = *scratch
	}
	if mayBeLegacy(receipt.Get("version").Text()) && hasLegacyCharacters(canonical) {
		r.otherHash = new(checkpoint.Hash(sha256.Sum256(legacy(canonical))))
		if !hasLegacyCharacters([]byte(p.text)) { // a first guess, for want of a key or a link
			r.swapForms()
		}
	}
	if p.row != nil {
		r.columns = p.row.disagreements(receipt, r)
	}
	return result, nil
}

func (p piece) tree() (jsjson.Value, error) {
	receipt, err := jsjson.ParseStrict(p.text, p.at)
	switch {
	case err == nil:
		return receipt, nil
	case p.row == nil:
		return receipt, damaged(err)
	case p.text == "":
		err = errors.New("receipt_json is empty, or larger than a receipt may be")
	}
	return receipt, p.damaged(err)
}

func (r *record) swapForms() {
	r.hash, r.otherHash, r.traits = *r.otherHash, new(r.hash), r.traits^legacyForm
}

func (r *record) linksToNull() bool { return r.previous == checkpoint.Hash{} }

func (r *record) time() time.Time {
	if r.traits&hasTime == 0 {
		return time.Time{}
	}
	return time.Unix(r.seconds, int64(r.nanos)).UTC()
}

func mayBeLegacy(version string) bool {
	return version == "0.1.0" || strings.HasPrefix(version, "0.2.")
}

func hasLegacyCharacters(text []byte) bool {
	for _, character := range []string{"<", ">", "&", "\u2028", "\u2029"} {
		if bytes.Contains(text, []byte(character)) {
			return true
		}
	}
	return false
}

var legacyEscapes = strings.NewReplacer("<", `\u003c`, ">", `\u003e`, "&", `\u0026`, "\u2028", `\u2028`, "\u2029", `\u2029`)

// legacy returns the bytes that early Go tools signed in place of RFC 8785's.
func legacy(canonical []byte) []byte { return []byte(legacyEscapes.Replace(string(canonical))) }

func parseDigest(v jsjson.Value) (checkpoint.Hash, bool) {
	digits, prefixed := strings.CutPrefix(v.Text(), format.DigestPrefix)
	hash, err := checkpoint.ParseHash(digits)
	return hash, prefixed && err == nil
}

var base64URL = base64.RawURLEncoding.Strict()

// decodeMultibase fills out from "u" and unpadded base64url.
func decodeMultibase(out []byte, v jsjson.Value) bool {
	text, prefixed := strings.CutPrefix(v.Text(), "u")
	if !prefixed || len(text) != base64URL.EncodedLen(len(out)) {
		return false
	}
	n, err := base64URL.Decode(out, []byte(text))
	return err == nil && n == len(out)
}
