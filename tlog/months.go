package tlog

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/storage"
)

// monthKind records are keyed by monthKey, and hold the log's [storage.State.Counted] before its first append of that month.
const monthKind = "month"

func monthKey(t time.Time) uint64 { return uint64(t.UTC().Year()*100 + int(t.UTC().Month())) }

func monthRecord(month, sizeBefore uint64) storage.Record {
	return storage.Record{Kind: monthKind, Key: month, Value: binary.BigEndian.AppendUint64(nil, sizeBefore)}
}

func (h *history) loadMonth(ctx context.Context, store storage.Store) error {
	last, err := store.LastRecord(ctx, monthKind)
	if err != nil || last == nil {
		return err
	}
	return h.remember(*last)
}

// catchUpMonth is loadMonth for a store whose head has the given time. A month's record never changes.
func (h *history) catchUpMonth(ctx context.Context, store storage.Store, headTime time.Time) error {
	h.mu.Lock()
	known := h.month >= monthKey(headTime)
	h.mu.Unlock()
	if known {
		return nil
	}
	return h.loadMonth(ctx, store)
}

// AddedIn returns how many leaves the log gained in the UTC month of t, apart from the free ones.
func (v *View) AddedIn(ctx context.Context, t time.Time) (uint64, error) {
	added, err := AddedIn(ctx, v.log.store, v.counted(), t)
	return added, v.log.haltIfDamaged(err)
}

// AddedIn is [View.AddedIn] for a log with that many counted leaves, which need not be open.
func AddedIn(ctx context.Context, store storage.Store, size uint64, t time.Time) (uint64, error) {
	month := monthKey(t)
	records, err := store.Records(ctx, monthKind, month, 2)
	if err != nil || len(records) == 0 || records[0].Key != month {
		return 0, err
	}
	bounds := []uint64{0, size}
	for i, record := range records {
		if bounds[i], err = sizeBeforeMonth(record); err != nil {
			return 0, err
		}
	}
	return min(bounds[1], size) - min(bounds[0], bounds[1], size), nil
}

func sizeBeforeMonth(record storage.Record) (size uint64, err error) {
	if read, _ := binary.Decode(record.Value, binary.BigEndian, &size); read == 0 || read != len(record.Value) {
		return 0, fmt.Errorf("%w: the record of month %d is not one number", storage.ErrDamaged, record.Key)
	}
	return size, nil
}
