package checkpoint

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"

	"golang.org/x/mod/sumdb/tlog"
)

// Hash is a node of the tree: a leaf hash, an inner node or a root.
// As text it is 64 lowercase hex characters.
type Hash [32]byte

var errHashSyntax = errors.New("a hash must be 64 lowercase hex characters")

// LeafHash returns SHA-256(0x00 || leaf), the hash that a log stores for leaf.
func LeafHash(leaf []byte) Hash { return Hash(tlog.RecordHash(leaf)) }

// ParseHash reads 64 lowercase hex characters.
func ParseHash(text string) (h Hash, err error) {
	err = h.UnmarshalText([]byte(text))
	return h, err
}

// ParseCopiedHash reads a hash as people copy it: in any letter case, with spaces, and bare or after "sha256:" or "0x".
func ParseCopiedHash(text string) (Hash, error) {
	text = strings.ToLower(strings.Join(strings.Fields(text), ""))
	hash, err := ParseHash(strings.TrimPrefix(strings.TrimPrefix(text, "sha256:"), "0x"))
	if err != nil {
		return hash, errors.New("a hash must be 64 hex characters, bare or after sha256: or 0x")
	}
	return hash, nil
}

// String returns the hash in hex.
func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// MarshalText returns the hash in hex.
func (h Hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// UnmarshalText reads the hash as [ParseHash] does.
func (h *Hash) UnmarshalText(text []byte) error {
	var parsed Hash
	var lowercase [2 * len(parsed)]byte
	if *h = parsed; len(text) != len(lowercase) {
		return errHashSyntax
	}
	_, err := hex.Decode(parsed[:], text)
	if hex.Encode(lowercase[:], parsed[:]); err != nil || !bytes.Equal(text, lowercase[:]) {
		return errHashSyntax
	}
	*h = parsed
	return nil
}

// short abbreviates a hash or a key id for a message.
func short(id string) string { return id[:min(len(id), 12)] }
