package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"math"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/storage"
)

const maxKindBytes = 255

// Sink takes what a stream holds. Nothing vouches for it but the logs' own signatures.
type Sink interface {
	Begin(Log) error
	// Leaves and Record belong to the log that was begun last.
	Leaves([]checkpoint.Hash) error
	Record(storage.Record) error
	End() error
}

// damageError is the sender's report of damage.
type damageError string

func (e damageError) Error() string { return string(e) }
func (damageError) Unwrap() error   { return storage.ErrDamaged }

type reader struct {
	in   *bufio.Reader
	sum  hash.Hash
	sink Sink
	// name is that of the log being read, of which missing leaves have not come yet.
	name    string
	missing uint64
}

// Read passes a stream to sink. It succeeds only if the stream was whole and unchanged.
func Read(in io.Reader, sink Sink) error {
	r := &reader{in: bufio.NewReaderSize(in, bufferBytes), sum: sha256.New(), sink: sink}
	line, err := r.next(len(firstLine))
	switch {
	case err != nil:
		return err
	case !bytes.HasPrefix(line, []byte(formatName)):
		return errors.New("what was sent is not a backup: give the URL of logd itself, with no /t/TENANT")
	case string(line) != firstLine:
		return errors.New("the backup is of a later format: use a logctl as new as the logd")
	}
	for {
		before := r.sum.Sum(nil)
		kind, payload, err := r.frame()
		if err != nil {
			return err
		}
		if kind == endFrame {
			return r.end(bytes.Equal(payload, before))
		}
		if err := r.take(kind, payload); err != nil {
			return err
		}
	}
}

func (r *reader) next(count int) ([]byte, error) {
	data := make([]byte, count)
	if _, err := io.ReadFull(r.in, data); err != nil {
		return nil, fmt.Errorf("the backup was cut short (%w): take it again", err)
	}
	r.sum.Write(data)
	return data, nil
}

func (r *reader) frame() (kind byte, payload []byte, err error) {
	header, err := r.next(headerBytes)
	if err != nil {
		return 0, nil, err
	}
	length := binary.BigEndian.Uint32(header[1:])
	if length > maxFrameBytes {
		return 0, nil, garbled("a frame is too long")
	}
	payload, err = r.next(int(length))
	return header[0], payload, err
}

func garbled(how string) error {
	return fmt.Errorf("the backup was changed on its way (%s): take it again", how)
}

func (r *reader) take(kind byte, payload []byte) error {
	switch {
	case kind == damageFrame:
		return damageError(fmt.Sprintf("%.1000s: logctl fsck says more", payload))
	case kind == failureFrame:
		return fmt.Errorf("the backup failed at its source: %.1000s", payload)
	case kind == logFrame:
		return r.begin(payload)
	case kind == leavesFrame && r.name != "":
		return r.leaves(payload)
	case kind == recordFrame && r.name != "":
		var read record
		if json.Unmarshal(payload, &read) != nil || read.Kind == "" || len(read.Kind) > maxKindBytes || read.Key > math.MaxInt64 {
			return garbled("a record cannot be read")
		}
		return r.sink.Record(storage.Record(read))
	}
	return garbled("a frame is out of place")
}

func (r *reader) begin(payload []byte) error {
	var log Log
	if json.Unmarshal(payload, &log) != nil || tenant.CheckName(log.Name) != nil {
		return garbled("the start of a log cannot be read")
	}
	// The order also keeps a name from coming twice.
	if first := r.name == ""; first != (log.Name == tenant.Default) || (r.name != tenant.Default && strings.Compare(log.Name, r.name) <= 0) {
		return garbled("the logs are out of order, or the default log is missing")
	}
	if err := r.endLog(); err != nil {
		return err
	}
	r.name, r.missing = log.Name, log.State.Tree.Size
	return r.sink.Begin(log)
}

func (r *reader) leaves(payload []byte) error {
	leaves := storage.SplitHashes(payload)
	if len(payload)%storage.HashBytes != 0 || uint64(len(leaves)) > r.missing {
		return garbled("a log has more leaves than its head")
	}
	r.missing -= uint64(len(leaves))
	return r.sink.Leaves(leaves)
}

func (r *reader) endLog() error {
	if r.missing > 0 {
		return garbled("a log has fewer leaves than its head")
	}
	if r.name == "" {
		return nil
	}
	return r.sink.End()
}

func (r *reader) end(unchanged bool) error {
	if _, err := r.in.ReadByte(); err == nil || !unchanged {
		return garbled("its checksum does not match")
	}
	if r.name == "" {
		return errors.New("there is no log to back up")
	}
	return r.endLog()
}
