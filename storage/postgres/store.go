package postgres

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// logSQL is the id of the log named $1. It is not cached, since a failover can give it to another log.
const logSQL = `(SELECT id FROM receiptlog.logs WHERE name = $1)`

// store is one log's [storage.Store].
type store struct {
	db   *DB
	name string
	node string // empty unless the node must be registered
	// checkUsable fails if a server's answers may not be used.
	checkUsable func(status) error
	// replicated is the last state that is known to be on the synchronous standbys.
	replicated atomic.Pointer[[]byte]
}

// Shared implements [storage.Store].
func (*store) Shared() bool { return true }

func (s *store) accept(found status) error {
	if err := refuseNewer(found.version); err != nil {
		return err
	}
	return s.checkUsable(found)
}

// read runs a query, within the Update that ctx is from if there is one.
func (s *store) read(ctx context.Context, query statement) error {
	return s.readThen(ctx, query, func(conn, status) error { return nil })
}

// readThen is read, followed outside an Update by a call of then.
func (s *store) readThen(ctx context.Context, query statement, then func(conn, status) error) error {
	if tx, ok := ctx.Value(transactionKey{s.db, s.name}).(*transaction); ok {
		if sent, err := tx.send(ctx, query); sent {
			return err
		}
	}
	return s.db.withConn(ctx, func(c conn) error {
		// The status comes last: if the node is registered then, it was when the data was committed.
		var found status
		if err := c.send(ctx, query, found.read(s.node)); err != nil {
			return err
		}
		if err := then(c, found); err != nil {
			return err
		}
		return s.accept(found)
	})
}

// State implements [storage.Store].
func (s *store) State(ctx context.Context) (*storage.State, error) {
	var encoded []byte
	query := scan(sql(`SELECT (SELECT state FROM receiptlog.logs WHERE name = $1)`, s.name), &encoded)
	if err := s.readThen(ctx, query, func(c conn, found status) error { return s.awaitStandbys(ctx, c, found, encoded) }); err != nil {
		return nil, err
	}
	return storage.DecodeState(encoded)
}

// awaitStandbys returns once a state that was read is on the synchronous
// standbys. A commit shows before that if its wait was cut short, by a cancel or a
// restart. Any later commit vouches for it, and this one takes no lock.
func (s *store) awaitStandbys(ctx context.Context, c conn, found status, encoded []byte) error {
	if known := s.replicated.Load(); !found.standbys || encoded == nil || known != nil && bytes.Equal(*known, encoded) {
		return nil
	}
	if err := c.commit(ctx, sql(`SELECT pg_logical_emit_message(true, 'receiptlog', '')`)); err != nil {
		return fmt.Errorf("wait for the synchronous standby: %w", err)
	}
	s.replicated.Store(&encoded)
	return nil
}

// ReadTile implements [storage.Store].
func (s *store) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	var joined []byte
	query := sql(`SELECT (SELECT hashes FROM receiptlog.tiles WHERE log = `+logSQL+` AND level = $2 AND index = $3)`,
		s.name, int16(id.Level), int64(id.Index))
	if err := s.read(ctx, scan(query, &joined)); err != nil {
		return nil, err
	}
	if len(joined) == 0 || len(joined)%storage.HashBytes != 0 || len(joined) > storage.TileWidth*storage.HashBytes {
		return nil, fmt.Errorf("tile %d of level %d: %w: it has %d bytes", id.Index, id.Level, storage.ErrDamaged, len(joined))
	}
	return storage.SplitHashes(joined), nil
}

// findSQL gives, for each hash in $2 that is in the log, its place in $2, its
// index, and whether the tile agrees. The LIMIT keeps the plan to one probe for each.
const findSQL = `SELECT asked.n - 1, leaf.index, coalesce(asked.hash = (
		SELECT substring(hashes FROM (leaf.index & 255)::int * 32 + 1 FOR 32)
		FROM receiptlog.tiles WHERE log = leaf.log AND level = 0 AND index = leaf.index >> 8), false)
	FROM unnest($2::bytea[]) WITH ORDINALITY AS asked (hash, n),
		LATERAL (SELECT log, index FROM receiptlog.leaves WHERE log = ` + logSQL + ` AND hash = asked.hash LIMIT 1) AS leaf`

// Find implements [storage.Store].
func (s *store) Find(ctx context.Context, hashes []checkpoint.Hash) ([]uint64, error) {
	indexes := slices.Repeat([]uint64{storage.Absent}, len(hashes))
	var damage error
	query := sql(findSQL, s.name, byteSlices(hashes))
	query.Query(func(rows pgx.Rows) error {
		var asked, index int64
		var agrees bool
		_, err := pgx.ForEachRow(rows, []any{&asked, &index, &agrees}, func() error {
			if indexes[asked] = uint64(index); !agrees {
				damage = fmt.Errorf("%w: the table of leaves puts %s at %d, and the tile does not", storage.ErrDamaged, hashes[asked], index)
			}
			return nil
		})
		return err
	})
	if err := s.read(ctx, query); err != nil || damage != nil {
		return nil, cmp.Or(err, damage)
	}
	return indexes, nil
}

