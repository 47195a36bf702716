package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
	"github.com/receiptlog/receiptlog/storage"
)

// The logs share one database, so the suite also shows that they keep apart.
func TestContract(t *testing.T) {
	t.Parallel()
	url := pgtest.Start(t).URL()
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		var db *DB
		return func() storage.Store {
			if db != nil {
				must(t, db.Close())
			}
			db = open(t, Config{URL: url})
			return db.Log(t.Name())
		}
	})
}

func TestSharing(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)

	t.Run("processes that start together make one schema and one log", func(t *testing.T) {
		const processes, logs = 4, 5
		var group errgroup.Group
		for range processes {
			group.Go(func() error {
				db, err := tryOpen(t, Config{URL: server.URL()})
				for i := 0; i < logs && err == nil; i++ {
					err = db.Log(fmt.Sprint(i)).Update(t.Context(), countUp)
				}
				return err
			})
		}
		must(t, group.Wait())
		db := open(t, Config{URL: server.URL()})
		for i := range logs {
			wantCount(t, db.Log(fmt.Sprint(i)), processes)
		}
		must(t, db.Log("never written").Update(t.Context(), changeNothing))
		if names, err := db.Logs(t.Context()); err != nil || !slices.Equal(names, []string{"0", "1", "2", "3", "4"}) {
			t.Errorf("the logs are %q, %v", names, err)
		}
	})

	t.Run("a locked log's waiters leave the pool to others", func(t *testing.T) {
		const waiters = 20
		db := open(t, Config{URL: server.URL() + "&pool_max_conns=4"})
		must(t, db.Log("busy").Update(t.Context(), countUp))
		finish := holdLock(t, open(t, Config{URL: server.URL()}).Log("busy"))
		var group errgroup.Group
		for range waiters {
			group.Go(func() error { return db.Log("busy").Update(t.Context(), countUp) })
		}
		server.Await("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted")
		must(t, db.Log("other").Update(t.Context(), countUp))
		wantCount(t, db.Log("busy"), 1)
		must(t, errors.Join(finish(), group.Wait()))
		wantCount(t, db.Log("busy"), waiters+2)
	})

	t.Run("a callback reads through its own transaction", func(t *testing.T) {
		db := open(t, Config{URL: server.URL()})
		s := db.Log("reads")
		var m storetest.Model
		m.Grow(t, s, 3)
		var kept context.Context
		must(t, s.Update(t.Context(), func(ctx context.Context, _ *storage.State) (*storage.Change, error) {
			kept = ctx
			before := db.pool.Stat().AcquireCount()
			_, stateErr := s.State(ctx)
			_, tileErr := s.ReadTile(ctx, storage.TileID{})
			_, findErr := s.Find(ctx, naivetree.Range(0, 5))
			_, recordErr := s.LastRecord(ctx, "a")
			if db.pool.Stat().AcquireCount() != before {
				t.Error("a read took another connection")
			}
			return nil, errors.Join(stateErr, tileErr, findErr, recordErr)
		}))
		_, err := s.ReadTile(kept, storage.TileID{})
		must(t, err)
	})

	// The limit comes after Open, whose own transaction a slow machine could not keep within it.
	impatient := func(t *testing.T) *DB {
		db := open(t, Config{URL: server.URL()})
		db.timing.stall = time.Second
		db.pool.Reset()
		return db
	}

	t.Run("a frozen writer loses the lock and its commit", func(t *testing.T) {
		finish := holdLock(t, impatient(t).Log("frozen"))
		other := open(t, Config{URL: server.URL()}).Log("frozen")
		must(t, other.Update(t.Context(), countUp))
		must(t, other.Update(t.Context(), countUp))
		wantError(t, finish(), storage.ErrUnavailable, "")
		wantCount(t, other, 2)
	})

	t.Run("so does one that stalls in the middle of a batch", func(t *testing.T) {
		proxy := server.Proxy()
		stalled := open(t, Config{URL: proxy.URL()}).Log("stalled")
		stall := proxy.StallCommit(t.Context(), false)
		var group errgroup.Group
		group.Go(func() error { return stalled.Update(t.Context(), countUp) })
		<-stall.Begun
		other := impatient(t).Log("stalled")
		eventually(t, "the other writer gets the lock", func() bool { return other.Update(t.Context(), countUp) == nil })
		stall.Release()
		wantError(t, group.Wait(), storage.ErrUnavailable, "")
		wantCount(t, other, 1)
	})

	t.Run("damage gives no wrong answer", func(t *testing.T) {
		s := open(t, Config{URL: server.URL()}).Log("damaged")
		var m storetest.Model
		m.Grow(t, s, 300)
		const log = "(SELECT id FROM receiptlog.logs WHERE name = 'damaged')"
		server.Exec("UPDATE receiptlog.leaves SET index = CASE index WHEN 7 THEN 8 ELSE 9999 END WHERE index IN (7, 9) AND log = " + log)
		server.Exec("UPDATE receiptlog.tiles SET hashes = hashes || 'x' WHERE index = 1 AND log = " + log)
		server.Exec("UPDATE receiptlog.logs SET state = '{' WHERE name = 'damaged'")
		for _, leaf := range []int{7, 9} {
			_, err := s.Find(t.Context(), naivetree.Range(leaf, leaf+1))
			wantError(t, err, storage.ErrDamaged, "the tile does not")
		}
		_, err := s.ReadTile(t.Context(), storage.TileID{Index: 1})
		wantError(t, err, storage.ErrDamaged, "tile 1 of level 0")
		_, err = s.State(t.Context())
		wantError(t, err, storage.ErrDamaged, "the head")
	})

	t.Run("the server's errors are classified", func(t *testing.T) {
		s := open(t, Config{URL: server.URL()}).Log("failing")
		server.Exec(`CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'injected' USING ERRCODE = NEW.kind; END$$;
			CREATE TRIGGER fail BEFORE INSERT ON receiptlog.records FOR EACH ROW EXECUTE FUNCTION fail()`)
		var m storetest.Model
		for code, want := range map[string]error{"53100": storage.ErrFull, "XX001": storage.ErrDamaged, "53200": storage.ErrUnavailable} {
			wantError(t, m.Append(t, s, naivetree.Range(0, 3), storage.Record{Kind: code}), want, "injected")
		}
		must(t, m.Compare(t, s))
	})

	t.Run("a newer schema is refused, by a running process too", func(t *testing.T) {
		s := open(t, Config{URL: server.URL()}).Log("0")
		server.Exec("UPDATE receiptlog.installation SET version = 99")
		_, openErr := tryOpen(t, Config{URL: server.URL()})
		_, readErr := s.State(t.Context())
		for _, err := range []error{openErr, readErr, s.Update(t.Context(), countUp)} {
			wantError(t, err, storage.ErrUnavailable, "version 99")
		}
	})
}

func BenchmarkCommit(b *testing.B) {
	db := open(b, Config{URL: pgtest.Start(b, "shared_buffers = 128MB").URL()})
	for _, leaves := range []int{1, 64, 1024} {
		b.Run(fmt.Sprint(leaves), func(b *testing.B) {
			s := db.Log(b.Name())
			var m storetest.Model
			for b.Loop() {
				_, err := s.Find(b.Context(), naivetree.Range(m.Size(), m.Size()+leaves))
				must(b, err)
				m.Grow(b, s, leaves)
			}
			b.ReportMetric(float64(m.Size())/b.Elapsed().Seconds(), "leaves/s")
		})
	}
	b.Run("state", func(b *testing.B) {
		s := db.Log("BenchmarkCommit/1")
		for b.Loop() {
			_, err := s.State(b.Context())
			must(b, err)
		}
	})
}
