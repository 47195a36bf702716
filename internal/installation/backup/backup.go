// Package backup is the stream in which all the logs of an installation travel.
// docs/formats.md describes it.
package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"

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
	// trailsLine begins a stream in which a log has markers. An older release would copy that into a store that it may append to.
	trailsLine = formatName + "2\n"

	headerBytes   = 5
	maxFrameBytes = 16 << 20
	maxKindBytes  = 255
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
type writer struct {
	*bufio.Writer
	trails bool
}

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
	w := writer{bufio.NewWriterSize(io.MultiWriter(out, sum), bufferBytes), hasTrails(ctx, db)}
	line := firstLine
	if w.trails {
		line = trailsLine
	}
	_, _ = w.WriteString(line)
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

// hasTrails leaves failures to the writing, which meets them too.
func hasTrails(ctx context.Context, db Source) (found bool) {
	names, _ := db.Logs(ctx)
	for i := 0; i < len(names) && !found && ctx.Err() == nil; i++ {
		_ = db.Read(ctx, names[i], func(_ storage.Store, state storage.State) error {
			found = state.Free > 0
			return nil
		})
	}
	return found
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
		if state.Free > 0 && !w.trails {
			return errors.New("its first trail began during the backup: take it again")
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

// Sink takes what a stream holds of one log.
type Sink interface {
	Leaves([]checkpoint.Hash) error
	Record(storage.Record) error
}

// damageError is the sender's report of damage.
type damageError string

func (e damageError) Error() string { return string(e) }
func (damageError) Unwrap() error   { return storage.ErrDamaged }

type reader struct {
	in  *bufio.Reader
	sum hash.Hash
	// kind and payload are those of the frame that was read last.
	kind    byte
	payload []byte
}

// Read calls each for every log in a stream, and each must call readInto once. It succeeds only if the
// stream was whole and unchanged. Nothing vouches for what it holds but the logs' own signatures.
func Read(in io.Reader, each func(log Log, readInto func(Sink) error) error) error {
	r := &reader{in: bufio.NewReaderSize(in, bufferBytes), sum: sha256.New()}
	line, err := r.next(len(firstLine))
	switch {
	case err != nil:
		return err
	case !bytes.HasPrefix(line, []byte(formatName)):
		return errors.New("what was sent is not a backup: give the URL of logd itself, with no /t/TENANT")
	case string(line) != firstLine && string(line) != trailsLine:
		return errors.New("the backup is of a later format: use a logctl as new as the logd")
	}
	if err := r.nextFrame(); err != nil {
		return err
	}
	if r.kind == endFrame {
		return errors.New("there is no log to back up")
	}
	for log := (Log{}); r.kind != endFrame && err == nil; {
		if log, err = r.logAfter(log.Name); err == nil {
			err = each(log, func(sink Sink) error { return r.contents(log.State.Tree.Size, sink) })
		}
	}
	return err
}

func (r *reader) next(count int) ([]byte, error) {
	data := make([]byte, count)
	if _, err := io.ReadFull(r.in, data); err != nil {
		return nil, fmt.Errorf("the backup was cut short (%w): take it again", err)
	}
	r.sum.Write(data)
	return data, nil
}

// nextFrame fails at the sender's report of a failure, and at an end that has the wrong checksum.
func (r *reader) nextFrame() error {
	sumBefore := r.sum.Sum(nil)
	header, err := r.next(headerBytes)
	if err != nil {
		return err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > maxFrameBytes {
		return garbled("a frame is too long")
	}
	if r.payload, err = r.next(int(length)); err != nil {
		return err
	}
	switch r.kind = header[0]; r.kind {
	case damageFrame:
		return damageError(fmt.Sprintf("%.1000s: logctl fsck says more", r.payload))
	case failureFrame:
		return fmt.Errorf("the backup failed at its source: %.1000s", r.payload)
	case endFrame:
		if _, err := r.in.ReadByte(); err == nil || !bytes.Equal(r.payload, sumBefore) {
			return garbled("its checksum does not match")
		}
	}
	return nil
}

func garbled(how string) error {
	return fmt.Errorf("the backup was changed on its way (%s): take it again", how)
}

// logAfter decodes the frame that begins a log. previous is empty for the first.
func (r *reader) logAfter(previous string) (log Log, err error) {
	switch first := previous == ""; {
	case r.kind != logFrame:
		return log, garbled("a frame is out of place")
	case json.Unmarshal(r.payload, &log) != nil || tenant.CheckName(log.Name) != nil:
		return log, garbled("the start of a log cannot be read")
	case first != (log.Name == tenant.Default) || (previous != tenant.Default && log.Name <= previous):
		// The order also keeps a name from coming twice.
		return log, garbled("the logs are out of order, or the default log is missing")
	}
	return log, nil
}

// contents reads a log's leaves and records, and the frame after them.
func (r *reader) contents(missing uint64, sink Sink) (err error) {
	for err == nil {
		if err := r.nextFrame(); err != nil {
			return err
		}
		switch r.kind {
		case leavesFrame:
			leaves := storage.SplitHashes(r.payload)
			if len(r.payload)%storage.HashBytes != 0 || uint64(len(leaves)) > missing {
				return garbled("a log has more leaves than its head")
			}
			missing -= uint64(len(leaves))
			err = sink.Leaves(leaves)
		case recordFrame:
			var read record
			if json.Unmarshal(r.payload, &read) != nil || read.Kind == "" || len(read.Kind) > maxKindBytes || read.Key > math.MaxInt64 {
				return garbled("a record cannot be read")
			}
			err = sink.Record(storage.Record(read))
		case logFrame, endFrame:
			if missing > 0 {
				return garbled("a log has fewer leaves than its head")
			}
			return nil
		default:
			return garbled("a frame is out of place")
		}
	}
	return err
}
