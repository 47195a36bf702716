// Package bolt stores a log in a directory: the tiles and the head in the bbolt
// file log.db, and the hash index, which can always be rebuilt, under index/.
package bolt

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt/internal/hashindex"
)

// FileName is the database's name in a log's directory.
const FileName = "log.db"

const (
	format = "receiptlog log 1"
	// trailsFormat is that of a log which has a marker.
	trailsFormat = "receiptlog log 2"
)

// What every commit rewrites has a bucket to itself, so that it dirties few pages.
var (
	headBucket  = []byte("head")  // the state and the partial tile of level 0
	edgeBucket  = []byte("edge")  // the partial tiles of higher levels, and the salt
	tilesBucket = []byte("tiles") // full tiles, by level and index

	stateKey = []byte("state")
	saltKey  = []byte("salt")
)

// Store is a [storage.Store] that one process holds at a time.
type Store struct {
	unlock func() error
	file   *boltfile.File
	index  *hashindex.Index
	recent recentSpans

	writeMu sync.Mutex
	state   atomic.Pointer[storage.State] // replaced under writeMu
	unsure  bool                          // guarded by writeMu: the last write failed
}

// Open opens the store in dir, which must exist, and creates an empty one if
// there is none. It fails at once if another process has it open.
func Open(dir string, logger *slog.Logger) (*Store, error) {
	unlock, err := lockDir(dir)
	if err != nil {
		return nil, err
	}
	file, err := boltfile.Open(filepath.Join(dir, FileName), format, func(tx *bbolt.Tx) error {
		var salt hashindex.Salt
		_, _ = rand.Read(salt[:]) // never fails
		return boltfile.Put(tx, edgeBucket, saltKey, salt[:])
	}, trailsFormat)
	if err != nil {
		return nil, errors.Join(err, unlock())
	}
	s := &Store{file: file, unlock: unlock}
	config, err := s.indexConfig(dir)
	if err == nil {
		err = s.loadState()
	}
	if err == nil {
		config.Logger = logger
		s.index, err = hashindex.Open(config, s.size())
	}
	if err != nil {
		return nil, errors.Join(boltfile.Classify(err), file.Close(), unlock())
	}
	return s, nil
}

func (s *Store) indexConfig(dir string) (hashindex.Config, error) {
	config := hashindex.Config{Dir: filepath.Join(dir, "index"), Leaves: s.leaves}
	err := s.file.View(func(tx *bbolt.Tx) error {
		if salt, err := boltfile.Get(tx, edgeBucket, saltKey); err != nil || copy(config.Salt[:], salt) != len(config.Salt) {
			return fmt.Errorf("%s: %w: the index's salt is missing or fails its checksum", filepath.Join(dir, FileName), storage.ErrDamaged)
		}
		return nil
	})
	return config, err
}

// Close waits for a write in progress and releases the directory.
func (s *Store) Close() error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.index.Close()
	return errors.Join(s.file.Close(), s.unlock())
}

func (s *Store) size() uint64 {
	if state := s.state.Load(); state != nil {
		return state.Tree.Size
	}
	return 0
}

// State implements [storage.Store].
func (s *Store) State(context.Context) (*storage.State, error) {
	return cloneState(s.state.Load()), nil
}

// Shared implements [storage.Store].
func (*Store) Shared() bool { return false }

func (s *Store) loadState() error {
	return s.file.View(func(tx *bbolt.Tx) error {
		encoded, err := boltfile.Get(tx, headBucket, stateKey)
		if err != nil {
			return err
		}
		if encoded == nil && (tx.Bucket(headBucket) != nil || tx.Bucket(tilesBucket) != nil) {
			return storage.ErrNoHead
		}
		state, err := storage.DecodeState(encoded)
		if state != nil {
			s.state.Store(state)
		}
		return err
	})
}

// Update implements [storage.Store].
func (s *Store) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.unsure {
		if err := s.reload(); err != nil {
			return err
		}
	}
	c, err := change(ctx, cloneState(s.state.Load()))
	if err != nil || c == nil {
		return err
	}
	if len(c.Leaves) > 0 {
		if err := s.index.MakeRoom(); err != nil {
			return boltfile.Classify(err)
		}
	}
	// The commit point is inside this call. A crash before it leaves the old
	// head; after it, the next Open finds the index behind and catches it up.
	if err := s.file.Update(func(tx *bbolt.Tx) error { return write(tx, c) }); err != nil {
		s.unsure = true
		return err
	}
	s.index.Add(c.Leaves)
	s.state.Store(cloneState(&c.State))
	return nil
}

// cloneState keeps a caller's edits out of the state that the store holds.
func cloneState(state *storage.State) *storage.State {
	if state == nil {
		return nil
	}
	clone := *state
	clone.TreeHead.Signatures = slices.Clone(state.TreeHead.Signatures)
	if state.Stop != nil {
		clone.Stop = new(*state.Stop)
		if state.Stop.LastSigned != nil {
			clone.Stop.LastSigned = new(*state.Stop.LastSigned)
		}
	}
	return &clone
}

// reload learns what became of a write that failed.
func (s *Store) reload() error {
	if err := s.file.Sync(); err != nil {
		return err
	}
	if err := s.loadState(); err != nil {
		return err
	}
	if err := s.index.CatchUp(s.size()); err != nil {
		return err
	}
	s.unsure = false
	return nil
}

func write(tx *bbolt.Tx, c *storage.Change) error {
	state, err := json.Marshal(c.State)
	if err != nil {
		return err
	}
	if err := boltfile.Put(tx, headBucket, stateKey, state); err != nil {
		return err
	}
	if c.HasMarker() {
		if err := boltfile.SetFormat(tx, trailsFormat); err != nil {
			return err
		}
	}
	for _, tile := range c.Tiles {
		if err := writeTile(tx, tile); err != nil {
			return err
		}
	}
	for _, r := range c.Records {
		if err := boltfile.Put(tx, recordBucket(r.Kind), binary.BigEndian.AppendUint64(nil, r.Key), r.Value); err != nil {
			return err
		}
	}
	return nil
}

// Find implements [storage.Store].
func (s *Store) Find(_ context.Context, hashes []checkpoint.Hash) ([]uint64, error) {
	found, err := s.index.Find(hashes)
	return found, boltfile.Classify(err)
}

// lockDir keeps a second process out even when log.db, which bbolt locks, has been replaced.
func lockDir(dir string) (unlock func() error, err error) {
	if runtime.GOOS == "windows" {
		return func() error { return nil }, nil // an open file cannot be replaced there
	}
	return disk.LockDir(context.Background(), dir, flock.New(dir, flock.SetFlag(os.O_RDONLY)))
}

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
