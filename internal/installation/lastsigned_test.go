package installation

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// node is a data directory, and the key that all its logs have.
type node struct {
	*Database
	t   testing.TB
	key *checkpoint.PrivateKey
}

func openNode(t testing.TB, url string, key *checkpoint.PrivateKey) node {
	t.Helper()
	d, err := Open(t.Context(), Location{Dir: t.TempDir(), PostgresURL: url}, Serve, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return node{d, t, key}
}

// sign opens or creates a log, and appends a leaf.
func (n node) sign(name string, leaf int) error {
	return n.With(name, func(store storage.Store) error {
		log, err := tlog.Open(n.t.Context(), tlog.Config{
			Store: store, Key: n.key, LogID: name, Create: true, LastSignedFile: LastSignedFile(n.at.Dir, name), Logger: n.logger,
		})
		if err != nil {
			return err
		}
		_, _, err = log.Append(n.t.Context(), tlog.Entry{Leaf: naivetree.Leaf(leaf)})
		return errors.Join(err, log.Close(n.t.Context()))
	})
}

func (n node) check(against node) error {
	return n.checkLastSigned(n.t.Context(), against.postgres.Log)
}

func TestALogThatIsLostWholeIsNeverStartedAfresh(t *testing.T) {
	server, key := pgtest.Start(t), checkpoint.GenerateKey()
	first, second := openNode(t, server.URL(), key), openNode(t, server.URL(), key)
	behind := openNode(t, server.NewDatabase(), key)
	if err := errors.Join(first.sign(tenant.Default, 0), first.sign("team", 0), second.sign("team", 1)); err != nil {
		t.Fatal(err)
	}

	err := first.check(behind)
	if names, _ := behind.postgres.Logs(t.Context()); !errors.Is(err, tlog.ErrNoLog) || len(names) > 0 {
		t.Fatalf("an empty database gave %v, and now has %q", err, names)
	}

	if err := errors.Join(behind.sign(tenant.Default, 0), first.check(behind), second.check(behind), behind.sign(tenant.Default, 1)); err != nil {
		t.Fatal(err)
	}
	if err := behind.sign("team", 2); err == nil || !strings.Contains(err.Error(), "but log team was signed") {
		t.Errorf("signing for the lost log gave %v", err)
	}
}

func BenchmarkCheckOfAThousandLastSignedFiles(b *testing.B) {
	n := openNode(b, pgtest.Start(b).URL(), checkpoint.GenerateKey())
	for i := range 1000 {
		if err := n.sign(fmt.Sprint("t", i), i); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		if err := n.check(n); err != nil {
			b.Fatal(err)
		}
	}
}
