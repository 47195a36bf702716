// Package boltfile is a bbolt file that reports damage. bbolt itself has no
// checksums on data, panics on a bad page, takes an emptied file for a new one,
// and silently goes back one commit when its newest meta page is bad.
//
// Every value must be written with [Put].
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

// File is an open database. Its errors match [disk.ErrDamaged] and
// [disk.ErrFull] where those are the cause.
type File struct {
	db    *bbolt.DB
	pages pageReader
	// opened is the file that its path named when it was opened.
	opened os.FileInfo

	writeMu sync.Mutex
	lastTx  int   // guarded by writeMu: the id of the last commit
	broken  error // guarded by writeMu: the damage that a write met
}

// View runs read in a read-only transaction.
func (f *File) View(read func(*bbolt.Tx) error) error {
	return f.transact(false, read)
}

// Update runs write in a transaction, and returns once that is synced. After a
// write has met damage, no other is tried.
func (f *File) Update(write func(*bbolt.Tx) error) error {
	f.writeMu.Lock()
	defer f.writeMu.Unlock()
	if f.broken != nil {
		return f.broken
	}
	err := f.transact(true, func(tx *bbolt.Tx) error {
		id := tx.ID()
		if id <= f.lastTx {
			return damage("an older copy was written over the database while it was in use")
		}
		if err := write(tx); err != nil {
			return err
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		f.lastTx = id
		return f.checkInPlace()
	})
	if errors.Is(err, disk.ErrDamaged) {
		f.broken = err
	}
	return Classify(err)
}

// checkInPlace fails if the file has lost its name: what is written to it then goes with the process.
func (f *File) checkInPlace() error {
	named, err := os.Stat(f.db.Path())
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !os.SameFile(named, f.opened)) {
		return damage("the database was deleted, moved or replaced while it was in use")
	}
	return err
}

// transact avoids the two places where bbolt panics with a lock held, which
// would hang every later call: Begin on a file that has lost its meta pages,
// and DB.Update's rollback, which reads the free list again.
func (f *File) transact(writable bool, use func(*bbolt.Tx) error) error {
	if err := f.pages.checkEitherMeta(); errors.Is(err, os.ErrClosed) {
		return errors.New("the database is closed")
	} else if err != nil {
		return err
	}
	return disk.GuardMapped(disk.ErrDamaged, func() error {
		tx, err := f.db.Begin(writable)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // fails only after a commit
		return use(tx)
	})
}

// Sync flushes whatever has been written.
func (f *File) Sync() error { return Classify(f.pages.file.Sync()) }

// Close releases the file and its lock.
func (f *File) Close() error { return f.db.Close() }

// Classify makes an error for lack of space match [disk.ErrFull].
func Classify(err error) error {
	if err == nil || errors.Is(err, disk.ErrFull) {
		return err
	}
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		// When it cannot grow the file, bbolt keeps only the text of the cause.
		if errors.Is(err, full) || strings.HasSuffix(err.Error(), ": "+full.Error()) {
			return fmt.Errorf("%w: %w", disk.ErrFull, err)
		}
	}
	return err
}

func damage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", disk.ErrDamaged, fmt.Sprintf(format, args...))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// Put stores value, followed by a CRC-32C of key and value. It creates the bucket if needed.
func Put(tx *bbolt.Tx, bucket, key, value []byte) error {
	b := tx.Bucket(bucket)
	if b == nil {
		var err error
		if b, err = tx.CreateBucket(bucket); err != nil {
			return err
		}
		// A bucket whose name was damaged would otherwise just seem absent.
		if err := b.SetSequence(uint64(checksum(bucket, nil))); err != nil {
			return err
		}
	}
	b.FillPercent = 1 // keys mostly ascend
	sealed := append(make([]byte, 0, len(value)+crc32.Size), value...)
	return b.Put(key, binary.BigEndian.AppendUint32(sealed, checksum(key, value)))
}

// Get returns what [Put] stored, or nil. It is valid until the transaction ends.
func Get(tx *bbolt.Tx, bucket, key []byte) ([]byte, error) {
	if sealed := getSealed(tx, bucket, key); sealed != nil {
		return Unseal(key, sealed)
	}
	return nil, nil
}

func getSealed(tx *bbolt.Tx, bucket, key []byte) []byte {
	if b := tx.Bucket(bucket); b != nil {
		return b.Get(key)
	}
	return nil
}

// Unseal checks and removes the checksum of a value that a cursor gave.
func Unseal(key, sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || checksum(key, sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, fmt.Errorf("%w: a checksum does not match", disk.ErrDamaged)
	}
	return sealed[:end], nil
}

// GetUnchecked is [Get] for a value whose checksum may fail.
func GetUnchecked(tx *bbolt.Tx, bucket, key []byte) []byte {
	sealed := getSealed(tx, bucket, key)
	return sealed[:max(len(sealed)-crc32.Size, 0)]
}
