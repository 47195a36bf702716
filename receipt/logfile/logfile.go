// Package logfile reads agent-custody's log.jsonl.
//
// Each line is one leaf: a JSON string, which is the leaf itself, or an object
// whose "pruned" or "hash" member is the leaf's hash. Blank lines take no index.
// Text after the last line end is a write that was cut short, and is ignored.
package logfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// Log is the tree of a log file: 64 bytes for each leaf, and none of its
// content. It may be used from several goroutines.
type Log struct {
	size   int64
	hashes storedHashes
	// unterminated records that text followed the last line end.
	unterminated bool
}

// Read streams a log file and keeps its hashes.
func Read(path string) (*Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	log, err := read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return log, nil
}

func read(r io.Reader) (*Log, error) {
	log := new(Log)
	rest, err := Scan(r, log.add)
	log.unterminated = len(rest) > 0
	return log, err
}

func (l *Log) add(leaf checkpoint.Hash, _ []byte) error {
	hashes, err := tlog.StoredHashesForRecordHash(l.size, tlog.Hash(leaf), l.hashes)
	if err != nil {
		return err
	}
	l.hashes.add(hashes)
	l.size++
	return nil
}

// Size returns the number of leaves.
func (l *Log) Size() uint64 { return uint64(l.size) }

// Tree returns the tree of the first size leaves. It fails if there are fewer.
func (l *Log) Tree(size uint64) (checkpoint.Tree, error) {
	if err := l.holds(size); err != nil {
		return checkpoint.Tree{}, err
	}
	root, err := tlog.TreeHash(int64(size), l.hashes)
	return checkpoint.Tree{Size: size, Root: checkpoint.Hash(root)}, err
}

// Consistency proves that the first newSize leaves extend the first oldSize.
// It needs oldSize <= newSize <= Size.
func (l *Log) Consistency(oldSize, newSize uint64) ([]checkpoint.Hash, error) {
	if oldSize > newSize {
		return nil, fmt.Errorf("a tree of %d leaves cannot extend one of %d", newSize, oldSize)
	}
	if err := l.holds(newSize); err != nil {
		return nil, err
	}
	hashes := []checkpoint.Hash{}
	if oldSize == 0 {
		return hashes, nil
	}
	proof, err := tlog.ProveTree(int64(newSize), int64(oldSize), l.hashes)
	for _, hash := range proof {
		hashes = append(hashes, checkpoint.Hash(hash))
	}
	return hashes, err
}

func (l *Log) holds(size uint64) error {
	if size <= l.Size() {
		return nil
	}
	cause := "it is an older copy, another log, or has lost its end"
	if l.unterminated {
		cause = "its last line has no line end, so it counts as cut short; if it is whole, end it with a newline"
	}
	return fmt.Errorf("the log file has %s, but the tree head covers %d: %s", printable.Count(l.size, "leaf", "leaves"), size, cause)
}

// storedHashes holds the tree in tlog's storage order, in pages so that growing
// never copies the whole.
type storedHashes [][]tlog.Hash

const pageHashes = 1 << 12

func (s *storedHashes) add(hashes []tlog.Hash) {
	for _, hash := range hashes {
		if len(*s) == 0 || len((*s)[len(*s)-1]) == pageHashes {
			*s = append(*s, slices.Grow([]tlog.Hash(nil), pageHashes))
		}
		page := &(*s)[len(*s)-1]
		*page = append(*page, hash)
	}
}

func (s storedHashes) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hashes[i] = s[index/pageHashes][index%pageHashes]
	}
	return hashes, nil
}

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
