package checkpoint_test

import (
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
	"github.com/mr-tron/base58"
	"golang.org/x/crypto/ssh"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func inBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func sshLine[Key ed25519.PublicKey | *ecdsa.PublicKey](key Key) string {
	return string(ssh.MarshalAuthorizedKey(errtest.Must(ssh.NewPublicKey(key))))
}

func jwk(key checkpoint.PublicKey, more string) string {
	return fmt.Sprintf(`{"kty":"OKP","crv":"Ed25519","x":%q%s}`, base64.RawURLEncoding.EncodeToString(key[:]), more)
}

func multibase(key checkpoint.PublicKey) string {
	return "z" + base58.Encode(append([]byte{0xed, 0x01}, key[:]...))
}

func keyForms(key checkpoint.PublicKey) map[string]string {
	text, der := string(key.PEM()), string(errtest.Must(x509.MarshalPKIXPublicKey(ed25519.PublicKey(key[:]))))
	escaped, openSSH := strings.ReplaceAll(text, "\n", `\n`), strings.TrimSpace(sshLine(ed25519.PublicKey(key[:])))
	return map[string]string{
		"PEM":                 text,
		"PEM twice":           text + text,
		"PEM, after a title":  "The issuer's key:\n" + text,
		"PEM, BOM and CRLF":   "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"PEM, CR":             strings.ReplaceAll(text, "\n", "\r"),
		"PEM, indented":       "  " + strings.ReplaceAll(text, "\n", "\n\t"),
		"PEM, spaces":         strings.ReplaceAll(text, "\n", " "),
		"PEM, joined":         strings.ReplaceAll(text, "\n", ""),
		"PEM, escaped":        escaped,
		"PEM, escaped twice":  strings.ReplaceAll(text, "\n", `\\r\\n`),
		"PEM, JSON string":    strings.ReplaceAll(strconv.Quote(text), "/", `\/`),
		"PEM, quoted":         "'" + text + "'",
		"PEM, in a .env file": "# OLD=" + strconv.Quote(string(otherKey.Public().PEM())) + "\nKEY=\"" + escaped + "\"\n",
		"PEM, base64":         inBase64(text)[:76] + "\n" + inBase64(text)[76:] + "\n",
		"PEM, base64 twice":   inBase64(inBase64(text)),
		"DER":                 der,
		"DER, hex":            hex.EncodeToString([]byte(der)),
		"DER, base64":         inBase64(der),
		"bytes":               string(key[:]),
		"hex":                 hex.EncodeToString(key[:]) + "\n",
		"hex, 0x":             fmt.Sprintf("0x%X", key[:]),
		"hex, colons":         strings.ReplaceAll(fmt.Sprintf("% x", key[:]), " ", ":"),
		"base64":              inBase64(string(key[:])),
		"base64url":           base64.RawURLEncoding.EncodeToString(key[:]),
		"JWK":                 jwk(key, `,"kid":"a","use":"sig","alg":"EdDSA"`),
		"JWK, JSON string":    strconv.Quote(jwk(key, "")),
		"JWK, base64":         inBase64(jwk(key, "")),
		"JWKS":                `{"keys":[` + jwk(key, "") + `]}`,
		"did:key":             "did:key:" + multibase(key),
		"did:key, method":     "did:key:" + multibase(key) + "#" + multibase(key),
		"multibase":           multibase(key),
		"OpenSSH":             openSSH + " dev@example.com\n",
		"OpenSSH, blob":       strings.Fields(openSSH)[1],
	}
}

func TestAKeyIsImportedFromEveryForm(t *testing.T) {
	for first := range byte(200) { // a key's own bytes must not make one form look like another
		key := seededKey(first).Public()
		for name, text := range keyForms(key) {
			if got, err := checkpoint.ImportPublicKeys([]byte(text)); err != nil || len(got) != 1 || got[0] != (checkpoint.ImportedKey{Key: key}) {
				t.Fatalf("%s: %q gives %v, %v", name, text, got, err)
			}
		}
	}
}

// These were encoded by others: the JWK of RFC 8037, and the did:key of the zero seed.
func TestPublishedKeysAreImported(t *testing.T) {
	for text, want := range map[string]string{
		`{"kty":"OKP","crv":"Ed25519","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}`: "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
		"did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp":                        "3b6a27bcceb6a42d62a3a8d02a6f0d73653215771de243a63ac048a18b59da29",
	} {
		equal(t, hex.EncodeToString(errtest.Must(checkpoint.ImportPublicKeys([]byte(text)))[0].Key[:]), want)
	}
}

func TestSeveralKeysAreImported(t *testing.T) {
	a, b, ec := logKey.Public(), otherKey.Public(), &errtest.Must(ecdsa.GenerateKey(elliptic.P256(), nil)).PublicKey
	ecJWK := string(errtest.Must(jose.JSONWebKey{Key: ec}.MarshalJSON()))
	for _, text := range []string{
		string(a.PEM()) + string(b.PEM()),
		`{"keys":[` + jwk(a, "") + "," + ecJWK + "," + jwk(seededKey(2).Public(), `,"use":"enc"`) + "," + jwk(b, "") + `]}`,
		"[" + jwk(a, "") + "," + jwk(b, "") + "]",
		sshLine(ed25519.PublicKey(a[:])) + sshLine(ec) + "\n# a comment\ndid:key:" + multibase(b),
	} {
		got, err := checkpoint.ImportPublicKeys([]byte(text))
		must(t, err)
		equal(t, got, []checkpoint.ImportedKey{{Key: a}, {Key: b}})
	}
	got, err := checkpoint.ImportPublicKeys([]byte(a.VerifierKey(logID) + "\r\n" + b.VerifierKey("name") + " an origin\n"))
	must(t, err)
	equal(t, got, []checkpoint.ImportedKey{{Key: a, LogID: logID}, {Key: b, LogID: "an origin"}})
}

func TestWhatIsNoPublicKeyIsNamedButNotQuoted(t *testing.T) {
	key, ec := logKey.Public(), errtest.Must(ecdsa.GenerateKey(elliptic.P256(), nil))
	secret := ed25519.NewKeyFromSeed([]byte("a seed that is 32 bytes in all.."))
	secretDER := errtest.Must(x509.MarshalPKCS8PrivateKey(secret))
	secretPEM, secretJWK := block("PRIVATE KEY", secretDER), string(errtest.Must(jose.JSONWebKey{Key: secret}.MarshalJSON()))
	x25519 := errtest.Must(ecdh.X25519().NewPublicKey(key[:]))
	for saying, texts := range map[string][]string{
		"is a private key": {
			secretPEM, strconv.Quote(secretPEM), inBase64(secretPEM), string(key.PEM()) + secretPEM, block("PUBLIC KEY", secretDER),
			block("ENCRYPTED PRIVATE KEY", secretDER), string(pem.EncodeToMemory(errtest.Must(ssh.MarshalPrivateKey(secret, "")))),
			string(secretDER), inBase64(string(secretDER)), hex.EncodeToString(secret), string(errtest.Must(x509.MarshalECPrivateKey(ec))),
			secretJWK, `{"keys":[` + jwk(key, "") + "," + secretJWK + `]}`, `{"kty":"oct","k":"c2VjcmV0"}`,
			"did:key:z" + base58.Encode(append([]byte{0x80, 0x26}, secret.Seed()...)), "PRIVATE+KEY+name+00000000+" + inBase64(string(secret.Seed())),
		},
		"this one is ECDSA": {
			block("PUBLIC KEY", errtest.Must(x509.MarshalPKIXPublicKey(&ec.PublicKey))), string(errtest.Must(jose.JSONWebKey{Key: &ec.PublicKey}.MarshalJSON())),
		},
		"this one is X25519":     {string(errtest.Must(x509.MarshalPKIXPublicKey(x25519)))},
		"of the type ecdsa-sha2": {sshLine(&ec.PublicKey)},
		"another algorithm": {
			strings.Replace(jwk(key, ""), "Ed25519", "X25519", 1), "did:key:z" + base58.Encode(append([]byte{0xec, 0x01}, key[:]...)),
		},
		`a "CERTIFICATE"`: {block("CERTIFICATE", key[:])},
		"damaged": {
			string(key.PEM()[:60]), block("PUBLIC KEY", key[:]), "did:key:" + multibase(key)[:40], sshLine(ed25519.PublicKey(key[:]))[:50],
			`{"kty":"OKP","crv":"Ed25519","x":"AQID"}`, jwk(key, ","), "x" + key.VerifierKey(logID),
		},
		"a key id or fingerprint": {"02" + strings.Repeat("00", 31)},
		"anyone can sign":         {strings.Repeat("00", 32), string(checkpoint.PublicKey{1}.PEM())},
		"no public key found": {
			"", " \n", `""`, "null", "hello", "@revoked * " + sshLine(ed25519.PublicKey(key[:])), `{"keys":[]}`, hex.EncodeToString(key[1:]), "# did:key:" + multibase(key),
			fmt.Sprintf(`{"receipt":1,"key":%q}`, key.PEM()), "did:key:" + multibase(key) + "\nand a note",
		},
	} {
		for _, text := range texts {
			_, err := checkpoint.ImportPublicKeys([]byte(text))
			refused(t, text, err, saying)
			for i := 0; err != nil && i+24 <= len(text); i++ {
				if strings.Contains(err.Error(), text[i:i+24]) {
					t.Fatalf("%q quotes its input", err)
				}
			}
		}
	}
}

func FuzzImportPublicKeys(f *testing.F) {
	for _, text := range keyForms(logKey.Public()) {
		f.Add([]byte(text))
	}
	f.Add([]byte(logKey.Public().VerifierKey(logID)))
	f.Add(errtest.Must(logKey.PEM()))
	f.Fuzz(func(t *testing.T, data []byte) {
		keys, err := checkpoint.ImportPublicKeys(data)
		equal(t, len(keys) == 0, err != nil)
		for _, found := range keys {
			again, err := checkpoint.ImportPublicKeys(found.Key.PEM())
			must(t, err)
			equal(t, again, []checkpoint.ImportedKey{{Key: found.Key}})
		}
	})
}
