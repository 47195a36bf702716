package jsonl

import (
	"crypto/sha256"
	"hash"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// Recognise reads content as whichever format it has.
type Recognise func(content io.Reader) ([]format.Item, error)

// Read gives its Lines to the item of a file that recognise finds to be plain.
func Read(path string, content io.Reader, recognise Recognise) ([]format.Item, error) {
	return newScanner(path).read(content, recognise)
}

func (s *scanner) read(content io.Reader, recognise Recognise) ([]format.Item, error) {
	items, err := recognise(io.TeeReader(content, s))
	if len(items) == 1 && items[0].Format == format.Plain {
		items[0].Lines = s.lines()
	}
	return items, err
}

// Files remembers how far files were read. The zero value is ready, and safe for concurrent use.
type Files struct {
	byPath sync.Map // of *progress
}

// progress is how far one file that is logged by lines has been read.
type progress struct {
	*scanner
	info fs.FileInfo
	// sum has had the file's first size bytes, and ends is their [format.DigestEnds].
	sum  hash.Hash
	size int64
	ends [sha256.Size]byte
}

// Read is [Read] for a regular file. Of one that is logged by lines and has grown, it reads only
// the rest. If that one has been renamed meanwhile, its item comes too, before that of the new file.
func (f *Files) Read(path string, file *os.File, info fs.FileInfo, recognise Recognise) ([]format.Item, error) {
	fresh := &progress{scanner: newScanner(path), sum: sha256.New()}
	if !fresh.named {
		return fresh.read(file, recognise)
	}
	kept, _ := f.byPath.LoadAndDelete(path) // so that no other read shares it
	earlier, _ := kept.(*progress)
	if earlier != nil && earlier.goesOnIn(file, info) {
		items, err := earlier.readRest(file, info)
		if err == nil {
			f.byPath.Store(path, earlier)
		}
		return items, err
	}
	items, err := fresh.read(io.TeeReader(file, fresh), recognise)
	if len(items) != 1 || items[0].Lines == nil || !items[0].Lines.Preferred || items[0].Lines.Finished == 0 {
		if earlier != nil {
			f.byPath.Store(path, earlier)
		}
		return items, err
	}
	if earlier != nil && !os.SameFile(earlier.info, info) {
		items = append(earlier.readRotated(filepath.Dir(path)), items...)
	}
	fresh.info, fresh.ends = info, format.DigestEnds(file, fresh.size)
	f.byPath.Store(path, fresh)
	return items, nil
}

// Write counts and digests bytes. The scanner gets them separately.
func (p *progress) Write(b []byte) (int, error) {
	p.size += int64(len(b))
	return p.sum.Write(b)
}

// goesOnIn reports that a file is the one that was read, and is untouched or has grown.
func (p *progress) goesOnIn(file *os.File, info fs.FileInfo) bool {
	untouched := info.Size() == p.size && (info.ModTime().Equal(p.info.ModTime()) || p.info.Size() < p.size)
	return os.SameFile(p.info, info) && (untouched || info.Size() > p.size) && p.ends == format.DigestEnds(file, p.size)
}

func (p *progress) readRest(file *os.File, info fs.FileInfo) ([]format.Item, error) {
	if _, err := io.Copy(io.MultiWriter(p, p.scanner), io.NewSectionReader(file, p.size, math.MaxInt64)); err != nil {
		return nil, err
	}
	p.info, p.ends = info, format.DigestEnds(file, p.size)
	item := format.PlainItem(checkpoint.Hash(p.sum.Sum(nil)))
	item.Lines = p.lines()
	return []format.Item{item}, nil
}

// readRotated finds the file under another name in dir, for the lines that it gained just before it was renamed.
func (p *progress) readRotated(dir string) []format.Item {
	entries, _ := os.ReadDir(dir) // it may as well have been moved away or deleted
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !os.SameFile(p.info, info) || !info.Mode().IsRegular() {
			continue
		}
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil
		}
		var items []format.Item
		if p.goesOnIn(file, info) {
			items, _ = p.readRest(file, info)
		}
		file.Close()
		return items
	}
	return nil
}
