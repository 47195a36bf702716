package witness

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/storage"
)

const format = "receiptlog witness 1"

// Values are JSON. Keys are a log's hash, followed in sizes and alarms by a number.
var (
	identityBucket = []byte("identity")
	logsBucket     = []byte("logs")
	sizesBucket    = []byte("sizes")
	alarmsBucket   = []byte("alarms")
)

type identity struct {
	Key   checkpoint.PublicKey `json:"publicKeyPem"`
	Name  string               `json:"name"`
	Since time.Time            `json:"since"`
}

func (id identity) put(tx *bbolt.Tx) error { return put(tx, identityBucket, identityBucket, id) }

// write is one part of a commit.
type write func(*bbolt.Tx) error

// store lets the logs that wait for the disk at the same time share one commit.
type store struct {
	file *boltfile.File

	committing sync.Mutex
	mu         sync.Mutex
	next       *batch // guarded by mu
}

type batch struct {
	writes []write
	once   sync.Once
	err    error
}

// commit returns once writes are synced, all of them or none.
func (s *store) commit(writes ...write) error {
	s.mu.Lock()
	if s.next == nil {
		s.next = new(batch)
	}
	b := s.next
	b.writes = append(b.writes, writes...)
	s.mu.Unlock()
	b.once.Do(func() {
		s.committing.Lock()
		defer s.committing.Unlock()
		s.mu.Lock()
		s.next = nil
		s.mu.Unlock()
		b.err = s.file.Update(b.apply)
	})
	return b.err
}

func (b *batch) apply(tx *bbolt.Tx) error {
	for _, write := range b.writes {
		if err := write(tx); err != nil {
			return err
		}
	}
	return nil
}

func (s *store) load() (id identity, states []*state, err error) {
	err = s.file.View(func(tx *bbolt.Tx) error {
		stored, err := boltfile.Get(tx, identityBucket, identityBucket)
		if err != nil {
			return err
		}
		if json.Unmarshal(stored, &id) != nil {
			return fmt.Errorf("%w: it does not say whose it is", storage.ErrDamaged)
		}
		logs := tx.Bucket(logsBucket)
		if logs == nil {
			return nil
		}
		return logs.ForEach(func(key, sealed []byte) error {
			s, err := decodeState(key, sealed)
			states = append(states, s)
			return err
		})
	})
	return id, states, err
}

func decodeState(key, sealed []byte) (*state, error) {
	stored, err := boltfile.Unseal(key, sealed)
	if err != nil {
		return nil, err
	}
	s := new(state)
	if err := json.Unmarshal(stored, s); err != nil {
		return nil, fmt.Errorf("%w: a log's state cannot be read: %w", storage.ErrDamaged, err)
	}
	return s, nil
}

func put[Value any](tx *bbolt.Tx, bucket, key []byte, value Value) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return boltfile.Put(tx, bucket, key, encoded)
}

// get returns nil for a value that is not there.
func get[Value any](s *store, bucket, key []byte) (value *Value, err error) {
	err = s.file.View(func(tx *bbolt.Tx) error {
		stored, err := boltfile.Get(tx, bucket, key)
		if err != nil || stored == nil {
			return err
		}
		return json.Unmarshal(stored, &value)
	})
	return value, err
}

func numbered(log checkpoint.Hash, n uint64) []byte {
	return binary.BigEndian.AppendUint64(log[:], n)
}

// dropFirst deletes the log's entry with the lowest number.
func dropFirst(tx *bbolt.Tx, bucket []byte, log checkpoint.Hash) error {
	b := tx.Bucket(bucket)
	if key, _ := b.Cursor().Seek(log[:]); bytes.HasPrefix(key, log[:]) {
		return b.Delete(slices.Clone(key))
	}
	return nil
}