func byteSlices(hashes []checkpoint.Hash) [][]byte {
	all := make([][]byte, len(hashes))
	for i := range hashes {
		all[i] = hashes[i][:]
	}
	return all
}

const recordsSQL = `SELECT kind, key, value FROM receiptlog.records WHERE log = ` + logSQL + ` AND kind = $2 `

// Records implements [storage.Store].
func (s *store) Records(ctx context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	if from > math.MaxInt64 || limit <= 0 {
		return nil, nil
	}
	return s.readRecords(ctx, sql(recordsSQL+`AND key >= $3 ORDER BY key LIMIT $4`, s.name, kind, int64(from), limit))
}

// LastRecord implements [storage.Store].
func (s *store) LastRecord(ctx context.Context, kind string) (*storage.Record, error) {
	records, err := s.readRecords(ctx, sql(recordsSQL+`ORDER BY key DESC LIMIT 1`, s.name, kind))
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], nil
}

func (s *store) readRecords(ctx context.Context, query statement) (records []storage.Record, err error) {
	query.Query(func(rows pgx.Rows) (err error) {
		records, err = pgx.AppendRows(records, rows, pgx.RowToStructByPos[storage.Record])
		return err
	})
	if err := s.read(ctx, query); err != nil {
		return nil, err
	}
	return records, nil
}

// Kinds implements [storage.Store].
func (s *store) Kinds(ctx context.Context) (kinds []string, err error) {
	query := sql(`SELECT array_agg(DISTINCT kind ORDER BY kind) FROM receiptlog.records WHERE log = `+logSQL, s.name)
	if err := s.read(ctx, scan(query, &kinds)); err != nil {
		return nil, err
	}
	return kinds, nil
}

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

// send runs a query within the transaction, unless that has ended.
func (tx *transaction) send(ctx context.Context, query statement) (sent bool, err error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended {
		return false, nil
	}
	return true, tx.conn.send(ctx, query)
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
	if err := s.update(ctx, change); !errors.Is(err, errRaised) {
		return err
	}
	return s.update(ctx, change)
}

func (s *store) update(ctx context.Context, change func(context.Context, *storage.State) (*storage.Change, error)) error {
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
		switch {
		case next == nil:
			c.rollback(ctx)
			err = s.awaitStandbys(ctx, c, found, encoded)
		case found.version < trailsVersion && next.HasMarker():
			err = cmp.Or(raiseVersion(ctx, c), errRaised)
		default:
			err = s.write(ctx, c, next)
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
	err = c.send(ctx,
		sql(`BEGIN`),
		// A node cannot be evicted between this and its commit.
		sql(`SELECT FROM receiptlog.nodes WHERE id = $1 FOR KEY SHARE`, s.node),
		found.read(s.node),
		scan(sql(durabilitySQL), &fault),
		// Of two that create a log at once, the second waits here for the first.
		sql(`INSERT INTO receiptlog.logs (name) SELECT $1 WHERE `+logSQL+` IS NULL ON CONFLICT DO NOTHING`, s.name),
		scan(sql(`SELECT state FROM receiptlog.logs WHERE name = $1 FOR UPDATE`, s.name), &encoded))
	if err != nil {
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
	if err := c.commit(ctx, batch.QueuedQueries...); err != nil {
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
	// The silence may have begun just after the caller's wait did.
	query := sql(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE datname = current_database() AND usename = session_user AND application_name = $1
			AND backend_xid IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - $2::interval`,
		applicationName, db.timing.stall*4/5)
	if err := c.send(ctx, scan(query, &ended)); err != nil || ended > 0 {
		db.logger.Warn("a log's lock was held too long, so the sessions of stalled nodes are ended", "ended", ended, "error", err)
	}
}

// awaitTurn returns when the caller may take a connection to write to a log.
func (db *DB) awaitTurn(ctx context.Context, name string) (done func(), err error) {
	bounded, cancel := context.WithTimeout(ctx, db.timing.call)
	defer cancel()
	stored, _ := db.turns.LoadOrStore(name, semaphore.NewWeighted(1))
	turn := stored.(*semaphore.Weighted)
	if err := turn.Acquire(bounded, 1); err != nil {
		return nil, classify(ctx, err)
	}
	if err := db.writers.Acquire(bounded, 1); err != nil {
		turn.Release(1)
		return nil, classify(ctx, err)
	}
	return func() {
		db.writers.Release(1)
		turn.Release(1)
	}, nil
}
