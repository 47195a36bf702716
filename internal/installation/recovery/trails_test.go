package recovery

import (
	"bytes"
	"errors"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/backup"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// place appends to the default log, and also returns how many of its leaves are free.
func place(t *testing.T, data Location, entries ...tlog.Entry) (placed tlog.Placed, free uint64) {
	t.Helper()
	ctx := t.Context()
	must(t, withDatabase(ctx, data, installation.Create, stopLogd, func(db *installation.Database) error {
		return db.With(tenant.Default, func(store storage.Store) error {
			log, err := tlog.Open(ctx, tlog.Config{Store: store, Key: testKey, LogID: tenant.Default, Create: true, Logger: quiet})
			must(t, err)
			placed, err = log.Place(ctx, entries...)
			must(t, errors.Join(err, log.Close(ctx)))
			state, err := store.State(ctx)
			free = state.Free
			return err
		})
	}))
	return placed, free
}

func TestEveryKindOfCopyGoesOnWithItsTrails(t *testing.T) {
	t.Parallel()
	ctx, one, another := t.Context(), &checkpoint.Hash{1}, &checkpoint.Hash{2}
	all := []tlog.Entry{
		{Leaf: naivetree.Leaf(0)}, {Leaf: naivetree.Leaf(1), Slot: new(naivetree.Leaf(2)), Trail: one},
		{Leaf: naivetree.Leaf(0), Trail: one}, {Leaf: naivetree.Leaf(0), Trail: another}, {Leaf: naivetree.Leaf(1), Trail: another},
	}
	data := newLocation(t)
	place(t, data, all[:2]...)
	older := copyLocation(t, data)
	want, wantFree := place(t, data, all...)
	mirror := mirrorOfEntries(t, testKey, tenant.Default, all)

	copies := map[string]Location{"a backup": newLocation(t)}
	_, err := Backup(ctx, data, copies["a backup"].Dir)
	must(t, err)
	for name, job := range map[string]Import{
		"a database":   {From: data, To: Location{PostgresURL: pgtest.Start(t).URL()}},
		"a mirror":     {From: mirror, To: newLocation(t)},
		"a refill too": {From: mirror, To: older},
	} {
		results, err := job.Run(ctx)
		if must(t, err); strings.Contains(strings.Join(results[0].Remarks, " "), "tag") {
			t.Errorf("%s: the log's own markers are reported: %v", name, results[0].Remarks)
		}
		copies[name] = job.To
	}
	for name, copied := range copies {
		must(t, resume(t, copied, "", want.View.Tree))
		got, free := place(t, copied, all...)
		if got.View.Tree != want.View.Tree || !slices.Equal(got.Positions, want.Positions) || free != wantFree {
			t.Errorf("from %s: a repeat gives the positions %v in %v, with %d free leaves", name, got.Positions, got.View.Tree, free)
		}
		if next, _ := place(t, copied, tlog.Entry{Leaf: naivetree.Leaf(3), Trail: one}); next.Positions[0] != 3 {
			t.Errorf("from %s: the next position is %d", name, next.Positions[0])
		}
		wantSound(t, copied)
	}
}

func TestFsckFindsTheRecordOfALateEntryLostAndACopyHasItAgain(t *testing.T) {
	t.Parallel()
	server, one, another := pgtest.Start(t), &checkpoint.Hash{1}, &checkpoint.Hash{2}
	all := []tlog.Entry{{Leaf: naivetree.Leaf(0)}, {Leaf: naivetree.Leaf(0), Trail: one}, {Leaf: naivetree.Leaf(0), Trail: another}}
	directory, database := newLocation(t), Location{PostgresURL: server.URL()}
	for data, lose := range map[Location]func(){
		directory: func() {
			rewrite(t, directory, func(c *storage.Change) { c.Records = []storage.Record{{Kind: "late-entry"}} })
		},
		database: func() { server.Exec(`DELETE FROM receiptlog.records WHERE kind = 'late-entry' AND key > 0`) },
	} {
		place(t, data, all[:2]...)
		want, _ := place(t, data, all...)
		wantSound(t, data)
		lose()
		wantError(t, errors.New(faultsOf(t, data)), `"late-entry" is lost`)

		copied := newLocation(t)
		_, err := Backup(t.Context(), data, copied.Dir)
		must(t, err)
		wantSound(t, copied)
		must(t, resume(t, copied, "", want.View.Tree))
		if got, _ := place(t, copied, all...); got.View.Tree != want.View.Tree {
			t.Errorf("in the copy, a repeat gives the positions %v, want %v", got.Positions, want.Positions)
		}
	}
}

func TestOnlyABackupWithMarkersIsOfTheLaterFormat(t *testing.T) {
	t.Parallel()
	data := newLocation(t)
	for i, trail := range []*checkpoint.Hash{nil, {1}} {
		place(t, data, tlog.Entry{Leaf: naivetree.Leaf(i), Trail: trail})
		var stream bytes.Buffer
		must(t, withDatabase(t.Context(), data, installation.Read, stopLogd, func(db *installation.Database) error { return backup.Write(t.Context(), db, &stream) }))
		if line, _ := stream.ReadString('\n'); line != []string{"receiptlog backup 1\n", "receiptlog backup 2\n"}[i] {
			t.Errorf("with %d markers, the stream begins with %q", i, line)
		}
	}
}

func TestImportReportsTaggedLeavesAndFsckTheTrailThatTheyBreak(t *testing.T) {
	t.Parallel()
	leaves := naivetree.Range(0, 9)
	leaves[2] = checkpoint.Marker{Trail: checkpoint.Trail{1}, Position: 1}.Hash()
	leaves[4] = checkpoint.Marker{Trail: checkpoint.Trail{1}, Position: 3}.Hash()
	leaves[6] = checkpoint.Marker{Trail: checkpoint.Trail{2}, Position: 1}.Hash()
	job := Import{From: writeHashes(t, filepath.Join(t.TempDir(), "log.jsonl"), leaves), To: newLocation(t), Key: testKey}
	results, err := job.Run(t.Context())
	must(t, err)
	wantError(t, errors.New(strings.Join(results[0].Remarks, "\n")), "begins 3 of its leaves, first leaf 2")
	if faults := faultsOf(t, job.To); !strings.Contains(faults, "leaf 4 has position 3, where 2 was due") || strings.Contains(faults, "\n") {
		t.Errorf("fsck finds %q", faults)
	}
	// One broken trail must not cost the log its backups.
	_, err = Backup(t.Context(), job.To, newLocation(t).Dir)
	must(t, err)
}

func TestAMoveReportsTaggedLeavesWithoutReadingAllAgainWhileNothingSigns(t *testing.T) {
	t.Parallel()
	const tiles = 40
	server, leaves := pgtest.Start(t), naivetree.Range(0, tiles*storage.TileWidth)
	leaves[2] = checkpoint.Marker{Position: 1}.Hash()
	source := Location{PostgresURL: server.URL()}
	_, err := Import{From: writeHashes(t, filepath.Join(t.TempDir(), "log.jsonl"), leaves), To: source, Key: testKey}.Run(t.Context())
	must(t, err)
	rewrite(t, source, func(c *storage.Change) { c.State.Free = 0 }) // as a release without trails leaves it
	tilesRead := func() int {
		server.Await(`SELECT count(*) = 0 FROM pg_stat_activity WHERE usename = '` + pgtest.User + `'`) // a session's counts show once it ends
		return errtest.Must(strconv.Atoi(server.Query(`SELECT seq_scan + idx_scan FROM pg_stat_user_tables WHERE relname = 'tiles'`)))
	}
	cost := map[bool]int{}
	for _, move := range []bool{false, true} {
		before := tilesRead()
		results, err := Import{From: source, To: newLocation(t), Move: move}.Run(t.Context())
		must(t, err)
		wantError(t, errors.New(strings.Join(results[0].Remarks, "\n")), "begins 1 of its leaves, first leaf 2")
		cost[move] = tilesRead() - before
	}
	if cost[true] >= cost[false]+tiles/2 {
		t.Errorf("a copy reads %d tiles, and a move %d", cost[false], cost[true])
	}
}
