package postgres

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/receiptlog/receiptlog/storage"
)

// timePerLeaf lengthens the time that a large commit may take.
const timePerLeaf = time.Millisecond

// transaction lends an Update's connection to the reads of its callback.
type transaction struct {
	mu    sync.Mutex
	conn  conn
	ended bool
}

type transactionKey struct {
	db   *DB
	name string
}

// transactionOf returns the log's open transaction that ctx carries, locked, or nil.
func (s *store) transactionOf(ctx context.Context) *transaction {
	tx, ok := ctx.Value(transactionKey{s.db, s.name}).(*transaction)
	if !ok {
		return nil
	}
	tx.mu.Lock()
	if tx.ended {
		tx.mu.Unlock()
		return nil
	}
	return tx
}

func (tx *transaction) end() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.ended = true
}

// Update implements [storage.Store]. It takes one round trip to lock, and one to commit.
func (s *store) Update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
	done, err := s.db.awaitTurn(ctx, s.name)
	if err != nil {
		return err
	}
	defer done()
	return s.db.withConn(ctx, func(c conn) error {
		encoded, found, err := s.lock(ctx, c)
		if sqlState(err) == codeLockTimeout {
			c.rollback(ctx)
			s.db.endStalledWriters(ctx, c)
			encoded, found, err = s.lock(ctx, c)
		}
		if err != nil {
			return err
		}
		current, err := storage.DecodeState(encoded)
		if err != nil {
			return err
		}
		next, err := func() (*storage.Change, error) {
			tx := &transaction{conn: c}
			defer tx.end()
			return change(context.WithValue(ctx, transactionKey{s.db, s.name}, tx), current)
		}()
		if err != nil {
			return err
		}
		if next != nil {
			err = s.write(ctx, c, next)
		} else {
			c.rollback(ctx)
			err = s.awaitStandbys(ctx, c, found, encoded)
		}
		if err != nil {
			return err
		}
		// If the node has moved to another server meanwhile, it has checked its last-signed files without this commit.
		return s.accept(found)
	})
}

// lock begins a transaction as the log's only writer, and returns its state.
func (s *store) lock(ctx context.Context, c conn) (encoded []byte, found status, err error) {
	var fault string
	var batch pgx.Batch
	batch.Queue(`BEGIN`)
	// A node cannot be evicted between this and its commit.
	batch.Queue(`SELECT FROM receiptlog.nodes WHERE id = $1 FOR KEY SHARE`, s.node)
	found.queue(&batch, s.node)
	batch.Queue(durabilitySQL).QueryRow(scanInto(&fault))
	// Of two that create a log at once, the second waits here for the first.
	batch.Queue(`INSERT INTO receiptlog.logs (name) SELECT $1 WHERE `+logSQL+` IS NULL ON CONFLICT DO NOTHING`, s.name)
	batch.Queue(`SELECT state FROM receiptlog.logs WHERE name = $1 FOR UPDATE`, s.name).QueryRow(scanInto(&encoded))
	if err := c.send(ctx, &batch); err != nil {
		return nil, found, err
	}
	if fault != "" {
		return nil, found, refusal(fault)
	}
	return encoded, found, s.accept(found)
}

func (s *store) write(ctx context.Context, c conn, change *storage.Change) error {
	encoded, err := json.Marshal(change.State)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`UPDATE receiptlog.logs SET state = $2 WHERE name = $1`, s.name, encoded)
	if len(change.Leaves) > 0 {
		batch.Queue(`INSERT INTO receiptlog.leaves (log, hash, index)
			SELECT `+logSQL+`, hash, $3::bigint + min(n) - 1 FROM unnest($2::bytea[]) WITH ORDINALITY AS added (hash, n) GROUP BY hash
			ON CONFLICT DO NOTHING`, s.name, byteSlices(change.Leaves), int64(change.State.Tree.Size)-int64(len(change.Leaves)))
	}
	for _, tile := range change.Tiles {
		batch.Queue(`INSERT INTO receiptlog.tiles (log, level, index, hashes) VALUES (`+logSQL+`, $2, $3, $4)
			ON CONFLICT (log, level, index) DO UPDATE SET hashes = excluded.hashes`,
			s.name, int16(tile.ID.Level), int64(tile.ID.Index), storage.JoinHashes(tile.Hashes))
	}
	for _, r := range change.Records {
		batch.Queue(`INSERT INTO receiptlog.records (log, kind, key, value) VALUES (`+logSQL+`, $2, $3, coalesce($4::bytea, ''))
			ON CONFLICT (log, kind, key) DO UPDATE SET value = excluded.value`, s.name, r.Kind, int64(r.Key), r.Value)
	}
	// The commit point. If no answer comes, the next holder of the lock sees what happened.
	batch.Queue(`COMMIT`)
	c.timeout += time.Duration(len(change.Leaves)) * timePerLeaf
	if err := c.commit(ctx, &batch); err != nil {
		return err
	}
	s.replicated.Store(&encoded)
	return nil
}

// endStalledWriters ends the sessions of our own processes that hold a log's lock
// and have gone silent. The server does so itself, by
// idle_in_transaction_session_timeout, unless the silence began within a batch.
func (db *DB) endStalledWriters(ctx context.Context, c conn) {
	var ended int
	var batch pgx.Batch
	// The silence may have begun just after the caller's wait did.
	batch.Queue(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name = $1
			AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - $2::interval`,
		applicationName, db.timing.stall*4/5).QueryRow(scanInto(&ended))
	if err := c.send(ctx, &batch); err != nil || ended > 0 {
		db.logger.Warn("a log's lock was held too long, so the sessions of stalled nodes are ended", "ended", ended, "error", err)
	}
}

// turns queues a log's writers in the process, so that they hold one connection between them.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue // only of the logs that have writers
}

type queue struct {
	turn    *semaphore.Weighted
	members int // guarded by turns.mu
}

func (t *turns) enter(name string) (turn *semaphore.Weighted, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[name]
	if q == nil {
		q = &queue{turn: semaphore.NewWeighted(1)}
		if t.queues == nil {
			t.queues = map[string]*queue{}
		}
		t.queues[name] = q
	}
	q.members++
	return q.turn, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if q.members--; q.members == 0 {
			delete(t.queues, name)
		}
	}
}

// awaitTurn returns when the caller may take a connection to write to a log.
func (db *DB) awaitTurn(ctx context.Context, name string) (done func(), err error) {
	bounded, cancel := context.WithTimeout(ctx, db.timing.call)
	defer cancel()
	turn, leave := db.turns.enter(name)
	if err = turn.Acquire(bounded, 1); err == nil {
		if err = db.writers.Acquire(bounded, 1); err == nil {
			return func() {
				db.writers.Release(1)
				turn.Release(1)
				leave()
			}, nil
		}
		turn.Release(1)
	}
	leave()
	return nil, classify(ctx, err)
}
