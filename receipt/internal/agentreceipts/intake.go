package agentreceipts

import (
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A batch is what one core takes at a time.
const (
	batchPieces = 64
	batchBytes  = 256 << 10
)

// intake takes one file's pieces into a collector, on every core.
type intake struct {
	into    *Collector
	path    *string
	workers errgroup.Group
	batch   []piece
	bytes   int
	pieces  int

	mu      sync.Mutex
	fault   error // of the earliest piece that has one
	faultAt int
}

func (c *Collector) newIntake(path string) *intake {
	in := &intake{into: c, path: &path}
	in.workers.SetLimit(runtime.GOMAXPROCS(0) + 1)
	return in
}

func (in *intake) add(p piece) {
	in.batch, in.bytes, in.pieces = append(in.batch, p), in.bytes+len(p.text), in.pieces+1
	if len(in.batch) < batchPieces && in.bytes < batchBytes {
		return
	}
	batch, end := in.batch, in.pieces
	in.batch, in.bytes = make([]piece, 0, batchPieces), 0
	in.workers.Go(func() error {
		in.take(batch, end)
		return nil
	})
}

// wait returns the fault of the first piece that could not be taken in.
func (in *intake) wait() error {
	in.take(in.batch, in.pieces)
	_ = in.workers.Wait() // they report through fault, which keeps the earliest
	return in.fault
}

func (in *intake) take(batch []piece, end int) {
	var scratch []byte
	for i, p := range batch {
		receipt, err := p.parse(&scratch)
		if err == nil {
			receipt.path = in.path
			err = in.into.take(receipt)
		}
		if err != nil {
			in.mu.Lock()
			if at := end - len(batch) + i; in.fault == nil || at < in.faultAt {
				in.fault, in.faultAt = err, at
			}
			in.mu.Unlock()
		}
	}
}
