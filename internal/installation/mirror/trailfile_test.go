package mirror

import (
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// Whatever follows sound records, those are kept, and the entries read back as they are written.
func FuzzParseEntries(f *testing.F) {
	sound := []checkpoint.TrailEntry{
		{Marker: checkpoint.Marker{Trail: checkpoint.Trail{1}, Position: 1}, Index: 1, Leaf: naivetree.Leaf(1)},
		{Marker: checkpoint.Marker{Trail: checkpoint.Trail{1}, Position: 2, Slotted: true}, Index: 9, Leaf: naivetree.Leaf(2)},
	}
	f.Add(encodeEntries(sound))
	f.Add(encodeEntries(sound)[:recordBytes-1])
	f.Add(make([]byte, 4))
	f.Fuzz(func(t *testing.T, tail []byte) {
		got := parseEntries(slices.Concat([]byte(trailHeader), encodeEntries(sound), tail))
		if again := parseEntries(slices.Concat([]byte(trailHeader), encodeEntries(got))); len(got) < 2 || !slices.Equal(got[:2], sound) || !slices.Equal(again, got) {
			t.Errorf("with %x after two records: %v", tail, got)
		}
	})
}
