package checkpoint

import (
	"bytes"
	"crypto"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"filippo.io/edwards25519"
	"golang.org/x/crypto/ssh"
)

var (
	// ErrNoKey reports data that is in none of the forms of [ImportPublicKeys].
	ErrNoKey = errors.New("no public key found: give it as PEM, DER, hex, base64, JWK, did:key, an OpenSSH line or a verifier key")
	// ErrPrivateKey reports a secret where a public key is needed.
	ErrPrivateKey = errors.New("this is a private key, where a public key is needed: keep it secret, and give its public half")

	errAlgorithm = errors.New("the key must be Ed25519")
)

// ImportedKey is a key that [ImportPublicKeys] found.
type ImportedKey struct {
	Key PublicKey
	// LogID is empty unless the key came as a verifier key.
	LogID string
}

// ImportPublicKeys reads one or more Ed25519 public keys as people hold them: PEM,
// DER, the bare 32 bytes, JWK or JWKS, did:key, OpenSSH lines or verifier keys. Each
// may be in hex or base64, or quoted and escaped as a secret store leaves it. Among
// several keys, those of other algorithms are left out. No error quotes the data.
//
// It is for keys that a user names. A format that carries a key defines one
// spelling for it, which [ParsePublicKey] or [ParseVerifierKey] reads.
func ImportPublicKeys(data []byte) ([]ImportedKey, error) {
	if !utf8.Valid(data) || bytes.ContainsRune(data, 0) {
		return importEach([][]byte{data}, importBinary)
	}
	text := strings.TrimSpace(strings.TrimPrefix(string(data), "\uFEFF"))
	var quoted string
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &quoted) == nil {
		return ImportPublicKeys([]byte(quoted))
	}
	if text = strings.Trim(text, "\"'`"); strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") {
		return importJWKs([]byte(text))
	}
	// A key in a comment has been withdrawn, so comments go before escapes make new lines.
	text = escapedLineEnd.ReplaceAllString(commentLine.ReplaceAllString(strings.ReplaceAll(text, "\r", "\n"), ""), "\n")
	switch {
	case privateMark.MatchString(text):
		return nil, ErrPrivateKey
	case pemBegin.MatchString(text):
		return importEach(pemBegin.Split(text, -1)[1:], importPEM)
	}
	// This comes first, since base64 can happen to look like a verifier key.
	if keys, err := importEncoded(text); !errors.Is(err, ErrNoKey) {
		return keys, err
	}
	return importEach(strings.Split(text, "\n"), importLine)
}

var (
	commentLine    = regexp.MustCompile(`(?m)^[ \t]*#.*$`)
	escapedLineEnd = regexp.MustCompile(`\\+[rn]`)
	privateMark    = regexp.MustCompile(`PRIVATE\s+KEY(\s+BLOCK)?\s?----|PRIVATE\+KEY\+|PuTTY-User-Key-File`)
)

// importEach reads the entries of a list. A blank one gives the zero key and no error.
func importEach[Entry string | []byte | json.RawMessage](entries []Entry, read func(Entry) (ImportedKey, error)) ([]ImportedKey, error) {
	var keys []ImportedKey
	whyNone := ErrNoKey
	for _, entry := range entries {
		switch key, err := read(entry); {
		case errors.Is(err, errAlgorithm):
			whyNone = err
		case err != nil:
			return nil, err
		case key != ImportedKey{} && !slices.Contains(keys, key):
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, whyNone
	}
	return keys, nil
}

// importEncoded reads hex or base64, of a key or of any other form.
func importEncoded(text string) ([]ImportedKey, error) {
	text = strings.Join(strings.Fields(text), "")
	decoded, err := hex.DecodeString(strings.ReplaceAll(strings.TrimPrefix(text, "0x"), ":", ""))
	if err != nil {
		decoded, err = decodeBase64(text)
	}
	if err != nil || len(decoded) == 0 {
		return nil, ErrNoKey
	}
	if len(decoded) == ed25519.PublicKeySize {
		return importEach([][]byte{decoded}, importBinary)
	}
	return ImportPublicKeys(decoded)
}

func importBinary(data []byte) (ImportedKey, error) {
	if len(data) == ed25519.PublicKeySize {
		return imported(ed25519.PublicKey(data))
	}
	if key, err := x509.ParsePKIXPublicKey(data); err == nil {
		return imported(key)
	}
	if key, err := ssh.ParsePublicKey(data); err == nil {
		return importedSSH(key)
	}
	if isPrivate(data) {
		return ImportedKey{}, ErrPrivateKey
	}
	return ImportedKey{}, ErrNoKey
}

// isPrivate knows DER, and the seed followed by its public key that Go and NaCl keep.
func isPrivate(data []byte) bool {
	_, notPKCS8 := x509.ParsePKCS8PrivateKey(data)
	_, notRSA := x509.ParsePKCS1PrivateKey(data)
	_, notEC := x509.ParseECPrivateKey(data)
	return notPKCS8 == nil || notRSA == nil || notEC == nil ||
		len(data) == ed25519.PrivateKeySize && bytes.Equal(ed25519.NewKeyFromSeed(data[:ed25519.SeedSize]), data)
}

// imported is the check that every form ends in.
func imported(key crypto.PublicKey) (ImportedKey, error) {
	switch key := key.(type) {
	case ed25519.PublicKey:
		point, err := new(edwards25519.Point).SetBytes(key)
		if err != nil {
			return ImportedKey{}, errors.New("this is no Ed25519 public key: it may be mistyped, a key id or fingerprint, or a private key")
		}
		if point.MultByCofactor(point).Equal(edwards25519.NewIdentityPoint()) == 1 {
			return ImportedKey{}, errors.New("anyone can sign for this key, which has a small order: it may be a placeholder")
		}
		return ImportedKey{Key: PublicKey(key)}, nil
	case *rsa.PublicKey:
		return otherAlgorithm("RSA")
	case *ecdsa.PublicKey:
		return otherAlgorithm("ECDSA")
	case *ecdh.PublicKey:
		return otherAlgorithm("X25519")
	}
	return otherAlgorithm(unnamedAlgorithm)
}

const unnamedAlgorithm = "of another algorithm"

func otherAlgorithm(name string) (ImportedKey, error) {
	return ImportedKey{}, fmt.Errorf("%w, and this one is %s", errAlgorithm, name)
}
