package record

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/receiptlog/receiptlog/receipt/issue"
)

var newline = []byte("\n")

func withoutBOM(line []byte) []byte { return bytes.TrimPrefix(line, []byte("\ufeff")) }

// maxMessage bounds one message, or a hook's input.
const maxMessage = 1 << 30

var errTooLarge = fmt.Errorf("a message is larger than %d MiB", maxMessage>>20)

// forward reads lines with their line ends.
type forward struct{ *bufio.Reader }

func newForward(r io.Reader) forward { return forward{bufio.NewReaderSize(r, 64<<10)} }

// next waits for one line, and also returns those that came with it, so that
// calls which are made together share a sync and an append. With io.EOF there may be a last line.
func (f forward) next() (lines [][]byte, err error) {
	for {
		line, err := f.line()
		if len(line) > 0 {
			lines = append(lines, line)
		}
		if waiting, _ := f.Peek(f.Buffered()); err != nil || !bytes.Contains(waiting, newline) {
			return lines, err
		}
	}
}

func (f forward) line() ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := f.ReadSlice('\n')
		if size += len(part); size > maxMessage {
			return nil, errTooLarge
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return bytes.Join(append(parts, part), nil), err
		}
		parts = append(parts, bytes.Clone(part))
	}
}

// backward reads a file of receipts from an offset towards its start.
type backward struct {
	file io.ReaderAt
	// end is where the last line that was returned begins, and read is the bytes before it.
	end  int64
	read []byte
}

// maxLine is far above any receipt that is recorded.
const maxLine = 1 << 20

// previous returns the next line that is not blank, with its line end, or io.EOF.
func (b *backward) previous() ([]byte, error) {
	for b.end > 0 {
		start := bytes.LastIndexByte(b.read[:max(len(b.read)-1, 0)], '\n') + 1
		if unread := b.end - int64(len(b.read)); start == 0 && unread > 0 {
			if len(b.read) > maxLine {
				return nil, issue.ErrNotOurs
			}
			more := make([]byte, min(unread, 32<<10))
			if _, err := b.file.ReadAt(more, unread-int64(len(more))); err != nil {
				return nil, err
			}
			b.read = append(more, b.read...)
			continue
		}
		line := b.read[start:]
		if b.read, b.end = b.read[:start], b.end-int64(len(line)); len(bytes.TrimSpace(withoutBOM(line))) > 0 {
			return line, nil
		}
	}
	return nil, io.EOF
}
