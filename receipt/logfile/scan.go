package logfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

const maxLineBytes = 64 << 20

// Scan passes each the leaves of a log file with their lines, and keeps none. A
// line is valid until each returns. rest is the text after the last line end.
func Scan(r io.Reader, each func(leaf checkpoint.Hash, line []byte) error) (rest []byte, err error) {
	text := bufio.NewReader(disk.NewTextReader(r))
	var line []byte
	for number := 1; ; {
		part, err := text.ReadSlice('\n')
		switch line = append(line, part...); {
		case len(line) > maxLineBytes:
			return nil, fmt.Errorf("line %d is longer than the %d bytes allowed", number, maxLineBytes)
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case errors.Is(err, io.EOF):
			return bytes.TrimSpace(line), nil
		case err != nil:
			return nil, err
		}
		if len(bytes.TrimSpace(line)) > 0 {
			leaf, err := leafHash(string(bytes.TrimRight(line, "\r\n")))
			if err != nil {
				return nil, fmt.Errorf("line %d is not a log entry: %w", number, err)
			}
			if err := each(leaf, line); err != nil {
				return nil, err
			}
		}
		line, number = line[:0], number+1
	}
}

func leafHash(line string) (checkpoint.Hash, error) {
	entry, err := jsjson.Parse(line)
	if err != nil {
		return checkpoint.Hash{}, fmt.Errorf("read alone, it fails at %w", err)
	}
	if entry.IsString() {
		return checkpoint.LeafHash([]byte(jsjson.WellFormed(entry.Text()))), nil
	}
	for _, name := range []string{"pruned", "hash"} {
		if hash := entry.Get(name); hash.IsString() {
			return checkpoint.ParseHash(hash.Text())
		}
	}
	return checkpoint.Hash{}, errors.New(`it must be a JSON string, {"hash": ...} or {"pruned": ...}`)
}
