package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
)

const (
	// markerTag begins every marker. A log refuses it at the start of a client's leaf or slot.
	markerTag = "rltrail1"
	slotBit   = 1 << 47
	// MaxPosition is the last position that a marker can hold.
	MaxPosition = slotBit - 1
)

// Trail names the numbered list of what one issuer key has in a log. It is the
// part of the trail's id that a marker has room for.
type Trail [18]byte

// TrailID returns the id by which an append names the key's trail.
func (k PublicKey) TrailID() Hash {
	return sha256.Sum256(append([]byte("receiptlog trail v1\n"), k[:]...))
}

// Trail returns the key's trail.
func (k PublicKey) Trail() Trail { return TrailOf(k.TrailID()) }

// TrailOf returns the trail with that id.
func TrailOf(id Hash) Trail { return Trail(id[:len(Trail{})]) }

// String returns the trail in hex, which is the start of its id.
func (t Trail) String() string { return hex.EncodeToString(t[:]) }

// Marker is the leaf that a log writes before each entry of a trail.
type Marker struct {
	Trail Trail
	// Position runs from 1 to [MaxPosition].
	Position uint64
	// Slotted says that a slot lies between the marker and the entry's leaf.
	Slotted bool
}

// Hash returns the marker as the tree holds it: the tag, the trail, and six
// big-endian bytes of which the highest bit is Slotted and the rest Position.
func (m Marker) Hash() (h Hash) {
	number := m.Position & MaxPosition
	if m.Slotted {
		number |= slotBit
	}
	binary.BigEndian.PutUint64(h[len(h)-8:], number) // the trail overwrites its first two bytes
	copy(h[copy(h[:], markerTag):], m.Trail[:])
	return h
}

// LeafIndex returns where the entry's leaf is, given where the marker is.
func (m Marker) LeafIndex(markerIndex uint64) uint64 {
	if m.Slotted {
		return markerIndex + 2
	}
	return markerIndex + 1
}

// IsMarker reports whether h begins with the tag of a marker.
func (h Hash) IsMarker() bool { return string(h[:len(markerTag)]) == markerTag }

// ParseMarker reads a leaf as a marker, and reports whether it is one.
func ParseMarker(h Hash) (Marker, bool) {
	if !h.IsMarker() {
		return Marker{}, false
	}
	number := binary.BigEndian.Uint64(h[len(h)-8:])
	return Marker{Trail: Trail(h[len(markerTag):]), Position: number & MaxPosition, Slotted: number&slotBit != 0}, true
}

// TrailEntry is one entry of a trail.
type TrailEntry struct {
	Marker
	// Index is that of Leaf. An entry counts as logged once a tree holds that leaf.
	Index uint64
	Leaf  Hash
}

// MarkerIndex returns where the entry begins.
func (e TrailEntry) MarkerIndex() uint64 { return e.Index - e.LeafIndex(0) }

// Spans reports whether index is that of the entry's marker, slot or leaf.
func (e TrailEntry) Spans(index uint64) bool { return e.MarkerIndex() <= index && index <= e.Index }
