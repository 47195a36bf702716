package faults

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

const logID = "example.com/log"

var quiet = slog.New(slog.DiscardHandler)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// subject is a log on a real store. What it says through its methods goes to the judge.
type subject struct {
	t        *testing.T
	dir      string
	config   tlog.Config
	promises *judge.Judge
	// wrap stands between the log and its store.
	wrap func(storage.Store) storage.Store

	store *bolt.Store
	log   *tlog.Log
}

func newSubject(t *testing.T) *subject {
	s := &subject{t: t, dir: t.TempDir(), promises: judge.New(), wrap: func(store storage.Store) storage.Store { return store }}
	s.config = tlog.Config{Key: checkpoint.GenerateKey(), LogID: logID, Create: true, LastSignedFile: filepath.Join(s.dir, "last-signed"), Logger: quiet}
	t.Cleanup(s.close)
	return s
}

// open starts the log, or starts it again.
func (s *subject) open() (err error) {
	s.close()
	if s.store, err = bolt.Open(s.dir, quiet); err != nil {
		return err
	}
	s.config.Store = s.wrap(s.store)
	s.log, err = tlog.Open(context.Background(), s.config)
	return err
}

func (s *subject) close() {
	var err error
	if s.log != nil {
		err = s.log.Close(context.Background())
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close())
	}
	if s.log, s.store = nil, nil; err != nil {
		s.t.Error(err)
	}
}

func (s *subject) append(leaves ...checkpoint.Hash) error {
	entries := make([]tlog.Entry, len(leaves))
	for i, leaf := range leaves {
		entries[i].Leaf = leaf
	}
	return s.appendEntries(entries...)
}

func (s *subject) appendEntries(entries ...tlog.Entry) error {
	placed, err := s.log.Place(s.t.Context(), entries...)
	if err != nil {
		return err
	}
	s.promises.Signed(placed.View.Tree)
	for i, e := range entries {
		if s.promises.Acknowledged(e.Leaf, placed.Indexes[i]); e.Trail != nil {
			s.promises.Entered(*e.Trail, e.Leaf, placed.Positions[i])
		}
	}
	return nil
}

func (s *subject) head() checkpoint.Head {
	head := s.log.Head().Head
	s.promises.Signed(head.Tree)
	s.promises.Dated("the log", head.Time)
	return head
}

func (s *subject) lookup(leaves ...checkpoint.Hash) error {
	found, err := s.log.Lookup(s.t.Context(), leaves)
	if err != nil {
		return err
	}
	s.promises.Signed(found.View.Tree)
	for i, index := range found.Indexes {
		if index == nil {
			s.promises.Absent(leaves[i], found.View.Tree.Size)
		} else {
			s.promises.Acknowledged(leaves[i], *index)
		}
	}
	return nil
}

// verdict judges by the leaves that a fresh start finds.
func (s *subject) verdict() error {
	if err := s.open(); err != nil {
		return err
	}
	defer s.close()
	leaves, err := s.log.View().Hashes(s.t.Context(), 0, 0, s.head().Tree.Size)
	return errors.Join(err, s.log.Ready(), s.promises.Verdict(leaves))
}
