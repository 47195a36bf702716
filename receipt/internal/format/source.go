package format

import (
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// MaxReceiptBytes bounds a file that holds one receipt.
const MaxReceiptBytes = 32 << 20

// The errors of a file that may still be being written.
var (
	ErrIncomplete = errors.New("the file ends too early")
	ErrEmpty      = errors.New("it holds no receipts")
)

// Source is a file that is being recognised. It is read once, so it may be a
// pipe, and only as far as a format asks.
type Source struct {
	// Path is for a format that must open the file itself, such as a database.
	Path string
	// File is nil unless the source is a regular file, which may be read again.
	File *os.File

	raw     io.Reader // feeds sum as it is read
	sum     hash.Hash
	decoded io.Reader
	text    strings.Builder // what has been read from decoded
}

// NewSource returns the source whose bytes r yields.
func NewSource(path string, r io.Reader) *Source {
	sum := sha256.New()
	raw := io.TeeReader(r, sum)
	return &Source{Path: path, raw: raw, sum: sum, decoded: disk.NewTextReader(raw)}
}

// Text returns up to limit bytes from the start of the file as UTF-8, and
// whether that is all of it.
func (s *Source) Text(limit int) (text string, whole bool, err error) {
	wanted := int64(limit + 1 - s.text.Len())
	if _, err := io.Copy(&s.text, io.LimitReader(s.decoded, wanted)); err != nil {
		return "", false, err
	}
	text = s.text.String()
	return text[:min(len(text), limit)], len(text) <= limit, nil
}

// Stream yields the whole file as UTF-8, for a format that has claimed it.
// Nothing else may be called afterwards.
func (s *Source) Stream() io.Reader {
	return io.MultiReader(strings.NewReader(s.text.String()), s.decoded)
}

// Plain is the format of any file that is no receipt.
const Plain = "file"

// ReadPlain is the [Reader] that takes any file. It gives one item, whose leaf stands
// for the digest of the file's raw bytes. Nothing else may be read afterwards.
func ReadPlain(s *Source) ([]Item, error) {
	if _, err := io.Copy(io.Discard, s.raw); err != nil {
		return nil, err
	}
	digest := checkpoint.Hash(s.sum.Sum(nil))
	return []Item{{
		Format: Plain,
		ID:     DigestText(digest),
		Leaves: []Leaf{DigestLeaf(digest)},
		Check:  func(Options) Result { return Result{} },
	}}, nil
}
