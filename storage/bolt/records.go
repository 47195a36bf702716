package bolt

import (
	"bytes"
	"context"
	"encoding/binary"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/storage"
)

func recordBucket(kind string) []byte { return []byte("record/" + kind) }

// Records implements [storage.Store].
func (s *Store) Records(_ context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	return s.readRecords(kind, from, limit, func(c *bbolt.Cursor) ([]byte, []byte) {
		// Start one record early: a key that damage made smaller would be skipped unchecked.
		if key, _ := c.Seek(binary.BigEndian.AppendUint64(nil, from)); key == nil {
			return c.Last()
		}
		if key, value := c.Prev(); key != nil {
			return key, value
		}
		return c.First()
	})
}

// LastRecord implements [storage.Store].
func (s *Store) LastRecord(_ context.Context, kind string) (*storage.Record, error) {
	records, err := s.readRecords(kind, 0, 1, (*bbolt.Cursor).Last)
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], err
}

func (s *Store) readRecords(kind string, from uint64, limit int, start func(*bbolt.Cursor) (key, value []byte)) (records []storage.Record, err error) {
	err = s.file.View(func(tx *bbolt.Tx) error {
		bucket := tx.Bucket(recordBucket(kind))
		if bucket == nil {
			return nil
		}
		cursor := bucket.Cursor()
		for key, sealed := start(cursor); key != nil && len(records) < limit; key, sealed = cursor.Next() {
			value, err := boltfile.Unseal(key, sealed)
			if err != nil {
				return err
			}
			if number := binary.BigEndian.Uint64(key); number >= from {
				records = append(records, storage.Record{Kind: kind, Key: number, Value: bytes.Clone(value)})
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// Kinds implements [storage.Store].
func (s *Store) Kinds(context.Context) (kinds []string, err error) {
	err = s.file.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(name []byte, _ *bbolt.Bucket) error {
			if kind, ok := bytes.CutPrefix(name, recordBucket("")); ok {
				kinds = append(kinds, string(kind))
			}
			return nil
		})
	})
	return kinds, err
}
