// Package storage is the contract between a log and its database. A store keeps
// bytes and finds leaves; the tree, the signatures and every guard are in tlog.
package storage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// TileWidth is the number of hashes in a full tile.
const TileWidth = 256

// Absent is the index that [Store.Find] gives a hash that is not in the log.
const Absent = math.MaxUint64

var (
	// ErrDamaged reports stored data that is not what was written.
	ErrDamaged = disk.ErrDamaged
	// ErrNoHead is the damage of a store that is empty though it has held a log.
	ErrNoHead = fmt.Errorf("%w: the head is missing", ErrDamaged)
	// ErrFull reports a write that failed for lack of space.
	ErrFull = disk.ErrFull
	// ErrUnavailable reports a store that cannot be reached now, or not yet trusted.
	ErrUnavailable = errors.New("the log's database is unavailable")
)

// Store holds one log. Its methods are safe for concurrent use, and each sees
// every Update that succeeded before it began.
type Store interface {
	// Update calls change as the log's only writer, with the current state or
	// nil if there is no log yet. change may call the store's read methods, one at
	// a time, with the context that it is given. What it returns is applied
	// atomically; nil writes nothing. If change is called again, what it returned
	// before was not applied.
	//
	// When Update succeeds, the change is on stable storage. When it fails with
	// an error other than change's own, the change may or may not have been
	// applied, and is known to be durable only after a later write succeeds.
	Update(ctx context.Context, change func(ctx context.Context, current *State) (*Change, error)) error

	// State returns the newest durable state, or nil if there is no log yet. It
	// does not wait for a writer.
	State(ctx context.Context) (*State, error)

	// Shared reports whether other processes may write to the store too.
	Shared() bool

	// ReadTile returns all the hashes that a tile holds so far. Callers ask only
	// for tiles that must exist, so a missing one is [ErrDamaged].
	ReadTile(ctx context.Context, id TileID) ([]checkpoint.Hash, error)

	// Find returns the index of each hash's first occurrence, or [Absent].
	Find(ctx context.Context, hashes []checkpoint.Hash) ([]uint64, error)

	// Records returns up to limit records of a kind with keys of from or more, ascending.
	Records(ctx context.Context, kind string, from uint64, limit int) ([]Record, error)

	// LastRecord returns the record of a kind with the largest key, or nil.
	LastRecord(ctx context.Context, kind string) (*Record, error)

	// Kinds returns the kinds of which there are records, sorted.
	Kinds(ctx context.Context) ([]string, error)
}

// State is the part of a log that every commit replaces. Stores keep its JSON.
type State struct {
	Key        checkpoint.PublicKey `json:"key"`
	KeySince   time.Time            `json:"keySince"`
	Tree       checkpoint.Tree      `json:"tree"`
	TreeHead   checkpoint.Envelope  `json:"treeHead"`
	Checkpoint checkpoint.Note      `json:"checkpoint"`
	Stop       *Stop                `json:"stop,omitempty"`
	// Free counts the leaves that cost no quota: the markers of trails, and some copies that follow them.
	Free uint64 `json:"free,omitempty"`
	// LateSum is a checksum of the records of trails' late entries, by which the loss of one shows.
	LateSum uint64 `json:"lateSum,omitempty"`
}

// Counted returns how many of the log's leaves have cost quota.
func (s State) Counted() uint64 { return s.Tree.Size - min(s.Free, s.Tree.Size) }

// DecodeState reads a state as a store keeps it. For nil it returns nil.
func DecodeState(encoded []byte) (*State, error) {
	if encoded == nil {
		return nil, nil
	}
	state := new(State)
	if err := json.Unmarshal(encoded, state); err != nil {
		return nil, fmt.Errorf("%w: the head cannot be read: %w", ErrDamaged, err)
	}
	return state, nil
}

// Change is one commit. The store keeps no reference to its slices.
type Change struct {
	State State
	// Leaves are the last leaves of State.Tree that are new in this commit.
	Leaves []checkpoint.Hash
	// Tiles are those that the new leaves created or extended, each in full.
	Tiles []Tile
	// Records replace any with the same kind and key.
	Records []Record
}

// HasMarker reports whether the change adds a marker of a trail. A store that takes one must
// from then on be refused by releases that know no trails, since those let clients forge markers.
func (c *Change) HasMarker() bool { return slices.ContainsFunc(c.Leaves, checkpoint.Hash.IsMarker) }

// TileID names a hash tile of c2sp.org/tlog-tiles. Level 0 holds the leaves.
type TileID struct {
	Level uint8
	Index uint64
}

// Tile is 1 to [TileWidth] hashes.
type Tile struct {
	ID     TileID
	Hashes []checkpoint.Hash
}

// HashBytes is the size of one hash in a tile.
const HashBytes = len(checkpoint.Hash{})

// JoinHashes returns hashes end to end, as a tile is stored and served.
func JoinHashes(hashes []checkpoint.Hash) []byte {
	joined := make([]byte, 0, len(hashes)*HashBytes)
	for i := range hashes {
		joined = append(joined, hashes[i][:]...)
	}
	return joined
}

// SplitHashes undoes [JoinHashes]. It leaves out a part of a hash at the end.
func SplitHashes(joined []byte) []checkpoint.Hash {
	hashes := make([]checkpoint.Hash, len(joined)/HashBytes)
	for i := range hashes {
		hashes[i] = checkpoint.Hash(joined[i*HashBytes:])
	}
	return hashes
}

// Record is a small value kept beside the tree, such as a past checkpoint.
type Record struct {
	Kind string
	// Key is below 2^63.
	Key   uint64
	Value []byte
}

// A span is the leaves under one node halfway up a tile. A proof needs only its own span's leaves.
const (
	SpanHeight = 4
	SpanWidth  = 1 << SpanHeight
)

// SpanReader is a store for which part of a tile is cheaper than all of it.
type SpanReader interface {
	ReadSpan(ctx context.Context, id TileID, first, count int) ([]checkpoint.Hash, error)
}
