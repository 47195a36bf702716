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

// WithProofs reads each file that was named outright, and is named as a proof, as one. Its content
// must not decide that, or any proof could stand in for a file under review.
func WithProofs(files iter.Seq[File]) iter.Seq[File] {
	return func(yield func(File) bool) {
		for file := range files {
			if !file.InDirectory && file.Err == nil && proofdir.HasExtension(file.Path) {
				proof, err := proofdir.ReadFile(file.Path)
				if file.Err = err; err == nil {
					file.Proof = &proof
				}
			}
			if !yield(file) {
				return
			}
		}
	}
}

// ErrPack reports a pack where a receipt or a plain file is expected.
func ErrPack(path string) error {
	return fmt.Errorf("%s is a pack, which is never taken for a plain file: keep it apart, and verify it alone, as a file and not a pipe", path)
}

func (f *File) items(reader *receipt.Reader) ([]receipt.Item, error) {
	if info, err := os.Stat(f.Path); f.open == nil && err == nil && !info.Mode().IsRegular() { // a pipe can be read only once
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
	content := bufio.NewReader(stream)
	start, err := content.Peek(pack.StartSize)
	switch {
	case pack.Starts(start):
		return nil, ErrPack(f.Path)
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	return reader.ReadStream(f.Path, content)
}
