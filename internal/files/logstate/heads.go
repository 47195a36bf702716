package logstate

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// Record is the newest head that was seen from one key of a log, at any URL.
type Record struct {
	Version int `json:"version"`
	Log
	wire.Head
}

// Record returns nil when no head of log is remembered.
func (s State) Record(log Log) (*Record, error) {
	return read(s, log.hash(), func(text []byte) (*Record, error) {
		record, err := parseRecord(text)
		if err == nil && record.Log != log {
			return nil, errors.New("it holds another log's head")
		}
		return record, err
	})
}

// Heads returns the newest head that was seen from each of a log's keys. stateDir may be empty.
func Heads(stateDir string, log trust.Identity) (heads []checkpoint.SignedHead, err error) {
	if stateDir == "" {
		return nil, nil
	}
	for _, key := range log.Keys {
		record, err := At(stateDir, "URL").Record(Log{log.LogID, key})
		if err != nil {
			return nil, err
		}
		if record != nil {
			head, _, _ := log.OpenByAnyKey(record.Signed()) // it opened as it was read
			heads = append(heads, head)
		}
	}
	return heads, nil
}

func parseRecord(text []byte) (*Record, error) {
	var record Record
	err := json.Unmarshal(text, &record)
	if err := checkVersion(record.Version, err); err != nil {
		return nil, err
	}
	// Both forms of the head are checked here, so that damage never passes for a fault of the log's.
	log := trust.Identity{LogID: record.LogID, Keys: []checkpoint.PublicKey{record.Key}}
	if _, _, err := log.Open(record.Signed()); err != nil || record.TreeHead.Payload == "" {
		return nil, errors.New("its key, log id and head do not belong together")
	}
	return &record, nil
}

// SwapRecord writes next if its log's record is still old, which is nil for
// none. It reports false when another process got there first.
func (s State) SwapRecord(ctx context.Context, old *Record, next Record) (bool, error) {
	next.Version = version
	return writeIf(ctx, s, next.hash(), next, func() (bool, error) {
		now, err := s.Record(next.Log)
		return sameRecord(now, old), err
	})
}

func sameRecord(a, b *Record) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Log == b.Log && a.TreeHead.Payload == b.TreeHead.Payload
}
