package tlog

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// witnessesKind has one record, which holds [Witnesses].
	witnessesKind    = "witnesses"
	witnessesVersion = 1
	// cosignedTrees is how many kept trees show whether a store without that record was witnessed.
	cosignedTrees = 8
)

// Witnesses is what a log's store remembers of those who cosign it.
type Witnesses struct {
	Version int `json:"version"`
	// Cosigned says that a witness may have seen more than the store has. Members may be empty even so.
	Cosigned bool      `json:"cosigned"`
	Members  []Witness `json:"members,omitempty"`
	// Policy is a tlog-policy of Members, in their order. If it is empty, a majority is the quorum.
	Policy string `json:"policy,omitempty"`
}

// Witness is one of [Witnesses]. Its URL has no password, and its key may be unknown.
type Witness struct {
	Name        string `json:"name"`
	VerifierKey string `json:"vkey,omitempty"`
	URL         string `json:"url,omitempty"`
	Cosigned    bool   `json:"cosigned,omitempty"`
}

// Record returns w as a store keeps it.
func (w Witnesses) Record() storage.Record {
	w.Version = witnessesVersion
	value, _ := json.Marshal(w) // strings always encode
	return storage.Record{Kind: witnessesKind, Value: value}
}

// ReadWitnesses returns what a store of size leaves remembers. Where it has no record, its last kept heads say whether it was cosigned.
func ReadWitnesses(ctx context.Context, store storage.Store, size uint64) (w Witnesses, err error) {
	record, err := store.LastRecord(ctx, witnessesKind)
	if record != nil && (json.Unmarshal(record.Value, &w) != nil || w.Version != witnessesVersion) {
		return w, fmt.Errorf("the record of kind %q is damaged or from a later release", witnessesKind)
	}
	if record != nil || err != nil {
		return w, err
	}
	heads, err := recentHeads(ctx, store, size, cosignedTrees)
	w.Cosigned = slices.ContainsFunc(heads, func(head checkpoint.SignedHead) bool { return head.Checkpoint != head.Checkpoint.WithoutCosignatures() })
	return w, err
}

// Witnesses is [ReadWitnesses] for an open log.
func (l *Log) Witnesses(ctx context.Context) (Witnesses, error) {
	return ReadWitnesses(ctx, l.store, l.View().Tree.Size)
}

// RecentHeads returns each stored form of the last limit kept trees, oldest first.
func (l *Log) RecentHeads(ctx context.Context, limit int) ([]checkpoint.SignedHead, error) {
	return recentHeads(ctx, l.store, l.View().Tree.Size, limit)
}

func recentHeads(ctx context.Context, store storage.Store, size uint64, limit int) (heads []checkpoint.SignedHead, err error) {
	records, err := lastKeptRecords(ctx, store, 0, size+1, limit)
	if err != nil {
		return nil, err
	}
	trees, err := decodeAllKept(records)
	for _, tree := range trees {
		heads = append(heads, tree.forms()...)
	}
	return heads, err
}

// SetWitnesses durably replaces what the log remembers.
func (l *Log) SetWitnesses(ctx context.Context, w Witnesses) error {
	return l.perform(ctx, func(_ context.Context, base *View) (proposal, error) {
		return proposal{view: base, change: &storage.Change{State: base.state(), Records: []storage.Record{w.Record()}}}, nil
	})
}

// Hold keeps the log from signing until [Log.Release], and says why. Unlike a stop it is not stored.
func (l *Log) Hold(why string) {
	l.held.Store(new(fmt.Errorf("%w: %s", ErrHeld, why)))
}

// Release ends a hold.
func (l *Log) Release() {
	l.held.Store(nil)
	l.queue.wake()
}
