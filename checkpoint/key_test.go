package checkpoint_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func block(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestWrongKeyFilesAreNamed(t *testing.T) {
	x25519, err := ecdh.X25519().NewPrivateKey(make([]byte, 32))
	must(t, err)
	publicDER, err := x509.MarshalPKIXPublicKey(x25519.PublicKey())
	must(t, err)
	privateDER, err := x509.MarshalPKCS8PrivateKey(x25519)
	must(t, err)
	public, private := string(logKey.Public().PEM()), string(errtest.Must(logKey.PEM()))
	for text, saying := range map[string]string{
		"":                                  "no PEM block",
		public[:60]:                         "no PEM block",
		private:                             `this is a "PRIVATE KEY"`,
		public + public:                     "more than one",
		block("PUBLIC KEY", publicDER):      "must be Ed25519",
		block("PUBLIC KEY", publicDER[:20]): "damaged",
	} {
		_, err := checkpoint.ParsePublicKey([]byte(text))
		refused(t, text, err, saying)
	}
	for text, saying := range map[string]string{
		public: `this is a "PUBLIC KEY"`,
		block("ENCRYPTED PRIVATE KEY", privateDER): "ENCRYPTED",
		block("PRIVATE KEY", privateDER):           "must be Ed25519",
		block("PRIVATE KEY", privateDER[:20]):      "damaged",
	} {
		_, err := checkpoint.ParsePrivateKey([]byte(text))
		refused(t, text, err, saying)
	}
}

func TestPrintingAPrivateKeyShowsNoSecret(t *testing.T) {
	type config struct{ key *checkpoint.PrivateKey }
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
		text := fmt.Sprintf(strings.Repeat(verb, 3), logKey, *logKey, config{logKey})
		for _, seed := range []string{"1 2 3 4", "0102030405", "0x1, 0x2", "\x01\x02\x03"} {
			if strings.Contains(text, seed) {
				t.Errorf("%s prints %q", verb, text)
			}
		}
	}
}

func TestVerifierKey(t *testing.T) {
	vkey := fixture(t, "log.vkey")
	id, key, err := checkpoint.ParseVerifierKey(" " + vkey + "\r\n")
	must(t, err)
	equal(t, id, logID)
	equal(t, key, logKey.Public())
	for _, wrong := range []string{"", logID, "x" + vkey, vkey[:len(vkey)-5], fixture(t, "log.pub")} {
		_, _, err := checkpoint.ParseVerifierKey(wrong)
		refused(t, wrong, err, "not an Ed25519 verifier key")
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add(errtest.Must(logKey.PEM()))
	f.Add(logKey.Public().PEM())
	f.Fuzz(func(t *testing.T, text []byte) {
		if key, err := checkpoint.ParsePublicKey(text); err == nil {
			again, err := checkpoint.ParsePublicKey(key.PEM())
			must(t, err)
			equal(t, again, key)
		}
		if key, err := checkpoint.ParsePrivateKey(text); err == nil {
			again, err := checkpoint.ParsePrivateKey(errtest.Must(key.PEM()))
			must(t, err)
			payload, _, err := errtest.Must(again.SignEnvelope("text", text)).Open(key.Public())
			must(t, err)
			equal(t, bytes.Equal(payload, text), true)
		}
	})
}

func FuzzParseVerifierKey(f *testing.F) {
	f.Add(fixture(f, "log.vkey"))
	f.Fuzz(func(t *testing.T, text string) {
		if id, key, err := checkpoint.ParseVerifierKey(text); err == nil {
			sameID, sameKey, err := checkpoint.ParseVerifierKey(key.VerifierKey(id))
			must(t, err)
			equal(t, sameID, id)
			equal(t, sameKey, key)
		}
	})
}
