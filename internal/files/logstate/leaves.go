package logstate

import (
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
)

const (
	leafSize     = len(checkpoint.Hash{})
	leavesPerRun = 1 << 16
)

// Leaves is a copy of a log's first leaves, which spares the next scan their fetching. Its
// reader must check it against a root. So it takes no lock and no sync, and a fault
// in reading or writing it is no error. The zero value keeps nothing.
type Leaves struct{ path string }

// LeavesOf returns the copy for log. stateDir may be empty.
func LeavesOf(stateDir string, log Log) Leaves {
	if stateDir == "" {
		return Leaves{}
	}
	return Leaves{filepath.Join(At(stateDir, "").dir, log.hash()+"-leaves-v1")}
}

// Read yields at most that many leaves, in runs.
func (l Leaves) Read(most uint64) iter.Seq[[]checkpoint.Hash] {
	return func(yield func([]checkpoint.Hash) bool) {
		file, err := os.Open(l.path)
		if err != nil {
			return
		}
		defer file.Close()
		content, run := io.LimitReader(file, int64(most)*int64(leafSize)), make([]byte, int(min(most, leavesPerRun))*leafSize)
		for {
			n, err := io.ReadFull(content, run)
			leaves := make([]checkpoint.Hash, 0, n/leafSize)
			for leaf := range slices.Chunk(run[:n-n%leafSize], leafSize) {
				leaves = append(leaves, checkpoint.Hash(leaf))
			}
			if len(leaves) == 0 || !yield(leaves) || err != nil {
				return
			}
		}
	}
}

// Write puts leaves at their index.
func (l Leaves) Write(index uint64, leaves []checkpoint.Hash) {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer file.Close()
	run := make([]byte, 0, len(leaves)*leafSize)
	for _, leaf := range leaves {
		run = append(run, leaf[:]...)
	}
	if _, err := file.WriteAt(run, int64(index)*int64(leafSize)); err != nil {
		l.Drop() // a full disk is needed for the heads
	}
}

// Drop removes the copy.
func (l Leaves) Drop() { _ = os.Remove(l.path) }
