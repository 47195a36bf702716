package receipt_test

import (
	"encoding/json"
	"flag"
	"os"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

//go:generate go test -run ^TestExampleReceiptVerifies$ -update

var update = flag.Bool("update", false, "write the files in examples/ again, under a new key")

const (
	exampleReceipt = "../examples/receipt.json"
	exampleKey     = "../examples/issuer.pub"
)

// writeExamples discards the private key, so nobody can sign as the example's issuer.
func writeExamples(t *testing.T) {
	issuer := custodytest.NewIssuer()
	issuer.SDKReceipt() // an earlier leaf, so that the proof is not empty
	bundle := issuer.Seal(issuer.SDK().Set("issuer.framework", "synthetic-example"))
	text, err := json.MarshalIndent(bundle, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for path, content := range map[string][]byte{exampleReceipt: append(text, '\n'), exampleKey: issuer.Key.Public().PEM()} {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

func TestExampleReceiptVerifies(t *testing.T) {
	if *update {
		writeExamples(t)
	}
	pem, err := os.ReadFile(exampleKey)
	if err != nil {
		t.Fatal(err)
	}
	key, err := checkpoint.ParsePublicKey(pem)
	if err != nil {
		t.Fatal(err)
	}
	items, err := receipt.Read(exampleReceipt)
	if err != nil {
		t.Fatal(err)
	}
	result := items[0].Check(receipt.Options{IssuerKeys: []checkpoint.PublicKey{key}})
	if !result.SignatureVerified || result.Status() != receipt.Pass {
		t.Errorf("the example does not verify: %+v", result.Checks)
	}
}
