package agentreceipts

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// file is how far one path has been read.
type file struct {
	mu sync.Mutex // held for a whole read
	progress
}

type progress struct {
	kind  fileKind
	stamp stamp
	// seal is a digest of what was read last, which a replaced file is unlikely to share.
	seal   [sha256.Size]byte
	next   mark  // in a text
	row    int64 // in a database, the last
	pieces int
	// damage is the first receipt behind that place which could not be read, and
	// outcome is what the last read returned.
	damage, outcome error
}

// stamp tells whether a file has changed.
type stamp struct {
	info fs.FileInfo // nil if there is no such file
	// aged says that the file was last written so long before that another write
	// would change its time, however coarse the file system's clock is.
	aged bool
	wal  fs.FileInfo
}

func newStamp(info, wal fs.FileInfo) stamp {
	aged := func(info fs.FileInfo) bool { return info == nil || time.Since(info.ModTime()).Abs() > 2*time.Second }
	return stamp{info: info, wal: wal, aged: aged(info) && aged(wal)}
}

func (s stamp) equal(other stamp) bool {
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
	now := newStamp(info, nil)
	same := p.stamp.equal(now)
	if same && p.stamp.aged {
		return p.outcome
	}
	start := make([]byte, 1)
	n, _ := source.File.ReadAt(start, 0) // the scan reports a file that cannot be read
	isUTF16 := n > 0 && start[0] >= 0xFE
	grown := p.stamp.info != nil && os.SameFile(p.stamp.info, info) && info.Size() > p.stamp.info.Size()
	if isUTF16 || !same && !grown || p.seal != sealText(source.File, p.next.offset) {
		p.next, p.pieces, p.damage = mark{}, 0, nil
	}
	text := source.Stream()
	if !isUTF16 {
		text = io.NewSectionReader(source.File, p.next.offset, math.MaxInt64)
	}
	p.outcome = p.scan(c, source.Path, text)
	p.stamp, p.seal = now, sealText(source.File, p.next.offset)
	if errors.As(p.outcome, new(*fs.PathError)) {
		p.stamp = stamp{} // the fault may pass, so the next read starts again
	}
	return p.outcome
}

// sealText digests the start of a file and what comes just before end.
func sealText(file io.ReaderAt, end int64) [sha256.Size]byte {
	size := min(end, sniffBytes)
	var text bytes.Buffer
	for _, from := range []int64{0, end - size} {
		_, _ = text.ReadFrom(io.NewSectionReader(file, from, size)) // a short read gives another seal
	}
	return sha256.Sum256(text.Bytes())
}

func (p *progress) scan(c *Collector, name string, text io.Reader) error {
	in := c.newIntake(name)
	s := scanner{from: text, emit: in.add, here: p.next}
	err := s.run()
	p.next = s.settled
	err = p.finish(in, err)
	c.recordExports(name, s.exports)
	return err
}

// finish waits for the intake, and returns the file's earliest fault.
func (p *progress) finish(in *intake, err error) error {
	p.damage = cmp.Or(p.damage, in.wait())
	p.pieces += in.pieces
	if err = cmp.Or(p.damage, err); err == nil && p.pieces == 0 {
		return errEmpty
	}
	return err
}
