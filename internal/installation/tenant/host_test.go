package tenant

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation/database"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startHost(t *testing.T, config HostConfig, tenants int) *Host {
	t.Parallel()
	config.Logger = slog.New(slog.DiscardHandler)
	db, err := database.Open(t.Context(), database.Config{Dir: t.TempDir(), Node: true, Logger: config.Logger})
	must(t, err)
	store, release, err := db.Borrow(database.DefaultLog)
	must(t, err)
	key := checkpoint.GenerateKey()
	config.Database = db
	config.Default, err = tlog.Open(t.Context(), tlog.Config{Store: store, Key: key, Create: true, Logger: config.Logger})
	must(t, err)
	h, err := NewHost(t.Context(), config)
	must(t, err)
	h.AddKey(key)
	t.Cleanup(func() {
		must(t, errors.Join(h.Close(), config.Default.Close(context.Background()), release(), db.Close()))
	})
	for i := range tenants {
		_, err := h.Add(t.Context(), "test", fmt.Sprint("t", i), "")
		must(t, err)
	}
	return h
}

func (h *Host) appendLeaf(ctx context.Context, tenant, leaf int) (index uint64, err error) {
	err = h.Use(ctx, fmt.Sprint("t", tenant), func(l *Log) error {
		indexes, _, err := l.Append(ctx, tlog.Entry{Leaf: naivetree.Leaf(leaf)})
		for errors.Is(err, tlog.ErrOverloaded) { // it waited behind a slow sync
			indexes, _, err = l.Append(ctx, tlog.Entry{Leaf: naivetree.Leaf(leaf)})
		}
		if err == nil {
			index = indexes[0]
		}
		return err
	})
	return index, err
}

func TestLogsCloseAndOpenAgainUnderUse(t *testing.T) {
	h := startHost(t, HostConfig{Idle: time.Millisecond, MaxOpen: 2}, 6)
	var issuers errgroup.Group
	for issuer := range 12 {
		issuers.Go(func() error {
			for leaf := range 10 {
				if index, err := h.appendLeaf(t.Context(), issuer%6, leaf); err != nil || index != uint64(leaf) {
					return fmt.Errorf("leaf %d got index %d (%w)", leaf, index, err)
				}
				time.Sleep(time.Duration(issuer) * time.Millisecond)
			}
			return nil
		})
	}
	must(t, issuers.Wait())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if open, troubled := h.Survey(); len(open) == 0 && len(troubled) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("%d logs stay open, and %v are troubled", len(open), troubled)
		}
	}
}

func TestFewLogsStayOpen(t *testing.T) {
	h := startHost(t, HostConfig{MaxOpen: 3}, 8)
	for tenant := range 8 {
		_, err := h.appendLeaf(t.Context(), tenant, 0)
		if open, _ := h.Survey(); err != nil || len(open) != min(tenant+1, 3) {
			t.Fatalf("%d open after %d: %v", len(open), tenant+1, err)
		}
	}
}

// Both a log that is open and one that is closed must leave the retired key behind.
func TestTenantsFollowTheDefaultLogsKeys(t *testing.T) {
	h := startHost(t, HostConfig{MaxOpen: 1}, 2)
	signatures := func(tenant string) (count int) {
		must(t, h.Use(t.Context(), tenant, func(l *Log) error {
			count = len(l.Head().TreeHead.Signatures)
			return nil
		}))
		return count
	}
	next := checkpoint.GenerateKey()
	h.AddKey(next)
	for _, key := range []*checkpoint.PrivateKey{next, nil, next} {
		must(t, h.config.Default.Overlap(t.Context(), key))
		if want := len(h.config.Default.Head().TreeHead.Signatures); signatures("t0") != want || signatures("t1") != want {
			t.Fatalf("the tenants' heads lack the default log's %d signatures", want)
		}
	}
	must(t, h.config.Default.HandOver(t.Context()))
	must(t, h.Sweep(t.Context(), map[string]bool{}))
	for _, name := range []string{"t0", "t1"} {
		must(t, h.Database().With(name, func(store storage.Store) error {
			if state, err := store.State(t.Context()); err != nil || state.Key != next.Public() {
				return fmt.Errorf("%s has not handed over (%w)", name, err)
			}
			return nil
		}))
	}
}

func TestAJournalThatIsNotUnderstoodIsRefused(t *testing.T) {
	const added = `{"version":1,"id":1,"action":"tenant.add","tenantId":"a","detail":{"logId":"a"}}`
	for second, words := range map[string]string{
		`{"version":2,"id":2,"action":"tenant.disable","tenantId":"a"}`: "later release",
		`{"version":1,"id":2,"action":"token.expire","tenantId":"a"}`:   "later release",
		`{"version":1,"id":3,"action":"tenant.disable","tenantId":"a"}`: "damaged",
		`{"version":1,"id":2,`: "damaged",
	} {
		b := new(Register).newBook()
		must(t, b.read(storage.Record{Key: 1, Value: []byte(added)}))
		if err := b.read(storage.Record{Key: 2, Value: []byte(second)}); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gave %v", second, err)
		}
	}
}

func FuzzJournal(f *testing.F) {
	f.Add(`{"version":1,"id":1,"action":"tenant.add","tenantId":"a"}` + "\n" +
		`{"version":1,"id":2,"action":"token.add","tenantId":"a","detail":{"tokenHash":"` + strings.Repeat("0", 64) + `"}}` + "\n" +
		`{"version":1,"id":3,"action":"tenant.plan","tenantId":"a","detail":{"plan":"free","quota":1}}`)
	f.Fuzz(func(t *testing.T, journal string) {
		b := new(Register).newBook()
		for i, line := range strings.Split(journal, "\n") {
			if b.read(storage.Record{Key: uint64(i + 1), Value: []byte(line)}) != nil {
				break
			}
		}
		for _, tenant := range b.tenants {
			if tenant.Describe().Tokens > len(b.entries) || tenant.Accepts(journal) {
				t.Errorf("%+v has a token from nowhere", tenant)
			}
		}
	})
}
