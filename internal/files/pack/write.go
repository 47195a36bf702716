package pack

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"iter"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// entryOverhead is no less than an entry takes in a zip's directory, without its name.
const entryOverhead = 96

// Writer writes a pack. Add its files, and then call [Writer.Finish].
type Writer struct {
	zip  *zip.Writer
	out  *sealer
	made time.Time

	names     map[string]bool
	directory int
	unpacked  int64
}

// NewWriter starts a pack.
func NewWriter(out io.Writer) (*Writer, error) { return newWriter(out, wholeVersion) }

func newWriter(out io.Writer, version int) (*Writer, error) {
	w := &Writer{out: &sealer{out: out, sum: sha256.New()}, made: time.Now().UTC(), names: map[string]bool{}}
	w.zip = zip.NewWriter(w.out)
	return w, w.writeJSON(manifestName, manifest{Version: version})
}

// Add starts a file, which ends with the next call. Odd characters in its name
// become "_", and a name that is taken goes into a numbered directory.
func (w *Writer) Add(name string) (io.Writer, error) {
	name = strings.Map(func(r rune) rune {
		if oddInName(r) {
			return '_'
		}
		return r
	}, name)
	for w.names[name] {
		name = fmt.Sprintf("%d/%s", len(w.names)+1, name)
	}
	if !validName(name) {
		return nil, fmt.Errorf("a name in a pack is a relative path of at most %d bytes", maxNameBytes)
	}
	if w.names[name] = true; len(w.names) > maxFiles {
		return nil, errTooMany
	}
	return w.create(filesPrefix+name, zip.Deflate)
}

// Files returns how many files have been added.
func (w *Writer) Files() int { return len(w.names) }

// Thin drops every other one of ascending heads, but never the last, until they leave room in a
// pack for some more. The leaves that a dropped head dated are then dated by the next.
func Thin(heads []checkpoint.SignedHead) []checkpoint.SignedHead {
	const share = 0.9
	size := 0
	for _, head := range heads {
		line, _ := json.Marshal(wire.HeadOf(head)) // strings always encode
		size += len(line) + 1
	}
	if len(heads) < 2 || len(heads) <= share*maxHeads && float64(size) <= share*maxHeadsBytes {
		return heads
	}
	var half []checkpoint.SignedHead
	for i := (len(heads) - 1) % 2; i < len(heads); i += 2 {
		half = append(half, heads[i])
	}
	return Thin(half)
}

// Finish writes the log's side. heads are the cosigned and the kept ones. leaves must be all
// those of its head, or nil for a draft that [Archive.Rewrite] is to complete.
func (w *Writer) Finish(log Log, heads []checkpoint.SignedHead, leaves iter.Seq2[[]checkpoint.Hash, error]) error {
	if err := w.writeJSON(logName, log); err != nil {
		return err
	}
	if err := w.writeHeads(heads); err != nil {
		return err
	}
	if leaves != nil {
		if err := w.writeTiles(leaves); err != nil {
			return err
		}
	}
	return w.close()
}

// Rewrite writes a draft again, with its Excerpt or, unless they are nil, with all the leaves of its head.
func (a *Archive) Rewrite(out io.Writer, leaves iter.Seq2[[]checkpoint.Hash, error]) error {
	version := wholeVersion
	if leaves == nil {
		version = smallVersion
	}
	w, err := newWriter(out, version)
	for i := 1; err == nil && i < len(a.entries); i++ {
		entry := a.entries[i]
		w.directory, w.unpacked, err = w.directory+entryOverhead+len(entry.Name), w.unpacked+int64(entry.UncompressedSize64), w.zip.Copy(entry)
	}
	switch {
	case err != nil:
	case leaves == nil:
		err = w.writeExcerpt(a.Excerpt)
	default:
		err = w.writeTiles(leaves)
	}
	if err != nil {
		return err
	}
	return w.close()
}

func (w *Writer) close() error {
	if err := w.zip.SetComment(sealPrefix + strings.Repeat("0", digestSize)); err != nil {
		return err
	}
	if err := w.zip.Close(); err != nil {
		return err
	}
	return w.out.seal()
}

func (w *Writer) create(name string, method uint16) (io.Writer, error) {
	if w.directory += entryOverhead + len(name); w.directory > maxDirectoryBytes {
		return nil, errTooMany
	}
	entry, err := w.zip.CreateHeader(&zip.FileHeader{Name: name, Method: method, Modified: w.made})
	return counted{entry, &w.unpacked}, err
}

func (w *Writer) writeJSON(name string, value any) error {
	entry, err := w.create(name, zip.Store)
	if err != nil {
		return err
	}
	return json.NewEncoder(entry).Encode(value)
}

func (w *Writer) writeHeads(heads []checkpoint.SignedHead) error {
	entry, err := w.create(headsName, zip.Deflate)
	if err != nil {
		return err
	}
	lines, before := json.NewEncoder(entry), w.unpacked
	for _, head := range heads {
		if err := lines.Encode(wire.HeadOf(head)); err != nil {
			return err
		}
	}
	if len(heads) > maxHeads || w.unpacked-before > maxHeadsBytes {
		return errHeads
	}
	return nil
}

// writeTiles streams the leaves, and holds only the levels above them.
func (w *Writer) writeTiles(leaves iter.Seq2[[]checkpoint.Hash, error]) error {
	entry, err := w.create(levelName(0), zip.Store)
	if err != nil {
		return err
	}
	var pending, parents []byte
	for run, err := range leaves {
		if err != nil {
			return err
		}
		written := len(pending)
		for _, leaf := range run {
			pending = append(pending, leaf[:]...)
		}
		if _, err := entry.Write(pending[written:]); err != nil {
			return err
		}
		parents, pending = appendParents(parents, pending)
	}
	for level := 1; len(parents) > 0; level++ {
		if entry, err = w.create(levelName(level), zip.Store); err != nil {
			return err
		}
		if _, err := entry.Write(parents); err != nil {
			return err
		}
		parents, _ = appendParents(nil, parents)
	}
	return nil
}

// counted holds a pack to its unpacked size.
type counted struct {
	entry io.Writer
	total *int64
}

func (c counted) Write(data []byte) (int, error) {
	if *c.total += int64(len(data)); *c.total > maxUnpackedBytes {
		return 0, errTooLarge
	}
	return c.entry.Write(data)
}

// sealer holds back the end of a zip, to put the digest in its place.
type sealer struct {
	out  io.Writer
	sum  hash.Hash
	held []byte
}

func (s *sealer) Write(data []byte) (int, error) {
	s.held = append(s.held, data...)
	ready := max(len(s.held)-digestSize, 0)
	if _, err := io.MultiWriter(s.sum, s.out).Write(s.held[:ready]); err != nil {
		return 0, err
	}
	s.held = append(s.held[:0], s.held[ready:]...)
	return len(data), nil
}

func (s *sealer) seal() error {
	_, err := fmt.Fprintf(s.out, "%x", s.sum.Sum(nil))
	return err
}
