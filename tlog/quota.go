package tlog

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/storage"
)

// allowance is how far a tree may grow in the current month.
type allowance struct {
	monthStart uint64
	quota      uint64 // 0 if there is none
}

func (l *Log) allowance(base *View) allowance {
	a := allowance{monthStart: base.Tree.Size}
	if l.quota == nil {
		return a
	}
	a.quota = l.quota()
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	if monthKey(l.now()) <= l.history.month {
		a.monthStart = min(a.monthStart, l.history.monthStart)
	}
	return a
}

// check lets a request that adds nothing through, so that a retry still gets its proof.
func (a allowance) check(sizeBefore, sizeAfter uint64) error {
	if a.quota == 0 || sizeAfter == sizeBefore || sizeAfter-a.monthStart <= a.quota {
		return nil
	}
	return fmt.Errorf("%w: the log has gained %d of its %d leaves this month, and this request would add %d; nothing was appended",
		ErrQuota, sizeBefore-a.monthStart, a.quota, sizeAfter-sizeBefore)
}

// AddedIn returns how many leaves the log gained in the UTC month of t.
func (v *View) AddedIn(ctx context.Context, t time.Time) (uint64, error) {
	added, err := AddedIn(ctx, v.log.store, v.Tree.Size, t)
	return added, v.log.haltIfDamaged(err)
}

// AddedIn is [View.AddedIn] for a log of that size, which need not be open.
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
