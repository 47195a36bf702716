package recovery

import (
	"context"
	"crypto/sha256"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

var (
	quiet   = slog.New(slog.DiscardHandler)
	testKey = checkpoint.GenerateKey()
)

type Location = installation.Location

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

func newLocation(t testing.TB) Location { return Location{Dir: filepath.Join(t.TempDir(), "data")} }

func entries(leaves naivetree.Leaves) (all []tlog.Entry) {
	for _, leaf := range leaves {
		all = append(all, tlog.Entry{Leaf: leaf})
	}
	return all
}

// appendTo opens a log as logd does, under testKey and with its name for its id.
func appendTo(t testing.TB, data Location, name string, leaves naivetree.Leaves) error {
	ctx := t.Context()
	return withDatabase(ctx, data, installation.Create, stopLogd, func(db *installation.Database) error {
		return db.With(name, func(store storage.Store) error {
			log, err := tlog.Open(ctx, tlog.Config{Store: store, Key: testKey, LogID: name, Create: true, LastSignedFile: installation.LastSignedFile(data.Dir, name), Logger: quiet})
			if err != nil {
				return err
			}
			err = log.Ready()
			for batch := range slices.Chunk(entries(leaves), 10_000) {
				if err == nil {
					_, _, err = log.Append(ctx, batch...)
				}
			}
			if err == nil && name != tenant.Default {
				var register *tenant.Register
				if register, err = db.OpenRegister(ctx); err == nil {
					err = register.Adopt(ctx, "test", name, name)
				}
			}
			return errors.Join(err, log.Close(ctx))
		})
	})
}

// newInstallation has a default log of size leaves, and the tenant acme with three.
func newInstallation(t testing.TB, size int) Location {
	data := newLocation(t)
	must(t, appendTo(t, data, tenant.Default, naivetree.Range(0, size)))
	must(t, appendTo(t, data, "acme", naivetree.Range(-3, 0)))
	return data
}

// signs reports whether a logd could sign for the log, without trying.
func signs(t *testing.T, data Location, name string) bool {
	if !installation.HasStore(data.Dir) {
		return false
	}
	var signs bool
	must(t, withDatabase(t.Context(), data, installation.Read, stopLogd, func(db *installation.Database) error {
		main, mainErr := stateOf(t.Context(), db, tenant.Default)
		state, err := stateOf(t.Context(), db, name)
		signs = main != nil && !isUnfinished(main) && state != nil && state.Stop == nil
		return errors.Join(mainErr, err)
	}))
	return signs
}

func faultsOf(t *testing.T, data Location) string {
	t.Helper()
	var faults []string
	must(t, Fsck(t.Context(), data, func(r Result) {
		for _, fault := range r.Faults {
			faults = append(faults, r.Name+": "+fault)
		}
	}))
	return strings.Join(faults, "\n")
}

func wantSound(t *testing.T, data Location) {
	t.Helper()
	if faults := faultsOf(t, data); faults != "" {
		t.Fatal(faults)
	}
}

func copyLocation(t *testing.T, from Location) Location {
	to := newLocation(t)
	must(t, os.CopyFS(to.Dir, os.DirFS(from.Dir)))
	return to
}

// contents gives the hash of every file, and zero for a directory.
func contents(t *testing.T, dir string) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if sums[path] = [sha256.Size]byte{}; err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		sums[path] = sha256.Sum256(data)
		return err
	}))
	return sums
}

var errInterrupted = errors.New("interrupted")

// interruptible fails once it has been consulted a number of times. Every commit consults it.
type interruptible struct {
	context.Context
	left atomic.Int64
}

func interruptAfter(t *testing.T, steps int) context.Context {
	ctx := &interruptible{Context: t.Context()}
	ctx.left.Store(int64(steps))
	return ctx
}

func (c *interruptible) Err() error {
	if c.left.Add(-1) < 0 {
		return errInterrupted
	}
	return nil
}
