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
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/boltfile"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// ErrMismatch reports leaves or signatures that do not agree with the head that should cover them.
var ErrMismatch = errors.New("it does not add up")

// Site is where an installation keeps its logs.
type Site struct {
	// Dir is the data directory. With PostgresURL it is one node's, and may be empty.
	Dir         string
	PostgresURL string
}

// Result is about one log. Its text comes from outside: escape it before showing it.
type Result struct {
	Name string
	// Head and Key are zero if the log could not be read.
	Head checkpoint.Head
	Key  checkpoint.PublicKey
	Stop *storage.Stop
	// Faults are what is wrong with the log, and Notes what else there is to know.
	Faults, Notes []string
}

func resultOf(name string, state storage.State) Result {
	head, _ := state.Checkpoint.UnverifiedHead() // a bad one shows as a fault
	head.Tree = state.Tree
	return Result{Name: name, Head: head, Key: state.Key, Stop: state.Stop}
}

func hasDatabase(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, bolt.FileName))
	return !errors.Is(err, fs.ErrNotExist)
}

// files gives the paths in the site's directory.
func (s Site) files() *database.Database { return database.ReadDirectory(s.Dir) }

func (s Site) lastSigned(name string) (*checkpoint.Head, error) {
	return tlog.ReadLastSigned(s.files().LastSignedFile(name))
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
	if s.PostgresURL == "" && !hasDatabase(s.Dir) {
		return fmt.Errorf("%s holds no %s: name a data directory or a backup or, for a log on PostgreSQL, its URL's variable", s.Dir, bolt.FileName)
	}
	return nil
}

// read lends the logs to be read, and keeps a logd out of a directory meanwhile.
// whenInUse is what to do if one is there already.
func (s Site) read(ctx context.Context, whenInUse string, use func(*database.Database) error) error {
	if s.PostgresURL != "" {
		return s.amend(ctx, use)
	}
	if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
		return s.requireLog()
	}
	db := s.files()
	_, release, err := db.Borrow(database.DefaultLog)
	if errors.Is(err, boltfile.ErrInUse) {
		return fmt.Errorf("%w: %s", err, whenInUse)
	}
	if err != nil {
		return use(db) // which meets the same error, with the log's name at hand
	}
	return errors.Join(use(db), release())
}

// write lends the logs to be changed, and creates an empty site if there is none.
func (s Site) write(ctx context.Context, use func(*database.Database) error) error {
	return s.open(ctx, database.Config{}, use)
}

// amend is write for a job that needs a log to be there, and so gives no database a schema.
func (s Site) amend(ctx context.Context, use func(*database.Database) error) error {
	return s.open(ctx, database.Config{MustExist: true}, use)
}

func (s Site) open(ctx context.Context, config database.Config, use func(*database.Database) error) error {
	config.PostgresURL, config.Logger = s.PostgresURL, slog.New(slog.DiscardHandler)
	if s.PostgresURL == "" {
		config.Dir = s.Dir
		if err := disk.MakeDir(s.Dir); err != nil {
			return err
		}
	}
	db, err := database.Open(ctx, config)
	if err != nil && s.PostgresURL == "" && database.InUse(s.Dir) {
		return fmt.Errorf("%s is %w: stop its logd first", s.Dir, boltfile.ErrInUse)
	}
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// stateOf returns nil for a log that has no tree.
func stateOf(ctx context.Context, db *database.Database, name string) (found *storage.State, err error) {
	err = db.Read(ctx, name, func(_ storage.Store, state storage.State) error {
		found = &state
		return nil
	})
	return found, err
}
