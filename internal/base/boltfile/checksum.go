package boltfile

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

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
	b := tx.Bucket(bucket)
	if b == nil {
		return nil, nil
	}
	sealed := b.Get(key)
	if sealed == nil {
		return nil, nil
	}
	return Unseal(key, sealed)
}

// Unseal checks and removes the checksum of a value that a cursor gave.
func Unseal(key, sealed []byte) ([]byte, error) {
	end := len(sealed) - crc32.Size
	if end < 0 || checksum(key, sealed[:end]) != binary.BigEndian.Uint32(sealed[end:]) {
		return nil, fmt.Errorf("%w: a checksum does not match", disk.ErrDamaged)
	}
	return sealed[:end], nil
}
