package tlog_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/tlog"
)

func TestAStoreOpensOnlyAsItsOwnLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Leaf(0))
	own, ownDir := f.config, f.dir

	f.config.Key = checkpoint.GenerateKey()
	wantError(t, f.open(), own.Key.Public().ID(), "its own key")
	f.config = own
	f.config.LogID = "example.com/other"
	wantError(t, f.open(), testLogID, "can never change")

	f.config, f.dir = own, t.TempDir()
	f.config.Create = true
	wantError(t, f.open(), "the store is empty", "would fork")
	f.config.Create, f.config.LastSignedFile = false, ""
	if err := f.open(); !errors.Is(err, tlog.ErrNoLog) {
		t.Errorf("an empty store: %v", err)
	}

	f.config, f.dir = own, ownDir
	f.config.LogID = ""
	if f.mustOpen(); f.ID() != testLogID || f.View().Tree.Size != 1 {
		t.Errorf("reopened as %s, %v", f.ID(), f.View().Tree)
	}
}

func TestARestoredBackupSignsNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Range(0, 5)...)
	newest, restored := f.dir, f.backup()
	f.add(naivetree.Range(5, 8)...)

	f.dir = restored
	wantError(t, f.open(), "is behind", "size 5", "size 8")
	// The stop is in the store, so it holds without the last-signed file too.
	f.config.LastSignedFile = ""
	f.mustOpen()
	stored := f.View()
	f.clock.Add(int64(time.Hour))
	_, _, appendErr := f.Append(t.Context(), tlog.Entry{Leaf: naivetree.Leaf(9)})
	_, lookupErr := f.Lookup(t.Context(), naivetree.Range(0, 1))
	_, pastErr := f.ViewAt(t.Context(), 2)
	_, absentErr := stored.Find(t.Context(), naivetree.Leaf(7))
	for i, err := range []error{f.Ready(), appendErr, lookupErr, pastErr, absentErr} {
		if !errors.Is(err, tlog.ErrStopped) {
			t.Errorf("call %d: %v", i, err)
		}
	}
	if !f.Head().Time.Equal(stored.Time) {
		t.Error("a stopped log signed a head")
	}
	checkSize(t, stored, naivetree.Range(0, 5), 2)

	f.dir = newest
	f.mustOpen()
	f.add(naivetree.Leaf(8))
}

func TestAStoreThatDiffersFromTheLastSignedHeadIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	twin, file := f.backup(), f.config.LastSignedFile
	f.add(naivetree.Range(0, 3)...)
	f.dir, f.config.LastSignedFile = twin, ""
	f.mustOpen()
	f.add(naivetree.Range(10, 15)...)
	f.config.LastSignedFile = file
	wantError(t, f.open(), "differs from")
}

func TestADamagedLastSignedFileIsNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.close()
	text := must(os.ReadFile(f.config.LastSignedFile))(t)
	for at := range text {
		text[at] ^= 1
		if err := os.WriteFile(f.config.LastSignedFile, text, 0o600); err != nil {
			t.Fatal(err)
		}
		wantError(t, f.open(), f.config.LastSignedFile, "damaged")
		text[at] ^= 1
	}
}

func TestSignedTimesNeverGoBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Leaf(0))
	f.clock.Store(int64(time.Minute))
	latest := f.Head().Time
	f.clock.Store(int64(-time.Hour))
	for i := range 2 {
		_, view := f.add(naivetree.Leaf(1 + i))
		for _, signed := range []*tlog.View{view, f.Head(), must(f.ViewAt(t.Context(), 1))(t)} {
			if head := must(signed.TreeHead.UnverifiedHead())(t); head.Time.Before(latest) {
				t.Errorf("signed %v after %v", head.Time, latest)
			}
		}
		f.mustOpen()
	}
}
