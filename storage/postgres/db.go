// Package postgres stores any number of logs in one PostgreSQL database, which
// any number of processes may share. A log's writer is whoever holds the lock on
// its row.
//
// A promoted replica or a restored backup may lack commits that were signed.
// Processes that sign therefore join as a [Node], and after such a change none of
// them is served until all have compared the database with what they signed.
package postgres

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/receiptlog/receiptlog/storage"
)

// Config describes a database to [Open].
type Config struct {
	// URL is a connection string as libpq reads it. No error repeats any of it.
	URL string
	// Node is nil for a tool that only checks or copies.
	Node *Node
	// MustExist refuses a database that lacks the schema, instead of creating that.
	MustExist bool
	// Logger defaults to [slog.Default].
	Logger *slog.Logger

	timing timing
}

// timing holds every wait, so that tests can shorten them.
type timing struct {
	call      time.Duration // for one exchange with the server
	stall     time.Duration // of silence from a writer that holds a lock
	poll      time.Duration // between a node's looks at the server
	settle    time.Duration // for running nodes to find a server that has changed
	heartbeat time.Duration
	eviction  time.Duration // of silence from a node
}

var defaultTiming = timing{
	call:      10 * time.Second,
	stall:     5 * time.Second,
	poll:      500 * time.Millisecond,
	settle:    3 * time.Second,
	heartbeat: 10 * time.Second,
	eviction:  time.Minute,
}

// DB is safe for concurrent use.
type DB struct {
	pool   *pgxpool.Pool
	logger *slog.Logger
	timing timing
	member *member // nil for a tool

	turns turns
	// writers leaves part of the pool to readers.
	writers *semaphore.Weighted
}

// Open connects, and creates or migrates the schema. It refuses a server whose
// commits are not durable. A node's Open waits, and logs why, until it may sign.
func Open(ctx context.Context, config Config) (_ *DB, err error) {
	db := &DB{logger: cmp.Or(config.Logger, slog.Default()), timing: cmp.Or(config.timing, defaultTiming)}
	if config.Node != nil {
		if db.member, err = newMember(db, *config.Node); err != nil {
			return nil, err
		}
	}
	if err := db.connect(ctx, config.URL); err != nil {
		return nil, err
	}
	db.writers = semaphore.NewWeighted(int64(db.pool.Config().MaxConns) * 3 / 4)
	if err = db.migrate(ctx, config.MustExist); err == nil && db.member != nil {
		err = db.member.join(ctx)
	}
	if err != nil {
		db.closePool()
		return nil, err
	}
	return db, nil
}

// Close ends the connections. A node must have stopped signing.
func (db *DB) Close() error {
	if db.member != nil {
		db.member.leave()
	}
	db.closePool()
	return nil
}

// closePool does not wait long for a server that has stopped answering.
func (db *DB) closePool() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		db.pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// Log returns the store of a log, which is empty for a new name. It holds no
// resources, and costs the database nothing until it is written to.
func (db *DB) Log(name string) storage.Store {
	if db.member == nil {
		return &store{db: db, name: name, checkUsable: func(status) error { return nil }}
	}
	return &store{db: db, name: name, node: db.member.id, checkUsable: db.member.checkUsable}
}

// Logs returns the sorted names of the logs that have been written to.
func (db *DB) Logs(ctx context.Context) (names []string, err error) {
	err = db.withConn(ctx, func(c conn) error {
		var batch pgx.Batch
		batch.Queue(`SELECT array(SELECT name FROM receiptlog.logs)`).QueryRow(scanInto(&names))
		return c.send(ctx, &batch)
	})
	slices.Sort(names)
	return names, err
}

func scanInto(targets ...any) func(pgx.Row) error {
	return func(row pgx.Row) error { return row.Scan(targets...) }
}
