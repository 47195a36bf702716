package checkpoint_test

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// The id was worked out with sha256sum.
func TestTheLayoutOfATrailAndItsMarkers(t *testing.T) {
	const id = "e2e9051cf32002a8e2e4af6e6aaac0940a2a1c1702e59c91b3aeb625181b65c7"
	key := checkpoint.PublicKey([]byte(strings.Repeat("k", 32)))
	if got := key.TrailID().String(); got != id || key.Trail().String() != id[:36] {
		t.Fatalf("the trail is %s, with the id %s", key.Trail(), got)
	}
	for number, marker := range map[string]checkpoint.Marker{
		"000000000001": {Position: 1},
		"800000010203": {Position: 0x10203, Slotted: true},
		"7fffffffffff": {Position: checkpoint.MaxPosition},
		"ffffffffffff": {Position: checkpoint.MaxPosition, Slotted: true},
	} {
		marker.Trail = key.Trail()
		if got, want := marker.Hash().String(), "726c747261696c31"+id[:36]+number; got != want {
			t.Errorf("%+v is %s, want %s", marker, got, want)
		}
		if read, ok := checkpoint.ParseMarker(marker.Hash()); !ok || read != marker {
			t.Errorf("%+v is read as %+v", marker, read)
		}
	}
}

func TestAnEntryBeginsAtItsMarker(t *testing.T) {
	for slotted, leaf := range map[bool]uint64{false: 8, true: 9} {
		marker := checkpoint.Marker{Slotted: slotted}
		if entry := (checkpoint.TrailEntry{Marker: marker, Index: leaf}); marker.LeafIndex(7) != leaf || entry.MarkerIndex() != 7 {
			t.Errorf("slotted %v: the leaf is at %d, and its marker at %d", slotted, marker.LeafIndex(7), entry.MarkerIndex())
		}
	}
}

func FuzzParseMarker(f *testing.F) {
	for _, seed := range []string{"", "rltrail1", "rltrail2", "Rltrail1", " rltrail1", "rltrail1" + strings.Repeat("\xff", 24)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var hash checkpoint.Hash
		copy(hash[:], data)
		marker, ok := checkpoint.ParseMarker(hash)
		if tagged := strings.HasPrefix(string(data), "rltrail1"); ok != tagged || hash.IsMarker() != tagged {
			t.Fatalf("%s is taken for a marker: %v", hash, ok)
		}
		if ok && (marker.Hash() != hash || marker.Position > checkpoint.MaxPosition) {
			t.Errorf("%s is read as %+v", hash, marker)
		}
	})
}
