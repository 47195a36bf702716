package checkpoint

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/mr-tron/base58"
	"golang.org/x/crypto/ssh"
)

// The forms of [ImportPublicKeys] that say what they are. A library's error may quote
// its input, so none is passed on.

var (
	pemBegin = regexp.MustCompile(`-----BEGIN\s+`)
	// pemRest is what follows pemBegin. Package pem needs the line ends that a secret store drops.
	pemRest = regexp.MustCompile(`^([A-Z0-9\s]{1,40})-----([\w\s+/=]*)-----END\s`)
)

func importPEM(rest string) (ImportedKey, error) {
	match := pemRest.FindStringSubmatch(rest)
	if match == nil {
		return ImportedKey{}, damaged("PEM block")
	}
	switch label := strings.Join(strings.Fields(match[1]), " "); label {
	case publicKeyBlock:
	case "RSA " + publicKeyBlock:
		return otherAlgorithm("RSA")
	default:
		return ImportedKey{}, fmt.Errorf("this is a %q, where a %q is needed", label, publicKeyBlock)
	}
	der, _ := decodeBase64(strings.Join(strings.Fields(match[2]), "")) // what is left of it fails next
	key, err := x509.ParsePKIXPublicKey(der)
	switch {
	case err == nil:
		return imported(key)
	case isPrivate(der):
		return ImportedKey{}, ErrPrivateKey
	}
	return ImportedKey{}, errors.New("the PEM block is damaged, or its key is not Ed25519")
}

func damaged(form string) error {
	return fmt.Errorf("the %s is damaged or cut short: copy it again, whole", form)
}

// importJWKs reads a JWK, a JWK Set or a bare list (RFC 7517, RFC 8037).
func importJWKs(text []byte) ([]ImportedKey, error) {
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if json.Unmarshal(text, &set.Keys) != nil && (json.Unmarshal(text, &set) != nil || set.Keys == nil) {
		set.Keys = []json.RawMessage{text}
	}
	return importEach(set.Keys, importJWK)
}

func importJWK(text json.RawMessage) (ImportedKey, error) {
	var members struct{ Kty, D, K, Priv string }
	if json.Unmarshal(text, &members) != nil || members.Kty == "" {
		if bytes.Contains(text, []byte(`"crv"`)) {
			return ImportedKey{}, damaged("JWK")
		}
		return ImportedKey{}, ErrNoKey
	}
	if members.D+members.K+members.Priv != "" {
		return ImportedKey{}, ErrPrivateKey
	}
	var jwk jose.JSONWebKey
	switch err := jwk.UnmarshalJSON(text); {
	case errors.Is(err, jose.ErrUnsupportedKeyType):
		return otherAlgorithm(unnamedAlgorithm)
	case err != nil:
		return ImportedKey{}, damaged("JWK")
	case jwk.Use == "enc":
		return otherAlgorithm("for encryption")
	}
	return imported(jwk.Key)
}

var (
	// didKey may name its own verification method, or be the bare publicKeyMultibase.
	didKey      = regexp.MustCompile(`^(?:did:key:z(\w*)(?:#\w+)?|z(6Mk\w{44}))$`)
	sshLine     = regexp.MustCompile(`^(?:ssh|ecdsa|sk)-\S+\s+AAAA`)
	verifierKey = regexp.MustCompile(`^([^\s+]+\+[0-9a-fA-F]{8}\+\S+)(?:\s+(.+))?$`)
)

// importLine reads the forms that have one key on a line.
func importLine(line string) (ImportedKey, error) {
	line = strings.TrimSpace(line)
	if match := didKey.FindStringSubmatch(line); match != nil {
		return importDIDKey(match[1] + match[2])
	}
	if match := verifierKey.FindStringSubmatch(line); match != nil {
		return importVerifierKey(match[1], match[2])
	}
	if sshLine.MatchString(line) {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return ImportedKey{}, damaged("OpenSSH key")
		}
		return importedSSH(key)
	}
	if line != "" {
		return ImportedKey{}, ErrNoKey
	}
	return ImportedKey{}, nil
}

// The multicodec prefixes of Ed25519 keys.
const (
	multicodecPublic  = "\xed\x01"
	multicodecPrivate = "\x80\x26"
)

func importDIDKey(digits string) (ImportedKey, error) {
	typed, err := base58.Decode(digits)
	key, isEd25519 := bytes.CutPrefix(typed, []byte(multicodecPublic))
	switch {
	case isEd25519 && len(key) == ed25519.PublicKeySize:
		return imported(ed25519.PublicKey(key))
	case bytes.HasPrefix(typed, []byte(multicodecPrivate)):
		return ImportedKey{}, ErrPrivateKey
	case err != nil || strings.HasPrefix(digits, "6Mk"):
		return ImportedKey{}, damaged("did:key")
	}
	return otherAlgorithm(unnamedAlgorithm)
}

// importVerifierKey takes an origin for a log whose checkpoints do not begin with its key's name.
func importVerifierKey(vkey, origin string) (ImportedKey, error) {
	name, public, err := ParseVerifierKey(vkey)
	if err != nil {
		return ImportedKey{}, errors.New("the verifier key is damaged, or is not an Ed25519 log's")
	}
	key, err := imported(ed25519.PublicKey(public[:]))
	if key.LogID = name; origin != "" {
		key.LogID = origin
	}
	return key, err
}

func importedSSH(key ssh.PublicKey) (ImportedKey, error) {
	// A hardware key's type holds an Ed25519 key too, but signs other bytes.
	if plain, ok := key.(ssh.CryptoPublicKey); ok && key.Type() == ssh.KeyAlgoED25519 {
		return imported(plain.CryptoPublicKey())
	}
	return otherAlgorithm("of the type " + key.Type())
}
