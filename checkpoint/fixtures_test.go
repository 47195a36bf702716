package checkpoint_test

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

const logID = "example.com/log"

// The log that testdata/README.md describes.
var (
	leaves = naivetree.Leaves{
		checkpoint.LeafHash([]byte("receipt 0")), checkpoint.LeafHash([]byte("receipt 1")), checkpoint.LeafHash([]byte("receipt 2")),
	}
	head     = checkpoint.Head{LogID: logID, Tree: leaves.Tree(), Time: time.Date(2026, 1, 2, 3, 4, 5, 6e8, time.UTC)}
	logKey   = seededKey(0)
	otherKey = seededKey(1)
)

func seededKey(first byte) *checkpoint.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	for i := range seed {
		seed[i] = first + byte(i)
	}
	der, _ := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(seed))
	key, err := checkpoint.ParsePrivateKey(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	if err != nil {
		panic(err)
	}
	return key
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func refused(t testing.TB, what string, err error, saying string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), saying) {
		t.Errorf("%q: got error %v, want one that says %q", what, err, saying)
	}
}

func fixture(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(text)
}

func sign(t testing.TB, key *checkpoint.PrivateKey, h checkpoint.Head) checkpoint.SignedHead {
	t.Helper()
	signed, err := key.Sign(h)
	must(t, err)
	return signed
}

func TestWritesTheBytesThatOtherToolsWrote(t *testing.T) {
	local := head
	local.Time = head.Time.Add(999 * time.Microsecond).In(time.FixedZone("", 3600))
	signed := sign(t, logKey, local)
	equal(t, signed.Head, head)
	var envelope checkpoint.Envelope
	must(t, json.Unmarshal([]byte(fixture(t, "head.json")), &envelope))
	equal(t, signed.TreeHead, envelope)
	proof := checkpoint.ProofFile{Inclusion: leaves.Inclusion(1), Checkpoint: signed.Checkpoint}
	equal(t, string(proof.Bytes()), fixture(t, "leaf-1.tlog-proof"))
	equal(t, string(logKey.Public().PEM()), fixture(t, "log.pub"))
	equal(t, logKey.Public().VerifierKey(logID)+"\n", fixture(t, "log.vkey"))
}
