package bolt

import (
	"log/slog"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
	"github.com/receiptlog/receiptlog/storage"
)

func TestSpansAreTheSameWhetherOrNotALeafWasJustFound(t *testing.T) {
	t.Parallel()
	s, err := Open(t.TempDir(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	all := naivetree.Range(0, 5*256+20)
	if err := new(storetest.Model).Append(t, s, all); err != nil {
		t.Fatal(err)
	}
	for index := 0; index < len(all); index += 7 {
		if found, err := s.leaves(uint64(index), uint64(index+1)); err != nil || !slices.Equal(found, all[index:index+1]) {
			t.Fatalf("leaf %d: %v", index, err)
		}
		// The second shares the first's place among the recent ones.
		for _, first := range []int{index - index%16, (index - index%16) % 1024} {
			got, err := s.ReadSpan(t.Context(), storage.TileID{Index: uint64(first / 256)}, first%256, 16)
			if err != nil || !slices.Equal(got, all[first:min(first+16, len(all))]) {
				t.Fatalf("the span at %d: %v", first, err)
			}
		}
	}
}
