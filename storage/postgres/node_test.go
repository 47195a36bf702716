package postgres

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/storage"
)

// testNode counts its checks, and keeps the count that the last one found in the log "a".
type testNode struct {
	config      Config
	db          *DB
	checks, saw atomic.Uint64
}

func startNode(t *testing.T, url string) *testNode {
	t.Helper()
	n := new(testNode)
	n.config = Config{URL: url, Node: &Node{Dir: t.TempDir(), Check: func(ctx context.Context, log func(string) storage.Store) error {
		state, err := log("a").State(ctx)
		if state != nil {
			n.saw.Store(state.Tree.Size)
		}
		if err == nil {
			n.checks.Add(1)
		}
		return err
	}}}
	n.db = open(t, n.config)
	return n
}

func (n *testNode) log() storage.Store { return n.db.Log("a") }

// silence ends the node's background work, as a kill or a freeze does.
func (n *testNode) silence() {
	n.db.member.stop()
	n.db.member.stopped.Wait()
}

func (n *testNode) awaitRefusal(t *testing.T, words string) (message string) {
	t.Helper()
	eventually(t, "the node says "+words, func() bool {
		_, err := n.log().State(t.Context())
		if !errors.Is(err, storage.ErrUnavailable) {
			t.Fatalf("got %v, want a refusal", err)
		}
		message = err.Error()
		return strings.Contains(message, words)
	})
	return message
}

func (n *testNode) awaitService(t *testing.T) {
	t.Helper()
	eventually(t, "the node is served", func() bool { return n.log().Update(t.Context(), changeNothing) == nil })
}

func TestAfterAFailoverEveryNodeIsAwaited(t *testing.T) {
	t.Parallel()
	primary := pgtest.Start(t)
	replica := primary.Replica()
	url := primary.URL(replica)
	live, killed, left := startNode(t, url), startNode(t, url), startNode(t, url)
	must(t, errors.Join(left.log().Update(t.Context(), countUp), left.db.Close()))
	replica.CatchUp(primary)
	replica.Detach()
	unheardOf := startNode(t, url)
	must(t, killed.log().Update(t.Context(), countUp))
	// Of two heartbeats, the second follows a look that saw the new node.
	for range 2 {
		primary.Await("SELECT seen_at > '" + primary.Query("SELECT now()") + "' FROM receiptlog.nodes WHERE id = '" + live.db.member.id + "'")
	}
	killed.silence()
	unheardOf.silence()
	primary.Crash()
	replica.Promote()

	if message := live.awaitRefusal(t, killed.db.member.id); !strings.Contains(message, unheardOf.db.member.id) || strings.Contains(message, left.db.member.id) {
		t.Fatal(message)
	}
	_, findErr := live.log().Find(t.Context(), naivetree.Range(0, 1))
	_, tileErr := live.log().ReadTile(t.Context(), storage.TileID{})
	for _, err := range []error{findErr, tileErr, live.log().Update(t.Context(), countUp), killed.log().Update(t.Context(), countUp)} {
		wantError(t, err, storage.ErrUnavailable, "")
	}
	wantCount(t, open(t, Config{URL: url}).Log("a"), 1) // a tool is not held up

	// Neither a long silence, nor a restart, nor a stop without a check ends the wait.
	replica.Exec("UPDATE receiptlog.nodes SET seen_at = now() - interval '1 day'")
	replica.Stop()
	replica.Restart()
	must(t, killed.db.Close())
	eventually(t, "the live node has checked again", func() bool { return live.checks.Load() == 3 })
	live.awaitRefusal(t, killed.db.member.id)

	var restart errgroup.Group
	restart.Go(func() error { _, err := tryOpen(t, killed.config); return err })
	message := live.awaitRefusal(t, "signed by node "+unheardOf.db.member.id+". ")
	_, override, _ := strings.Cut(message, "run: ")
	replica.Exec(override)
	if must(t, restart.Wait()); killed.checks.Load() != 2 || killed.saw.Load() != 1 {
		t.Errorf("the restarted node made %d checks, and saw %d", killed.checks.Load(), killed.saw.Load())
	}
	live.awaitService(t)

	// The old primary is back, and first in the URL.
	primary.Restart()
	must(t, live.db.Close())
	wantCount(t, open(t, live.config).Log("a"), 1)
	if live.checks.Load() != 3 {
		t.Error("a start on the same server repeated the check")
	}
	live.config.URL = primary.URL()
	_, err := tryOpen(t, live.config)
	wantError(t, err, storage.ErrUnavailable, "older timeline")
	must(t, os.Remove(serverFile.path(live.config.Node.Dir)))
	wantCount(t, open(t, live.config).Log("a"), 2)
}

