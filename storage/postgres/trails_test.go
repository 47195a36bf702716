package postgres

import (
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/internal/test/storetest"
)

func TestTheFirstMarkerRaisesTheVersionOnceNoWriterIsUnderWay(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t)
	db := open(t, Config{URL: server.URL()})
	wantVersion := func(want string) {
		t.Helper()
		if got := server.Query(`SELECT version FROM receiptlog.installation`); got != want {
			t.Fatalf("the version is %s, want %s", got, want)
		}
	}
	var m storetest.Model
	m.Grow(t, db.Log("a"), 3)
	wantVersion("1")

	// This writer has read the version, as one of an older release would have.
	finish, entered := holdLock(t, open(t, Config{URL: server.URL()}).Log("b")), make(chan error, 1)
	go func() {
		entered <- m.Append(t, db.Log("a"), naivetree.Leaves{checkpoint.Marker{Position: 1}.Hash(), naivetree.Leaf(3)})
	}()
	server.Await(`SELECT count(*) = 1 FROM pg_locks WHERE NOT granted`)
	wantVersion("1")
	must(t, finish())
	must(t, <-entered)
	wantVersion("2")
	must(t, m.Compare(t, open(t, Config{URL: server.URL()}).Log("a")))
	wantVersion("2")
}
