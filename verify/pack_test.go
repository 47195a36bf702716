package verify

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
	"github.com/receiptlog/receiptlog/receipt"
)

// Whatever is said of the log, a pack whose chain was cut must not verify.
func FuzzPackOfACutChain(f *testing.F) {
	const sample = "../internal/files/pack/testdata/synthetic-"
	entries := packtest.Unpack(f, must(os.ReadFile(sample+"v1.pack")))
	config := Config{
		Receipts: receipt.Options{IssuerKeys: []checkpoint.PublicKey{must(disk.ReadPublicKey(sample + "issuer.pub"))}},
		Scope:    Scope{MaxAge: AnyAge},
		Policy:   must(checkpoint.ParsePolicy(must(os.ReadFile(sample + "policy.txt")))),
	}
	verdict := func(t testing.TB, entries packtest.Entries) Verdict {
		path := filepath.Join(t.TempDir(), "pack")
		if err := os.WriteFile(path, entries.Pack(t), 0o600); err != nil {
			t.Fatal(err)
		}
		summary, _ := Paths(t.Context(), config, []string{path}, func(Report) error { return nil })
		return summary.Verdict()
	}
	if got := verdict(f, entries); got != Verified {
		f.Fatalf("the whole chain is %q", got)
	}
	lines := bytes.SplitAfter(entries.Get("files/chains.jsonl"), []byte("\n"))
	cut := entries.With("files/chains.jsonl", bytes.Join(lines[:2], nil))
	f.Add(entries.Get("log.json"), entries.Get("heads.jsonl"), entries.Get("tiles/0"))
	f.Add(entries.Get("log.json"), entries.Get("log.json"), entries.Get("tiles/0")[:64])
	f.Fuzz(func(t *testing.T, log, heads, leaves []byte) {
		if got := verdict(t, cut.With("log.json", log).With("heads.jsonl", heads).With("tiles/0", leaves)); got != NotVerified && got != "" {
			t.Errorf("it is %q", got)
		}
	})
}
