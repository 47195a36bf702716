package spool

import (
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestTextComesBackWholeAndIsHeldSmall(t *testing.T) {
	for _, lines := range []int{0, 1, 100_000} {
		var text Text
		var want strings.Builder
		for i := range lines {
			line := fmt.Sprintf("VERIFIED        receipts/2026/03/%d.json\n", i)
			text.Add(line)
			want.WriteString(line)
		}
		if held := text.packed.Len(); held > want.Len()/4 {
			t.Errorf("%d bytes hold %d", held, want.Len())
		}
		if got, err := io.ReadAll(text.Reader()); err != nil || string(got) != want.String() {
			t.Errorf("%d lines: got %d bytes and %v, want %d", lines, len(got), err, want.Len())
		}
	}
}
