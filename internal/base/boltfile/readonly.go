package boltfile

import (
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrInUse reports a file that another process has open for writing.
var ErrInUse = errors.New("in use by another process")

// OpenReadOnly is [Open] for a file that must exist and is never written. It
// checks the structure of every page, and keeps writers out until it is closed.
func OpenReadOnly(path, format string) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f, err := openChecked(path, format, info.Size())
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, fmt.Errorf("%s is %w", path, ErrInUse)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func openChecked(path, format string, size int64) (*File, error) {
	if size == 0 {
		return nil, damage("the file is empty")
	}
	if err := inspect(path, format); err != nil {
		return nil, err
	}
	f, err := open(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return nil, err
	}
	if err := checkStructure(f.pages, math.MaxInt); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// GetUnchecked is [Get] for a value whose checksum may fail.
func GetUnchecked(tx *bbolt.Tx, bucket, key []byte) []byte {
	b := tx.Bucket(bucket)
	if b == nil {
		return nil
	}
	sealed := b.Get(key)
	return sealed[:max(len(sealed)-crc32.Size, 0)]
}
