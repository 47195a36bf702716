package mirror

import (
	"encoding/json"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// Progress that is accepted must be fit to go on from.
func FuzzParseProgress(f *testing.F) {
	key := checkpoint.GenerateKey()
	p, _ := newProgress("").with(naivetree.Range(0, 7))
	head, _ := key.Sign(checkpoint.Head{LogID: "log", Tree: p.Read})
	p.LogID, p.Keys, p.Head = "log", []checkpoint.PublicKey{key.Public()}, wire.HeadOf(head)
	seed, _ := json.Marshal(p)
	if _, err := parseProgress(seed); err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := parseProgress(text)
		if err != nil {
			return
		}
		if next, err := p.with(naivetree.Range(0, 1)); err != nil || next.Read.Size != p.Read.Size+1 {
			t.Errorf("%q takes no leaf: %v", text, err)
		}
	})
}
