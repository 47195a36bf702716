package intake

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/receipt"
)

// Packed yields the files, unread, of the pack at path.
func Packed(path string, archive *pack.Archive) iter.Seq[File] {
	return func(yield func(File) bool) {
		for _, file := range archive.Files {
			if !yield(File{Path: path + "/" + file.Name, InDirectory: true, size: file.Size, open: file.Open}) {
				return
			}
		}
	}
}

// WithProofs has a proof file that was named outright read as a proof, and not as a plain file.
func WithProofs(files iter.Seq[File]) iter.Seq[File] {
	return func(yield func(File) bool) {
		for file := range files {
			if file.mayBeProof = !file.InDirectory; !yield(file) {
				return
			}
		}
	}
}

// claimsProof leaves an error to the reading that follows.
func claimsProof(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, proofdir.StartSize))
	return proofdir.Claims(path, start)
}

// ErrPack reports a pack where a receipt or a plain file is expected.
func ErrPack(path string) error {
	return fmt.Errorf("%s is a pack, which is never taken for a plain file: keep it apart, and verify it alone, as a file and not a pipe", path)
}

func (f *File) items(reader *receipt.Reader) ([]receipt.Item, error) {
	// A pipe can be read only once.
	if info, err := os.Stat(f.Path); f.open == nil && err == nil && (!info.Mode().IsRegular() || f.mayBeProof && claimsProof(f.Path)) {
		f.open = func() (io.ReadCloser, error) { return os.Open(f.Path) }
	}
	if f.open == nil {
		items, err := reader.Read(f.Path)
		if (err != nil || isPlain(items, err)) && pack.Is(f.Path) {
			return nil, ErrPack(f.Path)
		}
		return items, err
	}
	stream, err := f.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	defer stream.Close()
	content := bufio.NewReaderSize(stream, max(pack.StartSize, proofdir.StartSize))
	start, err := content.Peek(content.Size())
	switch {
	case pack.Starts(start):
		return nil, ErrPack(f.Path)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	case f.mayBeProof && proofdir.Claims(f.Path, start):
		proof, err := proofdir.ReadStream(f.Path, content)
		if err == nil {
			f.Proof = &proof
		}
		return nil, err
	}
	return reader.ReadStream(f.Path, content)
}
