package receipt_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt"
)

func FuzzOtherLineEnds(f *testing.F) {
	for _, seed := range []string{"", "one line", "a\nb\n", "a\r\nb\r\n", "a\r\nb\n\r", "\r\r\n\rx\n\n", "\ufeffa\r\n", "a\n\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want []checkpoint.Hash
		lf := strings.ReplaceAll(text, "\r\n", "\n")
		for _, form := range []string{lf, strings.ReplaceAll(lf, "\n", "\r\n")} {
			if form != text && !strings.Contains(text, "\x00") {
				want = append(want, checkpoint.LeafHash(fmt.Appendf(nil, "sha256:%x", sha256.Sum256([]byte(form)))))
			}
		}
		for _, content := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			items, _ := receipt.NewReader(receipt.Options{}).ReadStream("notes", content)
			if len(items) > 0 && items[0].Format == receipt.Plain && !slices.Equal(items[0].OtherLineEnds, want) {
				t.Errorf("%q: got %v, want %v", text, items[0].OtherLineEnds, want)
			}
		}
	})
}
