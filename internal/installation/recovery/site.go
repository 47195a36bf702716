// Package recovery backs up, checks, restores, moves and imports the logs of an
// installation, none of which it opens for signing.
//
// A copy cannot know what its log signed after it was taken, so every copy is
// made with a stop that no start lifts. Only [Resume] makes it liftable.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// ErrMismatch reports leaves or signatures that do not agree with the head that should cover them.
var ErrMismatch = errors.New("it does not add up")

// Site is where an installation keeps its logs.
type Site installation.Site

// Result is about one log. Its text comes from outside: escape it before showing it.
type Result struct {
	Name string
	// Head and Key are zero if the log could not be read.
	Head checkpoint.Head
	Key  checkpoint.PublicKey
	Stop *storage.Stop
	// Faults are what is wrong with the log, and Remarks what else there is to know.
	Faults, Remarks []string
}

func resultOf(name string, state storage.State) Result {
	head, _ := state.Checkpoint.UnverifiedHead() // a bad one shows as a fault
	head.Tree = state.Tree
	return Result{Name: name, Head: head, Key: state.Key, Stop: state.Stop}
}

func (s Site) lastSigned(name string) (*checkpoint.Head, error) {
	return tlog.ReadLastSigned(installation.LastSignedFile(s.Dir, name))
}

// requireDirectory allows one that is not there yet.
func (s Site) requireDirectory() error {
	if info, err := os.Stat(s.Dir); err == nil && !info.IsDir() {
		return fmt.Errorf("%s is a file: name the data directory, which holds %s", s.Dir, bolt.FileName)
	}
	return nil
}

func (s Site) requireLog() error {
	if err := s.requireDirectory(); err != nil {
		return err
	}
	if s.PostgresURL == "" && !installation.HasStore(s.Dir) {
		return fmt.Errorf("%s holds no %s: name a data directory or a backup or, for a log on PostgreSQL, its URL's variable", s.Dir, bolt.FileName)
	}
	return nil
}

// read lends the logs to be read, and keeps a logd out of a directory meanwhile.
// whenInUse is what to do if one is there already.
func (s Site) read(ctx context.Context, whenInUse string, use func(*installation.Database) error) error {
	if info, err := os.Stat(s.Dir); s.PostgresURL == "" && (err != nil || !info.IsDir()) {
		return s.requireLog()
	}
	db, err := installation.Open(ctx, installation.Site(s), installation.Read, nil)
	if errors.Is(err, boltfile.ErrInUse) {
		return fmt.Errorf("%w: %s", err, whenInUse)
	}
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// write lends the logs to be changed.
func (s Site) write(ctx context.Context, access installation.Access, use func(*installation.Database) error) error {
	db, err := installation.Open(ctx, installation.Site(s), access, nil)
	if err != nil && s.PostgresURL == "" && installation.InUse(s.Dir) {
		return fmt.Errorf("%s is %w: stop its logd first", s.Dir, boltfile.ErrInUse)
	}
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// stateOf returns nil for a log that has no tree.
func stateOf(ctx context.Context, db *installation.Database, name string) (found *storage.State, err error) {
	err = db.Read(ctx, name, func(_ storage.Store, state storage.State) error {
		found = &state
		return nil
	})
	return found, err
}
