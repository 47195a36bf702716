package tlog_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// sharedFaultyStore is one node's connection to a shared store.
type sharedFaultyStore struct{ *faultyStore }

func (sharedFaultyStore) Shared() bool { return true }

// readDamagedTile has a log of 600 leaves or more, which has cached none, meet damage.
func readDamagedTile(t *testing.T, log *tlog.Log, store *faultyStore) {
	t.Helper()
	store.damage(storage.TileID{Index: 1})
	if _, err := log.View().Inclusions(t.Context(), 300); !errors.Is(err, storage.ErrDamaged) {
		t.Errorf("a proof from a damaged tile: %v", err)
	}
}

// twoNodes share a log of 600 leaves. Damage to store is seen by the second alone.
func twoNodes(t *testing.T) (config tlog.Config, first, second *tlog.Log, store *faultyStore) {
	shared := newSharedStore(t)
	config = tlog.Config{Store: shared, Key: checkpoint.GenerateKey()}
	first = openNode(t, config)
	appendAt(t, first, naivetree.Range(0, 600)...)
	store = &faultyStore{Store: shared.Store}
	second = openNode(t, tlog.Config{Store: sharedFaultyStore{store}, Key: config.Key})
	succeed(t, second.Overlap(t.Context(), nil)) // after a commit its first maintenance is behind it
	return config, first, second, store
}

// storedStop closes a log, which records its stop, and returns what the store has.
func storedStop(t *testing.T, log *tlog.Log, store storage.Store) *storage.Stop {
	t.Helper()
	succeed(t, log.Close(t.Context()))
	stop := must(store.State(t.Context()))(t).Stop
	if stop == nil {
		t.Fatal("no stop was recorded")
	}
	return stop
}

func wantLastSigned(t *testing.T, stop *storage.Stop, want checkpoint.Tree) {
	t.Helper()
	if stop.LastSigned == nil || *stop.LastSigned != want {
		t.Errorf("the stop has %v as last signed, but %v was handed out", stop.LastSigned, want)
	}
}

func signedElsewhere(t *testing.T, key *checkpoint.PrivateKey, size int) checkpoint.Note {
	t.Helper()
	return must(key.Sign(checkpoint.Head{LogID: testLogID, Tree: naivetree.Range(0, size).Tree()}))(t).Checkpoint
}

func TestAStopCoversTheCommitDuringWhichItWasFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Range(0, 600)...)
	f.mustOpen()
	f.store.onWrite(func(change *storage.Change) fault {
		if len(change.Leaves) > 0 {
			readDamagedTile(t, f.Log, f.store)
		}
		return fault{}
	})
	_, handedOut := f.add(naivetree.Range(600, 700)...)
	wantLastSigned(t, storedStop(t, f.Log, f.store), handedOut.Tree)
}

func TestAStopCoversACommitThatAFailoverThenLoses(t *testing.T) {
	t.Parallel()
	key, replica := checkpoint.GenerateKey(), newSharedStore(t)
	filler := openNode(t, tlog.Config{Store: replica, Key: key})
	appendAt(t, filler, naivetree.Range(0, 600)...)
	succeed(t, filler.Close(t.Context()))
	primary := &faultyStore{Store: newSharedStore(t).Store}
	filler = openNode(t, tlog.Config{Store: primary, Key: key})
	appendAt(t, filler, naivetree.Range(0, 600)...)
	succeed(t, filler.Close(t.Context()))

	store := &hookedStore{Store: sharedFaultyStore{primary}}
	node := openNode(t, tlog.Config{Store: store, Key: key})
	store.beforeCommit = func() {
		readDamagedTile(t, node, primary)
		store.promoted.Store(&replica)
	}
	handedOut := appendAt(t, node, naivetree.Range(600, 700)...)
	wantLastSigned(t, storedStop(t, node, replica), handedOut.Tree)
	wantError(t, openNode(t, tlog.Config{Store: replica, Key: key}).Ready(), "stopped signing")
}

func TestAStopCoversWhatOtherNodesHandedOut(t *testing.T) {
	t.Parallel()
	config, writer, reader, store := twoNodes(t)
	handedOut := appendAt(t, writer, naivetree.Range(600, 700)...)
	readDamagedTile(t, reader, store)
	wantLastSigned(t, storedStop(t, reader, config.Store), handedOut.Tree)
}

func TestAStricterStopReplacesTheFirst(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.add(naivetree.Range(0, 600)...)
	f.mustOpen()
	readDamagedTile(t, f.Log, f.store)
	eventually(t, "the first stop is recorded", func() bool { return must(f.store.State(t.Context()))(t).Stop != nil })
	wantError(t, f.CheckSeen(t.Context(), "a witness", signedElsewhere(t, f.config.Key, 601)), "a witness holds")
	readDamagedTile(t, f.Log, f.store)
	wantError(t, f.Ready(), "a witness holds")
	f.mustOpen() // the tile reads well again, which would lift the first
	wantError(t, f.Ready(), "a witness holds")
}

func TestAStricterStopReplacesAnotherNodes(t *testing.T) {
	t.Parallel()
	config, other, reader, store := twoNodes(t)
	readDamagedTile(t, reader, store)
	storedStop(t, reader, config.Store)
	wantError(t, other.CheckSeen(t.Context(), "a witness", signedElsewhere(t, config.Key, 601)), "a witness holds")
	storedStop(t, other, config.Store)
	wantError(t, openNode(t, config).Ready(), "a witness holds")
}

// A stopped node does not follow its store, so its own view is no measure of what that holds.
func TestAStoppedNodeDoesNotTakeTheOthersProgressForAFork(t *testing.T) {
	t.Parallel()
	config, _, stopped, store := twoNodes(t)
	readDamagedTile(t, stopped, store)
	eventually(t, "the stop is recorded", func() bool { return must(store.State(t.Context()))(t).Stop != nil })
	restarted, next := openNode(t, config), checkpoint.GenerateKey()
	grown := appendAt(t, restarted, naivetree.Range(600, 700)...)
	succeed(t, restarted.Overlap(t.Context(), next))
	succeed(t, restarted.HandOver(t.Context()))
	succeed(t, stopped.CheckSeen(t.Context(), "a witness", grown.Checkpoint))
	succeed(t, stopped.CheckRetired(t.Context(), "a witness", restarted.Keys().Handovers[0].Envelope))
	succeed(t, stopped.Close(t.Context()))
	appendAt(t, restarted, naivetree.Leaf(700))
}

// The store's own head is larger, and must not take the place of the one that it contradicts.
func TestAStopKeepsASmallerHeadOfAnotherHistory(t *testing.T) {
	t.Parallel()
	key := checkpoint.GenerateKey()
	lost := tlog.Config{Store: newSharedStore(t), Key: key, LastSignedFile: filepath.Join(t.TempDir(), "last-signed")}
	signed := appendAt(t, openNode(t, lost), naivetree.Range(0, 3)...)
	config := tlog.Config{Store: newSharedStore(t), Key: key}
	node := openNode(t, config)
	appendAt(t, node, naivetree.Range(10, 18)...)
	succeed(t, tlog.CheckLastSigned(t.Context(), config.Store, lost.LastSignedFile))
	succeed(t, node.Refresh(t.Context()))
	wantLastSigned(t, storedStop(t, node, config.Store), signed.Tree)
	wantError(t, openNode(t, config).Ready(), "differs from")
}
