package recovery

import (
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// A stored stop is known by how its reason begins, so these never change.
const (
	copiedPrefix     = "it is a copy"
	movedPrefix      = "it was moved"
	resumedPrefix    = "it may sign again"
	unfinishedPrefix = "an import is unfinished"
)

func newStop(reason string) *storage.Stop {
	return &storage.Stop{Reason: reason, Time: time.Now().UTC()}
}

func copiedStop() *storage.Stop {
	return newStop(copiedPrefix + ", and the log may have signed more than it holds (see `logctl resume --help`)")
}

func movedStop() *storage.Stop {
	return newStop(movedPrefix + " to another database by `logctl import --move`, and signs only there")
}

// resumedStop is lifted by the next start, once that has also checked its key, its node's note and the witnesses.
func resumedStop(last checkpoint.Tree) *storage.Stop {
	stop := newStop(resumedPrefix + ", from logd's next start with the log's key")
	stop.LastSigned = &last
	return stop
}

// unfinishedStop names the kind of source, since no other can finish the import.
func unfinishedStop(source string) *storage.Stop {
	return newStop(unfinishedPrefix + ", of " + source)
}

func stoppedAs(stop *storage.Stop, prefix string) bool {
	return stop != nil && strings.HasPrefix(stop.Reason, prefix)
}

// stopForCopy returns the stop for a copy of a log, which is never easier to lift than the log's own.
func stopForCopy(own *storage.Stop) *storage.Stop {
	if own != nil && own.LastSigned == nil {
		return own
	}
	return copiedStop()
}