func TestNodesCheckARestoredDatabase(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	first := startNode(t, server.URL())
	must(t, errors.Join(first.log().Update(t.Context(), countUp), first.db.Close()))
	server.Exec("CREATE DATABASE copy TEMPLATE " + pgtest.Database)
	first.config.URL = strings.Replace(server.URL(), pgtest.Database+"?", "copy?", 1)
	if must(t, open(t, first.config).Close()); first.checks.Load() != 2 {
		t.Error("a copy within the server was not checked")
	}
	snapshot := server.Snapshot()
	url := server.URL(snapshot)
	live, killed := startNode(t, url), startNode(t, url)
	must(t, live.log().Update(t.Context(), countUp))

	server.Run("pg_dump", "--format", "custom", "--file", "dump", pgtest.Database)
	must(t, live.log().Update(t.Context(), countUp))
	// In a deadlock with a node's query, the node must be the one to give way.
	patient := "dbname=" + pgtest.Database + " options='-c deadlock_timeout=1min'"
	server.Run("pg_restore", "--clean", "--single-transaction", "--dbname", patient, "dump")
	if live.awaitService(t); live.saw.Load() != 2 || killed.saw.Load() != 2 {
		t.Errorf("in the dump, the nodes saw %d and %d", live.saw.Load(), killed.saw.Load())
	}

	killed.silence()
	server.Crash()
	server.Restart()
	live.awaitService(t) // a restart awaits no dead node

	server.Crash()
	snapshot.Restart()
	if live.awaitService(t); live.saw.Load() != 1 {
		t.Errorf("in the snapshot, the node saw %d", live.saw.Load())
	}
}

func TestASilentNodeIsEvictedAndCommitsNothingUntilItIsBack(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	startNode(t, server.URL())
	frozen := startNode(t, server.URL())
	frozen.silence()
	finish := holdLock(t, frozen.log())
	server.Exec("UPDATE receiptlog.nodes SET seen_at = now() - interval '1 day'")
	server.Await("SELECT max(seen_at) > now() - interval '1 hour' FROM receiptlog.nodes")
	if server.Query("SELECT count(*) FROM receiptlog.nodes") != "2" {
		t.Error("a node was evicted during its commit")
	}
	must(t, finish())
	server.Await("SELECT count(*) = 1 FROM receiptlog.nodes")
	wantError(t, frozen.log().Update(t.Context(), countUp), storage.ErrUnavailable, "silent for too long")
	must(t, frozen.db.member.step(t.Context()))
	wantCount(t, frozen.log(), 1)

	// A commit that ends after its node has moved on is missing from the node's check.
	finish = holdLock(t, frozen.log())
	frozen.db.member.reach("another")
	wantError(t, finish(), storage.ErrUnavailable, "checking")
}

func TestANodeOfAnotherInstallationIsNotAwaited(t *testing.T) {
	t.Parallel()
	server, foreign := pgtest.Start(t), errors.New("another log")
	stranger := Config{URL: server.URL(), Node: &Node{Dir: t.TempDir(), Check: func(context.Context, func(string) storage.Store) error { return foreign }}}
	for _, state := range []string{"trusted", "changed"} {
		_, err := tryOpen(t, stranger)
		if wantError(t, err, foreign, ""); server.Query("SELECT count(*) FROM receiptlog.nodes") != "0" {
			t.Errorf("it left a row on a %s server", state)
		}
		server.Exec("UPDATE receiptlog.installation SET server = 'another'")
	}

	// One that may have signed here is awaited, although its check fails.
	id, err := nodeID(stranger.Node.Dir)
	must(t, err)
	server.Exec("INSERT INTO receiptlog.nodes (id) VALUES ('" + id + "')")
	_, err = tryOpen(t, stranger)
	if wantError(t, err, foreign, ""); server.Query("SELECT count(*) FROM receiptlog.nodes") != "1" {
		t.Error("a member's row was removed")
	}
}

func TestANodeKeepsItsID(t *testing.T) {
	dir := t.TempDir()
	id, err := nodeID(dir)
	must(t, err)
	for _, text := range []string{"", "\ufeffreceiptlog node-id 1\r\n" + id + "\r\n\r\n"} {
		if text != "" {
			must(t, os.WriteFile(idFile.path(dir), []byte(text), 0o600))
		}
		if again, err := nodeID(dir); again != id {
			t.Errorf("%s became %q, %v", id, again, err)
		}
	}
	must(t, os.WriteFile(idFile.path(dir), []byte("receiptlog node-id 2\na\n"), 0o600))
	if _, err := nodeID(dir); err == nil {
		t.Error("a later format was read")
	}
}

func FuzzNodeFile(f *testing.F) {
	for _, seed := range []string{"receiptlog node-id 1\na-b\n", "\ufeffreceiptlog node-id 1\r\na-b\r\n\r\n", "receiptlog node-id 2\na\n", "receiptlog node-id 1\na'b\n", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		dir := t.TempDir()
		must(t, os.WriteFile(idFile.path(dir), []byte(text), 0o600))
		id, err := idFile.read(dir)
		if err == nil && (id == "" || unsafeInID.MatchString(id)) {
			t.Fatalf("%q gave the id %q", text, id)
		}
	})
}
