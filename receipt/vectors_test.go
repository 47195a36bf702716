package receipt_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/logfile"
)

type receiptVectors struct {
	Keys  map[string]struct{ PublicKeyPem checkpoint.PublicKey }
	Cases []receiptCase
}

type receiptCase struct {
	Name, LogID                                      string
	Bundle                                           json.RawMessage
	Log                                              []json.RawMessage
	IssuerKeys, PrincipalKeys, LogKeys, UpstreamKeys []string
	Expected                                         struct {
		OK      bool
		Failing []string
	}
}

func (v receiptVectors) keys(names ...string) (keys []checkpoint.PublicKey) {
	for _, name := range names {
		keys = append(keys, v.Keys[name].PublicKeyPem)
	}
	return keys
}

func (v receiptVectors) options(t *testing.T, c receiptCase) receipt.Options {
	var lines []byte
	for _, entry := range c.Log {
		lines = append(append(lines, must(json.Marshal(entry))...), '\n')
	}
	return receipt.Options{
		IssuerKeys: v.keys(c.IssuerKeys...), PrincipalKeys: v.keys(c.PrincipalKeys...), UpstreamKeys: v.keys(c.UpstreamKeys...),
		LogFile: must(logfile.Read(write(t, lines))),
		TrustHead: func(receipt.Leaf) receipt.HeadTrust {
			return receipt.HeadTrust{LogKeys: v.keys(c.LogKeys...), AllowIssuer: len(c.LogKeys) == 0, LogID: c.LogID}
		},
	}
}

func TestVectorsGiveTheirRecordedResults(t *testing.T) {
	v := vectors.Load[receiptVectors](t, "agent-custody/receipts.json")
	if len(v.Cases) == 0 {
		t.Fatal("no cases")
	}
	for _, c := range v.Cases {
		t.Run(c.Name, func(t *testing.T) {
			result := readOne(t, c.Bundle).Check(v.options(t, c))
			if (result.Status() == receipt.Pass) != c.Expected.OK || !slices.Equal(named(result, receipt.Fail), c.Expected.Failing) {
				t.Errorf("got %v, want %+v", result.Checks, c.Expected)
			}
		})
	}
}

func TestVectorsWithMoreKeys(t *testing.T) {
	v := vectors.Load[receiptVectors](t, "agent-custody/receipts.json")
	// agent-custody publishes this key for its tests.
	captureKey := must(receipt.ParseCaptureKey("9f1c2e3d4b5a69788796a5b4c3d2e1f00112233445566778899aabbccddeeff0"))
	for _, want := range []struct{ name, check, detail string }{
		{"gateway-executed", "upstream signature (upstream key)", "signed by"},
		{"gateway-executed-private", "request args digest", "restored"},
		{"gateway-executed-private", "fact customer value", "restored"},
	} {
		c := v.Cases[slices.IndexFunc(v.Cases, func(c receiptCase) bool { return c.Name == want.name })]
		options := v.options(t, c)
		options.UpstreamKeys, options.CaptureKey = v.keys("upstream"), captureKey
		result := readOne(t, c.Bundle).Check(options)
		if result.Status() != receipt.Pass || !strings.HasPrefix(detail(result, want.check), want.detail) {
			t.Errorf("%s: %v", want.name, result.Checks)
		}
	}
}
