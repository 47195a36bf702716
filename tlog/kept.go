package tlog

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

// keptKind records are keyed by tree size, and hold a [storedKept].
const keptKind = "checkpoint"

// keptTree is what shows from when, and until when, one tree was the log's newest.
type keptTree struct {
	// first is the tree as first signed, with each witness's earliest cosignature.
	first checkpoint.SignedHead
	// last is the tree as signed in the commit that outgrew it, with each witness's latest. Until then it is empty.
	last checkpoint.SignedHead
	// latest holds the latest cosignatures while there is no last to put them on. It is not stored.
	latest checkpoint.Note
}

type storedKept struct {
	wire.Head
	Last *wire.Head `json:"last,omitempty"`
}

func (k keptTree) size() uint64 { return k.first.Tree.Size }

func (k keptTree) hasLast() bool { return k.last.TreeHead.Payload != "" }

// forms returns the tree's distinct heads.
func (k keptTree) forms() []checkpoint.SignedHead {
	if !k.hasLast() || sameHead(k.first, k.last) {
		return []checkpoint.SignedHead{k.first}
	}
	return []checkpoint.SignedHead{k.first, k.last}
}

func sameHead(a, b checkpoint.SignedHead) bool {
	return a.TreeHead.Payload == b.TreeHead.Payload && a.Checkpoint == b.Checkpoint
}

func (k keptTree) same(other keptTree) bool {
	return sameHead(k.first, other.first) && sameHead(k.last, other.last)
}

// merge adds what other knows of the same tree. Nodes that merge in any order agree on the times.
func (k keptTree) merge(other keptTree) keptTree {
	if other.first.Tree != k.first.Tree {
		return k
	}
	k.latest = k.withLatest().WithLatest(other.withLatest())
	if other.first.Time.Before(k.first.Time) {
		k.first, other.first = other.first, k.first
	}
	k.first.Checkpoint = k.first.Checkpoint.WithEarliest(other.first.Checkpoint)
	if other.hasLast() && (!k.hasLast() || other.last.Time.After(k.last.Time)) {
		k.last = other.last
	}
	if k.hasLast() {
		k.last.Checkpoint = k.last.Checkpoint.WithLatest(k.latest)
	}
	return k
}

func (k keptTree) withLatest() checkpoint.Note {
	return cmp.Or(k.latest, k.last.Checkpoint, k.first.Checkpoint)
}

func (k keptTree) record() storage.Record {
	stored := storedKept{Head: wire.HeadOf(k.first)}
	if k.hasLast() {
		stored.Last = new(wire.HeadOf(k.last))
	}
	value, _ := json.Marshal(stored) // strings always encode
	return storage.Record{Kind: keptKind, Key: k.size(), Value: value}
}

func decodeKept(record storage.Record) (kept keptTree, err error) {
	var stored storedKept
	if err = json.Unmarshal(record.Value, &stored); err == nil {
		kept.first, err = decodeHead(stored.Head)
	}
	if err == nil && stored.Last != nil {
		kept.last, err = decodeHead(*stored.Last)
	}
	if err != nil {
		return keptTree{}, fmt.Errorf("%w: the kept checkpoint of size %d: %w", storage.ErrDamaged, record.Key, err)
	}
	return kept, nil
}

func decodeHead(stored wire.Head) (checkpoint.SignedHead, error) {
	head, err := stored.TreeHead.UnverifiedHead()
	return checkpoint.SignedHead{Head: head, TreeHead: stored.TreeHead, Checkpoint: stored.Checkpoint}, err
}

// keptAsOf returns a kept tree's record without what was signed when the log outgrew size leaves.
func keptAsOf(size uint64, record storage.Record) storage.Record {
	if record.Key < size {
		return record
	}
	if kept, err := decodeKept(record); err == nil && kept.hasLast() {
		return keptTree{first: kept.first}.record()
	}
	return record
}
