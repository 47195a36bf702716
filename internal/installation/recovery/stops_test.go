package recovery

import (
	"encoding/json"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// The first release reads a shared database without the kind, and stores what it read.
func TestEachStopKeepsItsKindThroughTheFirstRelease(t *testing.T) {
	for _, stop := range []*storage.Stop{copiedStop(), movedStop(), resumedStop(checkpoint.EmptyTree()), unfinishedStop(singleSource)} {
		stored, err := json.Marshal(move{Stop: &storage.Stop{Reason: stop.Reason, LastSigned: stop.LastSigned}})
		must(t, err)
		var read move
		must(t, json.Unmarshal(stored, &read))
		if read.Stop.Kind != stop.Kind || read.Stop.Source != stop.Source {
			t.Errorf("%+v came back as %+v", stop, read.Stop)
		}
	}
}

func TestAStopFromALaterReleaseIsNotResumed(t *testing.T) {
	data := newInstallation(t, 3)
	must(t, withDatabase(t.Context(), data, installation.Create, stopLogd, func(db *installation.Database) error {
		return db.With("acme", func(store storage.Store) error {
			return tlog.AddStop(t.Context(), store, newStop("later", "it is a copy"))
		})
	}))
	wantError(t, resume(t, data, "acme", naivetree.Range(-3, 0).Tree()), "a later release")
	wantError(t, appendTo(t, data, "acme", nil), "stopped signing")
}
