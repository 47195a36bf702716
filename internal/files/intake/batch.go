package intake

import (
	"errors"
	"io"
	"iter"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
	"github.com/receiptlog/receiptlog/receipt"
)

// A chunk is read on all cores at once. A batch is whole chunks, and is what is
// held in memory and put to the log in one request.
const (
	chunkFiles = 128
	chunkBytes = 4 << 20
	batchFiles = 4096
	batchBytes = 8 << 20
)

// ErrNoFiles reports paths that hold nothing to work on.
var ErrNoFiles = errors.New("no files were found: name a file, or a directory that holds some")

// File is one input. Once read, it has Items, a Proof, or an Err that names it.
type File struct {
	Path  string
	Items []receipt.Item
	Err   error
	// InDirectory is set for a file that was found in a directory or a pack, and not named itself.
	InDirectory bool
	// Proof is nil unless the file came through [WithProofs].
	Proof *checkpoint.ProofFile

	size int64
	// open is nil for a file on disk.
	open func() (io.ReadCloser, error)
}

// Batches reads files and yields them in order, a bounded number at a time.
// Chains come last, each as a File of its own, since any file may add to one.
// progress, if not nil, is told how many more files have been read.
func Batches(files iter.Seq[File], reader *receipt.Reader, progress func(files int)) iter.Seq[[]File] {
	return func(yield func([]File) bool) {
		var batch []File
		var held int64
		for chunk := range chunks(files) {
			parallel.OnAllCores(len(chunk), func(i int) { chunk[i].read(reader) })
			if progress != nil {
				progress(len(chunk))
			}
			for _, file := range chunk {
				if held += file.held(); len(file.Items) > 0 || file.Proof != nil || file.Err != nil {
					batch = append(batch, file)
				}
			}
			if len(batch) >= batchFiles || held >= batchBytes {
				if !yield(batch) {
					return
				}
				batch, held = nil, 0
			}
		}
		for _, chain := range reader.Chains() {
			batch = append(batch, File{Path: chain.Chain.Paths[0], Items: []receipt.Item{chain}})
		}
		if len(batch) > 0 {
			yield(batch)
		}
	}
}

// IsStray reports a plain file that only lies in a directory, such as a README.
func (f *File) IsStray() bool { return f.InDirectory && isPlain(f.Items, f.Err) }

// held is about what a file that was read takes of memory. Of a plain one with no lines, only the hash is kept.
func (f *File) held() int64 {
	if len(f.Items) == 0 || f.Items[0].Format == receipt.Plain && f.Items[0].Lines == nil {
		return 0
	}
	return f.size
}

func (f *File) read(reader *receipt.Reader) {
	if f.Err == nil && f.Proof == nil {
		f.Items, f.Err = f.items(reader)
	}
}

func chunks(files iter.Seq[File]) iter.Seq[[]File] {
	return func(yield func([]File) bool) {
		var chunk []File
		var size int64
		for file := range files {
			chunk, size = append(chunk, file), size+file.size
			if len(chunk) == chunkFiles || size >= chunkBytes {
				if !yield(chunk) {
					return
				}
				chunk, size = nil, 0
			}
		}
		if len(chunk) > 0 {
			yield(chunk)
		}
	}
}
