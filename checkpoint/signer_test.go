package checkpoint_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"errors"
	"io"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// device holds a key that cannot be read, and passes each signature through fault.
type device struct {
	key   ed25519.PrivateKey
	fault func([]byte) ([]byte, error)
}

func (d device) Public() crypto.PublicKey { return d.key.Public() }

func (d device) Sign(_ io.Reader, message []byte, _ crypto.SignerOpts) ([]byte, error) {
	return d.fault(ed25519.Sign(d.key, message))
}

func onDevice(fault func([]byte) ([]byte, error)) *checkpoint.PrivateKey {
	return errtest.Must(checkpoint.NewPrivateKey(device{ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), fault}))
}

func TestAKeyHeldElsewhereSignsAsOneInMemory(t *testing.T) {
	held := onDevice(func(signature []byte) ([]byte, error) { return signature, nil })
	inMemory := errtest.Must(checkpoint.NewPrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))))
	signed := errtest.Must(held.Sign(head))
	equal(t, signed, errtest.Must(inMemory.Sign(head)))
	equal(t, errtest.Must(held.Cosign("w", signed.Checkpoint, head.Time)), errtest.Must(inMemory.Cosign("w", signed.Checkpoint, head.Time)))
	_, err := held.PEM()
	refused(t, "its PEM", err, "cannot be written")
}

func TestAFaultySignerSignsNothing(t *testing.T) {
	signed := errtest.Must(logKey.Sign(head))
	for saying, fault := range map[string]func([]byte) ([]byte, error){
		"unplugged":       func([]byte) ([]byte, error) { return nil, errors.New("unplugged") },
		"does not verify": func(signature []byte) ([]byte, error) { signature[0] ^= 1; return signature, nil }, //nolint:unparam // the table's type
	} {
		key := onDevice(fault)
		_, err := key.Sign(head)
		refused(t, "a head", err, saying)
		_, err = key.SignTreeHead(head)
		refused(t, "a tree head", err, saying)
		_, err = key.Countersign(signed.TreeHead)
		refused(t, "a countersignature", err, saying)
		_, err = key.Cosign("w", signed.Checkpoint, head.Time)
		refused(t, "a cosignature", err, saying)
		_, err = logKey.HandOver(key, head)
		refused(t, "a handover", err, saying)
	}
}

func TestOnlyEd25519Signs(t *testing.T) {
	_, err := checkpoint.NewPrivateKey(errtest.Must(ecdsa.GenerateKey(elliptic.P256(), nil)))
	refused(t, "an ECDSA key", err, "must be Ed25519")
}
