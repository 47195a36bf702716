package postgres

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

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

// read sends a batch, within the Update that ctx is from if there is one.
func (s *store) read(ctx context.Context, batch *pgx.Batch) error {
	return s.readThen(ctx, batch, func(conn, status) error { return nil })
}

// readThen is read, followed outside an Update by a call of then.
func (s *store) readThen(ctx context.Context, batch *pgx.Batch, then func(conn, status) error) error {
	if tx := s.transactionOf(ctx); tx != nil {
		defer tx.mu.Unlock()
		return tx.conn.send(ctx, batch)
	}
	// The status comes last: if the node is registered then, it was when the data was committed.
	var found status
	found.queue(batch, s.node)
	return s.db.withConn(ctx, func(c conn) error {
		if err := c.send(ctx, batch); err != nil {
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
	var batch pgx.Batch
	batch.Queue(`SELECT (SELECT state FROM receiptlog.logs WHERE name = $1)`, s.name).QueryRow(scanInto(&encoded))
	err := s.readThen(ctx, &batch, func(c conn, found status) error { return s.awaitStandbys(ctx, c, found, encoded) })
	if err != nil {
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
	var batch pgx.Batch
	batch.Queue(`SELECT pg_logical_emit_message(true, 'receiptlog', '')`)
	if err := c.commit(ctx, &batch); err != nil {
		return fmt.Errorf("wait for the synchronous standby: %w", err)
	}
	s.replicated.Store(&encoded)
	return nil
}

// ReadTile implements [storage.Store].
func (s *store) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	var joined []byte
	var batch pgx.Batch
	batch.Queue(`SELECT (SELECT hashes FROM receiptlog.tiles WHERE log = `+logSQL+` AND level = $2 AND index = $3)`,
		s.name, int16(id.Level), int64(id.Index)).QueryRow(scanInto(&joined))
	if err := s.read(ctx, &batch); err != nil {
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
	indexes := make([]uint64, len(hashes))
	for i := range indexes {
		indexes[i] = storage.Absent
	}
	var damage error
	var batch pgx.Batch
	batch.Queue(findSQL, s.name, byteSlices(hashes)).Query(func(rows pgx.Rows) error {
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
	if err := s.read(ctx, &batch); err != nil {
		return nil, err
	}
	if damage != nil {
		return nil, damage
	}
	return indexes, nil
}

func byteSlices(hashes []checkpoint.Hash) [][]byte {
	slices := make([][]byte, len(hashes))
	for i := range hashes {
		slices[i] = hashes[i][:]
	}
	return slices
}

const recordsSQL = `SELECT kind, key, value FROM receiptlog.records WHERE log = ` + logSQL + ` AND kind = $2 `

// Records implements [storage.Store].
func (s *store) Records(ctx context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	if from > math.MaxInt64 || limit <= 0 {
		return nil, nil
	}
	return s.readRecords(ctx, recordsSQL+`AND key >= $3 ORDER BY key LIMIT $4`, s.name, kind, int64(from), limit)
}

// LastRecord implements [storage.Store].
func (s *store) LastRecord(ctx context.Context, kind string) (*storage.Record, error) {
	records, err := s.readRecords(ctx, recordsSQL+`ORDER BY key DESC LIMIT 1`, s.name, kind)
	if len(records) == 0 {
		return nil, err
	}
	return &records[0], nil
}

func (s *store) readRecords(ctx context.Context, query string, arguments ...any) (records []storage.Record, err error) {
	var batch pgx.Batch
	batch.Queue(query, arguments...).Query(func(rows pgx.Rows) (err error) {
		records, err = pgx.AppendRows(records, rows, pgx.RowToStructByPos[storage.Record])
		return err
	})
	if err := s.read(ctx, &batch); err != nil {
		return nil, err
	}
	return records, nil
}

// Kinds implements [storage.Store].
func (s *store) Kinds(ctx context.Context) (kinds []string, err error) {
	var batch pgx.Batch
	batch.Queue(`SELECT array_agg(DISTINCT kind ORDER BY kind) FROM receiptlog.records WHERE log = `+logSQL, s.name).QueryRow(scanInto(&kinds))
	if err := s.read(ctx, &batch); err != nil {
		return nil, err
	}
	return kinds, nil
}
