// Package backup is the stream in which all the logs of an installation travel.
// docs/recovery.md describes it.
package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	// Route is where a server sends the stream, relative to its URL.
	Route = "/admin/backup"

	formatName = "receiptlog backup "
	firstLine  = formatName + "1\n"

	headerBytes   = 5
	maxFrameBytes = 16 << 20
	bufferBytes   = 64 << 10
)

const (
	logFrame     = 'L'
	leavesFrame  = 'H'
	recordFrame  = 'R'
	failureFrame = 'F'
	damageFrame  = 'D'
	endFrame     = 'E'
)

// Log begins the frames of one log.
type Log struct {
	Name  string        `json:"name"`
	State storage.State `json:"state"`
}

type record struct {
	Kind  string `json:"kind"`
	Key   uint64 `json:"key"`
	Value []byte `json:"value"`
}

// Source has the logs of an installation.
type Source interface {
	// Logs returns their names in order, after that of the default log.
	Logs(ctx context.Context) ([]string, error)
	// Read calls use unless the log has no tree.
	Read(ctx context.Context, name string, use func(storage.Store, storage.State) error) error
}

// writer keeps its first error, as its buffer does.
type writer struct{ *bufio.Writer }

func (w writer) frame(kind byte, payload []byte) error {
	if len(payload) > maxFrameBytes {
		return fmt.Errorf("a record of %d bytes is too large for a backup", len(payload))
	}
	_, _ = w.Write(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(payload))))
	_, err := w.Write(payload)
	return err
}

func (w writer) json(kind byte, value any) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.frame(kind, payload)
}

// Write sends each log up to the head that it has when its turn comes. It holds
// no lock while it waits for out. A failure is also sent, if out still works.
func Write(ctx context.Context, db Source, out io.Writer) error {
	sum := sha256.New()
	w := writer{bufio.NewWriterSize(io.MultiWriter(out, sum), bufferBytes)}
	_, _ = w.WriteString(firstLine)
	err := w.logs(ctx, db)
	switch {
	case errors.Is(err, storage.ErrDamaged):
		_ = w.frame(damageFrame, []byte(err.Error()))
	case err != nil:
		_ = w.frame(failureFrame, []byte(err.Error()))
	case w.Flush() == nil:
		_ = w.frame(endFrame, sum.Sum(nil))
	}
	if flushErr := w.Flush(); err == nil {
		return flushErr
	}
	return err
}

// logs lists the tenants after their register has been sent, so that none with a tree is left out.
func (w writer) logs(ctx context.Context, db Source) error {
	if err := w.log(ctx, db, tenant.Default); err != nil {
		return err
	}
	names, err := db.Logs(ctx)
	for i := 1; err == nil && i < len(names); i++ {
		err = w.log(ctx, db, names[i])
	}
	return err
}

func (w writer) log(ctx context.Context, db Source, name string) error {
	sendLeaves := func(leaves []checkpoint.Hash) error {
		return errors.Join(ctx.Err(), w.frame(leavesFrame, storage.JoinHashes(leaves)))
	}
	err := db.Read(ctx, name, func(store storage.Store, state storage.State) error {
		if state.Stop != nil && state.TreeHead.Payload == "" {
			return fmt.Errorf("it has no signed head: %s", state.Stop.Reason)
		}
		snapshot, err := tlog.ReadSnapshot(ctx, store, state)
		if err != nil {
			return err
		}
		if err := w.json(logFrame, Log{name, state}); err != nil {
			return err
		}
		if err := snapshot.Leaves(ctx, 0, sendLeaves); err != nil {
			return err
		}
		return snapshot.Records(ctx, func(r storage.Record) error { return w.json(recordFrame, record(r)) })
	})
	if err != nil {
		return fmt.Errorf("log %s: %w", name, err)
	}
	return nil
}
