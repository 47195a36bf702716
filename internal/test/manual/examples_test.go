package manual

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/receipt"
)

//go:generate go test -run ^TestExampleFoldersHoldReceipts$ -update

var update = flag.Bool("update", false, "write the folders in examples/ again, under new keys")

const (
	custodyExamples = "../../../examples/agent-custody"
	chainExamples   = "../../../examples/agent-receipts"
)

// writeExamples discards the private keys, so nobody can sign as the examples' issuers.
func writeExamples(t *testing.T) {
	bundles := filepath.Join(custodyExamples, "receipts")
	for _, dir := range []string{bundles, chainExamples} {
		check(t, os.RemoveAll(dir))
		check(t, os.MkdirAll(dir, 0o755))
	}

	// export copies only receipts whose values are withheld.
	issuer := custodytest.NewIssuer()
	withheld := func() custodytest.Object {
		return custodytest.Object{"$custody": "withheld", "sha256": custodytest.Digest("synthetic", []byte(custodytest.NewID()))}
	}
	var localLog []byte
	for range 2 {
		bundle := issuer.Seal(issuer.SDK().Set("issuer.framework", "synthetic-example").
			Set("request.args", custodytest.Object{"$rest": withheld()}).Set("execution.result", withheld()).
			Set("capture", custodytest.Object{"mode": "digest", "withheld": [][]string{{"request", "args", "$rest"}, {"execution", "result"}}}))
		bundle.Write(t, bundles)
		// Each line of an issuer's log is a leaf, as a JSON string.
		localLog = append(append(localLog, custodytest.Canon(string(custodytest.Canon(custodytest.ToObject(bundle.Envelope))))...), '\n')
	}
	chaintest.Write(t, custodyExamples, "log.jsonl", localLog)
	chaintest.Write(t, custodyExamples, "issuer.pub", issuer.Key.Public().PEM())

	chain := chaintest.New("demo", chaintest.NewKey()).Add(6)
	chaintest.Write(t, chainExamples, "receipts.jsonl", chaintest.JSONL(chain.Receipts...))
	chain.Key.Write(t, chainExamples, "signing.key.pub")
}

func TestExampleFoldersHoldReceipts(t *testing.T) {
	if *update {
		writeExamples(t)
	}
	for _, pattern := range []string{custodyExamples + "/receipts/*", chainExamples + "/*.jsonl"} {
		paths, err := filepath.Glob(pattern)
		if check(t, err); len(paths) == 0 {
			t.Errorf("there is no %s", pattern)
		}
		for _, path := range paths {
			_, err := receipt.Read(path)
			check(t, err)
		}
	}
}
