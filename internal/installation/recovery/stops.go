package recovery

import (
	"fmt"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// The first words of these reasons are fixed: see [storage.Stop.UnmarshalJSON].

func newStop(kind storage.StopKind, reason string) *storage.Stop {
	return &storage.Stop{Kind: kind, Reason: reason, Time: time.Now().UTC()}
}

func copiedStop() *storage.Stop {
	return newStop(storage.StopCopy, "it is a copy, and the log may have signed more than it holds (see `logctl resume --help`)")
}

func movedStop() *storage.Stop {
	return newStop(storage.StopMoved, "it was moved to another database by `logctl import --move`, and signs only there")
}

// resumedStop is lifted by the next start, once that has also checked its key, its last-signed file and the witnesses.
func resumedStop(last checkpoint.Tree) *storage.Stop {
	stop := newStop(storage.StopResumed, "it may sign again, from logd's next start with the log's key")
	stop.LastSigned = &last
	return stop
}

func unfinishedStop(source string) *storage.Stop {
	stop := newStop(storage.StopUnfinished, "an import is unfinished, of "+source)
	stop.Source = source
	return stop
}

// stopForCopy returns the stop for a copy of a log, which is never easier to lift than the log's own.
func stopForCopy(own *storage.Stop) *storage.Stop { return storage.Stricter(own, copiedStop()) }

// signedBefore keeps what a stop knew of the last signed head, when the stop is replaced.
func signedBefore(stop *storage.Stop) []storage.Record {
	if stop == nil || stop.LastSigned == nil {
		return nil
	}
	return []storage.Record{tlog.SignedRecord(*stop.LastSigned)}
}

// requireKnown keeps a stop whose meaning this release does not know from being replaced.
func requireKnown(stop *storage.Stop) error {
	if stop != nil && stop.Kind.Compare(storage.StopUnfinished) > 0 {
		return fmt.Errorf("a later release stopped it, so use that release's logctl: %s", stop.Reason)
	}
	return nil
}
