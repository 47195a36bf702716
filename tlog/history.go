package tlog

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
)

const (
	// keepInterval thins the history: a growing log keeps one head in this time.
	keepInterval = 5 * time.Minute
	// keptKind records are keyed by tree size, and hold a [wire.Head].
	keptKind = "checkpoint"
	// monthKind records are keyed by monthKey, and hold the log's size before
	// its first append of that month.
	monthKind = "month"
)

// history decides which heads are kept.
type history struct {
	mu    sync.Mutex
	month uint64
	// monthStart is the log's size before its first append of that month.
	monthStart uint64
	// kept is the newest kept head. Its tree is empty if there is none.
	kept checkpoint.SignedHead
	// behindSince is when the clock was first seen to be before kept's time, if it was.
	behindSince time.Time
	// amended says that kept has gained cosignatures since it was written.
	amended bool
	// newest is the newest tree as first signed, and then as first cosigned.
	// Those times are the closest to when its leaves arrived.
	newest checkpoint.SignedHead
}

func monthKey(t time.Time) uint64 { return uint64(t.UTC().Year()*100 + int(t.UTC().Month())) }

// catchUp is load for a store whose head has the given time. A month's record never changes.
func (h *history) catchUp(ctx context.Context, store storage.Store, headTime time.Time) error {
	h.mu.Lock()
	known := h.month >= monthKey(headTime)
	h.mu.Unlock()
	if known {
		return h.load(ctx, store, keptKind)
	}
	return h.load(ctx, store, keptKind, monthKind)
}

// load reads the newest record of each kind.
func (h *history) load(ctx context.Context, store storage.Store, kinds ...string) error {
	for _, kind := range kinds {
		last, err := store.LastRecord(ctx, kind)
		if err == nil && last != nil {
			err = h.remember(*last)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// remember takes account of records that are in the store.
func (h *history) remember(records ...storage.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, record := range records {
		switch {
		case record.Kind == monthKind && record.Key >= h.month:
			start, err := sizeBeforeMonth(record)
			if err != nil {
				return err
			}
			h.month, h.monthStart = record.Key, start
		case record.Kind == keptKind && record.Key >= h.kept.Tree.Size:
			stored, err := decodeKept(record)
			if err != nil {
				return err
			}
			if h.amended = addsTo(stored, h.kept); !h.amended {
				if stored.Tree != h.kept.Tree {
					h.behindSince = time.Time{}
				}
				h.kept = stored
			}
		}
	}
	return nil
}

// addsTo reports whether more is head's checkpoint with further signature lines.
func addsTo(head, more checkpoint.SignedHead) bool {
	return head.Checkpoint != "" && len(more.Checkpoint) > len(head.Checkpoint) &&
		strings.HasPrefix(string(more.Checkpoint), string(head.Checkpoint))
}

func (h *history) grewTo(head checkpoint.SignedHead) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if head.Tree != h.newest.Tree {
		h.newest = head
	}
}

// Cosigned offers the history a head whose checkpoint has cosignatures after
// the log's own lines. A kept head keeps the first that it is offered.
func (l *Log) Cosigned(head checkpoint.SignedHead) {
	h := &l.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if addsTo(h.newest, head) {
		h.newest.Checkpoint = head.Checkpoint
	}
	if addsTo(h.kept, head) {
		h.kept.Checkpoint, h.amended = head.Checkpoint, true
		l.queue.wake()
	}
}

// wait returns how long until another head may be kept. The caller holds mu.
func (h *history) wait(now time.Time) time.Duration {
	since := h.kept.Time
	// While the clock is behind the signed times, the interval counts from when that was noticed.
	if now.Before(since) || !h.behindSince.IsZero() {
		if h.behindSince.IsZero() || now.Before(h.behindSince) {
			h.behindSince = now
		}
		since = h.behindSince
	}
	return max(0, keepInterval-now.Sub(since))
}

// nextDue returns how long until overdue has something to write, if it will.
func (h *history) nextDue(now time.Time) (wait time.Duration, due bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.amended {
		return 0, true
	}
	return h.wait(now), h.newest.Tree.Size > h.kept.Tree.Size
}

// overdue returns the records that no append has carried into the store.
func (h *history) overdue(now time.Time, closing bool) []storage.Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.keep(h.newest, closing || h.wait(now) == 0)
}

// recordsFor returns the records that go into the commit of a new head.
func (h *history) recordsFor(signed checkpoint.SignedHead, sizeBefore uint64, now time.Time) []storage.Record {
	h.mu.Lock()
	defer h.mu.Unlock()
	records := h.keep(signed, h.wait(now) == 0)
	if month := monthKey(signed.Time); month > h.month {
		records = append(records, storage.Record{Kind: monthKind, Key: month, Value: binary.BigEndian.AppendUint64(nil, sizeBefore)})
	}
	return records
}

func (h *history) keep(head checkpoint.SignedHead, due bool) (records []storage.Record) {
	if h.amended {
		records = append(records, keptRecord(h.kept))
	}
	if due && head.Tree.Size > h.kept.Tree.Size {
		records = append(records, keptRecord(head))
	}
	return records
}

func keptRecord(signed checkpoint.SignedHead) storage.Record {
	value, _ := json.Marshal(wire.HeadOf(signed)) // strings always encode
	return storage.Record{Kind: keptKind, Key: signed.Tree.Size, Value: value}
}

func decodeKept(record storage.Record) (checkpoint.SignedHead, error) {
	var stored wire.Head
	var head checkpoint.Head
	err := json.Unmarshal(record.Value, &stored)
	if err == nil {
		head, err = stored.TreeHead.UnverifiedHead()
	}
	if err != nil {
		return checkpoint.SignedHead{}, fmt.Errorf("%w: the kept checkpoint of size %d: %w", storage.ErrDamaged, record.Key, err)
	}
	return checkpoint.SignedHead{Head: head, TreeHead: stored.TreeHead, Checkpoint: stored.Checkpoint}, nil
}

// History returns up to limit kept heads of fromSize or more leaves, smallest
// first. The log keeps about one for each five minutes in which it grew.
func (v *View) History(ctx context.Context, fromSize uint64, limit int) ([]checkpoint.SignedHead, error) {
	if fromSize > v.Tree.Size {
		return nil, nil
	}
	records, err := v.log.store.Records(ctx, keptKind, fromSize, limit)
	if err != nil {
		return nil, v.log.haltIfDamaged(err)
	}
	var heads []checkpoint.SignedHead
	for _, record := range records {
		// A larger one belongs to a commit that is not yet known to be durable.
		if record.Key > v.Tree.Size {
			break
		}
		head, err := decodeKept(record)
		if err != nil {
			return nil, v.log.haltIfDamaged(err)
		}
		heads = append(heads, head)
	}
	return heads, nil
}

// LastKept returns the newest head of the history, or false if it is empty.
func (l *Log) LastKept() (checkpoint.SignedHead, bool) {
	l.signMu.Lock() // a commit's kept head and its view are published together
	defer l.signMu.Unlock()
	l.history.mu.Lock()
	defer l.history.mu.Unlock()
	return l.history.kept, l.history.kept.Tree.Size > 0
}

// AddedIn returns how many leaves the log gained in the UTC month of t.
func (v *View) AddedIn(ctx context.Context, t time.Time) (uint64, error) {
	added, err := AddedIn(ctx, v.log.store, v.counted(), t)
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
