package agentreceipts

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// file is how far one path has been read.
type file struct {
	mu sync.Mutex // held for a whole read
	progress
}

type progress struct {
	kind  fileKind
	state fileState
	// lastRead is a digest of what was read last. It differs if the file was replaced.
	lastRead [sha256.Size]byte
	next     textPosition // where to go on in a text
	row      int64        // the last row read of a database
	receipts int          // how many receipts were read
	// damage is the error of the first receipt so far that could not be read, and
	// outcome is what the last read returned.
	damage, outcome error
}

// fileState tells whether a file has changed.
type fileState struct {
	info fs.FileInfo // nil if there is no such file
	// settled says that the file was last written so long before that another write
	// would change its time, however coarse the file system's clock is.
	settled bool
	wal     fs.FileInfo
}

func newFileState(info, wal fs.FileInfo) fileState {
	settled := func(info fs.FileInfo) bool { return info == nil || time.Since(info.ModTime()).Abs() > 2*time.Second }
	return fileState{info: info, wal: wal, settled: settled(info) && settled(wal)}
}

func (s fileState) equal(other fileState) bool {
	return unchanged(s.info, other.info) && unchanged(s.wal, other.wal)
}

func unchanged(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}

var errEmpty = fmt.Errorf("%w, so there is nothing to check or log: name a file that has some", format.ErrEmpty)

func (c *Collector) readFile(source *format.Source, kind fileKind) error {
	f := &file{}
	if source.File != nil {
		f = c.file(source.Path)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.kind != kind {
		f.progress = progress{kind: kind}
	}
	switch {
	case kind == database && source.File == nil:
		return withCopy(source.Stream(), nil, func(path string) error { return f.readDatabase(c, source.Path, path) })
	case kind == database:
		return f.readDatabase(c, source.Path, source.Path)
	case source.File == nil:
		return f.scan(c, source.Path, source.Stream())
	}
	return f.readText(c, source)
}

func (p *progress) readText(c *Collector, source *format.Source) error {
	info, err := source.File.Stat()
	if err != nil {
		return err
	}
	now := newFileState(info, nil)
	same := p.state.equal(now)
	if same && p.state.settled {
		return p.outcome
	}
	start := make([]byte, 1)
	n, _ := source.File.ReadAt(start, 0) // the scan reports a file that cannot be read
	isUTF16 := n > 0 && start[0] >= 0xFE
	grown := p.state.info != nil && os.SameFile(p.state.info, info) && info.Size() > p.state.info.Size()
	if isUTF16 || !same && !grown || p.lastRead != digestEnds(source.File, p.next.offset) {
		p.next, p.receipts, p.damage = textPosition{}, 0, nil
	}
	text := source.Stream()
	if !isUTF16 {
		text = io.NewSectionReader(source.File, p.next.offset, math.MaxInt64)
	}
	p.outcome = p.scan(c, source.Path, text)
	p.state, p.lastRead = now, digestEnds(source.File, p.next.offset)
	if errors.As(p.outcome, new(*fs.PathError)) {
		p.state = fileState{} // the error may be temporary, so the next read starts again
	}
	return p.outcome
}

// digestEnds digests the start of a file and what comes just before end.
func digestEnds(file io.ReaderAt, end int64) [sha256.Size]byte {
	size := min(end, sniffBytes)
	var text bytes.Buffer
	for _, from := range []int64{0, end - size} {
		_, _ = text.ReadFrom(io.NewSectionReader(file, from, size)) // a short read gives another digest
	}
	return sha256.Sum256(text.Bytes())
}

func (p *progress) scan(c *Collector, name string, text io.Reader) error {
	s := scanner{from: text, here: p.next}
	err := p.collect(c, name, s.run)
	p.next = s.resumeAt
	c.addMiscounts(name, s.miscounts)
	return err
}

// A batch is what one core takes at a time.
const (
	batchReceipts = 64
	batchBytes    = 256 << 10
)

// collect adds the receipts that read emits to c, on every core, and returns the
// file's earliest error.
func (p *progress) collect(c *Collector, name string, read func(emit func(rawReceipt)) error) error {
	var workers errgroup.Group
	workers.SetLimit(runtime.GOMAXPROCS(0) + 1)
	var batchErrs []*error // in the file's order
	var batch []rawReceipt
	size := 0
	err := read(func(raw rawReceipt) {
		p.receipts++
		batch, size = append(batch, raw), size+len(raw.text)
		if len(batch) < batchReceipts && size < batchBytes {
			return
		}
		full, batchErr := batch, new(error)
		batch, size, batchErrs = make([]rawReceipt, 0, batchReceipts), 0, append(batchErrs, batchErr)
		workers.Go(func() error {
			*batchErr = c.addBatch(&name, full)
			return nil
		})
	})
	batchErrs = append(batchErrs, new(c.addBatch(&name, batch)))
	_ = workers.Wait() // they report through batchErrs
	for _, batchErr := range batchErrs {
		p.damage = cmp.Or(p.damage, *batchErr)
	}
	if err = cmp.Or(p.damage, err); err == nil && p.receipts == 0 {
		return errEmpty
	}
	return err
}

// WriteJSONL writes each receipt of a database or a JSON file on a line of its own.
// If a writer starts meanwhile, some may be written twice.
func WriteJSONL(w io.Writer, path string) error {
	out := bufio.NewWriter(w)
	var line bytes.Buffer
	var first error
	empty := errEmpty
	err := eachReceipt(path, func(raw rawReceipt) {
		line.Reset()
		if err := json.Compact(&line, []byte(raw.text)); err != nil {
			first = cmp.Or(first, raw.damaged(err))
			return
		}
		empty = nil
		line.WriteByte('\n')
		_, _ = out.Write(line.Bytes()) // Flush reports it
	})
	if err = cmp.Or(first, err, empty); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return cmp.Or(out.Flush(), err)
}

func eachReceipt(path string, emit func(rawReceipt)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	source := format.NewSource(path, file)
	switch kind, err := recognise(source); kind {
	case database:
		return withDatabase(path, func(d databaseFiles) error {
			return d.view(func(tx *sql.Tx) error { return new(progress).readRows(tx, false, emit) })
		})
	case jsonText:
		return (&scanner{from: source.Stream()}).run(emit)
	default:
		return cmp.Or(err, errors.New("this file holds no Agent Receipts"))
	}
}
