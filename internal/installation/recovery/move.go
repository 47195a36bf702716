package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	// moveKind has one record, which holds a [move] and is never copied.
	moveKind    = "move"
	moveVersion = 1
)

// move lets an interrupted move go on, to the same destination and to no other.
type move struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Stop is, in the source, the stop that the log had before.
	Stop *storage.Stop `json:"stop,omitempty"`
}

func (m move) record() storage.Record {
	m.Version = moveVersion
	value, _ := json.Marshal(m) // these types always encode
	return storage.Record{Kind: moveKind, Value: value}
}

// readMove returns the zero move if there is none.
func readMove(ctx context.Context, store storage.Store) (m move, err error) {
	record, err := store.LastRecord(ctx, moveKind)
	if record != nil && (json.Unmarshal(record.Value, &m) != nil || m.Version != moveVersion) {
		return m, fmt.Errorf("the record of kind %q is damaged or from a later release", moveKind)
	}
	return m, err
}

// stopBeforeMove fails for a log that another move than id has taken.
func stopBeforeMove(ctx context.Context, store storage.Store, state storage.State, id string) (*storage.Stop, error) {
	if !state.Stop.Is(storage.StopMoved) {
		return state.Stop, nil
	}
	earlier, err := readMove(ctx, store)
	if err == nil && earlier.ID != id {
		err = errors.New("the source has been moved already, and a second copy that signs would fork it: use that move's destination")
	}
	return earlier.Stop, err
}

// fence stops a log for good, on every node, and returns its state as it was.
func fence(ctx context.Context, store storage.Store, lastSignedFile, id string) (before storage.State, err error) {
	// A store that is behind its note must not shed it by moving.
	if err := tlog.CheckLastSigned(ctx, store, lastSignedFile); err != nil {
		return before, err
	}
	err = store.Update(ctx, func(ctx context.Context, state *storage.State) (_ *storage.Change, err error) {
		if state == nil {
			return nil, fmt.Errorf("%w: the head is missing", storage.ErrDamaged)
		}
		before = *state
		if before.Stop, err = stopBeforeMove(ctx, store, *state, id); err != nil {
			return nil, err
		}
		change := &storage.Change{State: *state, Records: []storage.Record{move{ID: id, Stop: before.Stop}.record()}}
		change.State.Stop = movedStop()
		return change, nil
	})
	return before, err
}
