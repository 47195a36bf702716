package checkpoint

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
)

const (
	publicKeyBlock  = "PUBLIC KEY"
	privateKeyBlock = "PRIVATE KEY"
)

// PublicKey is an Ed25519 public key. As text it is a PEM SubjectPublicKeyInfo.
type PublicKey [ed25519.PublicKeySize]byte

// ParsePublicKey reads a PEM "PUBLIC KEY" block. For a key that a user names, see [ImportPublicKeys].
func ParsePublicKey(text []byte) (PublicKey, error) {
	der, err := decodePEM(text, publicKeyBlock)
	if err != nil {
		return PublicKey{}, err
	}
	parsed, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return PublicKey{}, fmt.Errorf("the public key is damaged: %w", err)
	}
	key, ok := parsed.(ed25519.PublicKey)
	if !ok {
		return PublicKey{}, fmt.Errorf("the key must be Ed25519, not %T", parsed)
	}
	return PublicKey(key), nil
}

// Fingerprint returns the SHA-256 of the key's 32 bytes, by which slots and some receipts name it. It is not its [PublicKey.ID].
func (k PublicKey) Fingerprint() Hash { return sha256.Sum256(k[:]) }

// ID returns the key id: the SHA-256 of the key's SubjectPublicKeyInfo, in hex.
func (k PublicKey) ID() string {
	sum := sha256.Sum256(k.der())
	return hex.EncodeToString(sum[:])
}

// PEM returns the text of a .pub file.
func (k PublicKey) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: publicKeyBlock, Bytes: k.der()})
}

// MarshalText returns [PublicKey.PEM].
func (k PublicKey) MarshalText() ([]byte, error) { return k.PEM(), nil }

// UnmarshalText reads the key as [ParsePublicKey] does.
func (k *PublicKey) UnmarshalText(text []byte) (err error) {
	*k, err = ParsePublicKey(text)
	return err
}

// spkiPrefix is the DER that precedes every Ed25519 key (RFC 8410). A key id is
// needed for each signature, and the x509 encoder is slow.
const spkiPrefix = "\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00"

func (k PublicKey) der() []byte { return append([]byte(spkiPrefix), k[:]...) }

// PrivateKey signs with an Ed25519 key, which may be held elsewhere. Printing one shows only its key id.
type PrivateKey struct {
	public PublicKey
	// signer is a function because fmt and other reflection cannot look into one.
	signer func() crypto.Signer
}

// NewPrivateKey returns the key that signs through signer, such as an agent or a hardware module.
func NewPrivateKey(signer crypto.Signer) (*PrivateKey, error) {
	public, ok := signer.Public().(ed25519.PublicKey)
	if !ok || len(public) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("the key must be Ed25519, not %T", signer.Public())
	}
	return &PrivateKey{public: PublicKey(public), signer: func() crypto.Signer { return signer }}, nil
}

// GenerateKey returns a new random key.
func GenerateKey() *PrivateKey {
	_, secret, _ := ed25519.GenerateKey(nil) // the default random source does not fail
	key, _ := NewPrivateKey(secret)          // it is Ed25519
	return key
}

// SignBytes returns the plain Ed25519 signature of message, which must show by itself what kind of thing it is.
func (k *PrivateKey) SignBytes(message []byte) ([]byte, error) {
	signer := k.signer()
	signature, err := signer.Sign(rand.Reader, message, crypto.Hash(0))
	if err != nil {
		return nil, fmt.Errorf("signing with key %s: %w", short(k.public.ID()), err)
	}
	// A device can fail without saying so, and a log stores what it signs.
	if _, inMemory := signer.(ed25519.PrivateKey); !inMemory && !ed25519.Verify(k.public[:], message, signature) {
		return nil, fmt.Errorf("the signer of key %s made a signature that does not verify", short(k.public.ID()))
	}
	return signature, nil
}

// ParsePrivateKey reads an unencrypted PKCS#8 "PRIVATE KEY" PEM block.
func ParsePrivateKey(text []byte) (*PrivateKey, error) {
	der, err := decodePEM(text, privateKeyBlock)
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(der)
	if err != nil {
		return nil, fmt.Errorf("the private key is damaged: %w", err)
	}
	secret, ok := parsed.(ed25519.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("the key must be Ed25519, not %T", parsed)
	}
	return NewPrivateKey(secret)
}

// Public returns the key that verifies k's signatures.
func (k *PrivateKey) Public() PublicKey { return k.public }

// PEM returns the text of a .key file, which is secret. It fails for a key that is held elsewhere.
func (k *PrivateKey) PEM() ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(k.signer())
	if err != nil {
		return nil, fmt.Errorf("key %s cannot be written to a file: %w", short(k.public.ID()), err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: privateKeyBlock, Bytes: der}), nil
}

// String keeps the secret out of anything that prints the key.
func (k *PrivateKey) String() string { return "private key " + short(k.Public().ID()) }

// indentation comes with a key that was copied from YAML or a manual.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

func decodePEM(text []byte, want string) ([]byte, error) {
	block, rest := pem.Decode(indentation.ReplaceAll(text, nil))
	if block == nil {
		return nil, fmt.Errorf("no PEM block found: the key needs a -----BEGIN %s----- line and an END line, with LF or CRLF line ends", want)
	}
	if block.Type != want {
		return nil, fmt.Errorf("this is a %q, where a %q is needed", block.Type, want)
	}
	if second, _ := pem.Decode(rest); second != nil {
		return nil, errors.New("more than one PEM block found: keep each key in a file of its own")
	}
	return block.Bytes, nil
}
