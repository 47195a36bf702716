package recovery

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

// verdict decides whether one log may sign.
type verdict struct {
	Resume
	name  string
	store storage.Store
	state storage.State

	// lacked has the records of trees that the log is known to have signed, and that this copy does not hold.
	lacked []storage.Record
	notes  []string
}

// prove requires that the log covers all that it is known or said to have signed and, if it is stopped,
// that its tree is the last. One with no stop is judged too: it may have been put back as plain files.
func (v *verdict) prove(ctx context.Context) error {
	switch stop := v.state.Stop; {
	case isUnfinished(&v.state):
		return notProvenf("%s: run it again", stop.Reason)
	case stop.Is(storage.StopMoved) && v.LastHead == nil:
		return notProvenf("%s. No note here knows what it signed there", stop.Reason)
	case stop.Is(storage.StopContradicted):
		return notProvenf("it is known to lack what it signed, so refill it first: %s", stop.Reason)
	case stop != nil:
		if err := requireKnown(stop); err != nil {
			return notProven(err.Error())
		}
	}
	snapshot, err := tlog.ReadSnapshot(ctx, v.store, v.state)
	if err != nil {
		return err
	}
	said, err := notedTrees(v.NoteDirs, v.name, snapshot.Head.LogID)
	if err != nil {
		return err
	}
	known, err := v.knownHeads(ctx, snapshot.Head.LogID)
	if err != nil {
		return err
	}
	// The operator's word may be mistyped, so it is not kept.
	known = append(known, said...)
	if v.LastHead != nil {
		said = append(said, *v.LastHead)
	}
	var refusal error
	for _, signed := range slices.Concat(known, said) {
		if covered, err := snapshot.Covers(ctx, signed); err != nil {
			return err
		} else if !covered {
			refusal = notProvenf("it signed %v, which this copy (%v) does not hold. Refill it from a later mirror, or go on under a new log id", signed, v.state.Tree)
			if slices.Contains(known, signed) {
				v.lacked = append(v.lacked, tlog.SignedRecord(signed))
			}
		}
	}
	switch {
	case v.state.Stop == nil && refusal == nil:
		return nil
	case len(said) == 0 && v.state.Stop != nil:
		return notProven("no directory that was given has a note of its last signed head")
	case refusal != nil:
		return refusal
	case !slices.Contains(said, v.state.Tree):
		return notProvenf("this copy's own head (%v) is later than the one given, which is therefore not the last", v.state.Tree)
	}
	return requireSound(ctx, v.store, v.state)
}

// knownHeads can only speak against a log.
func (v *verdict) knownHeads(ctx context.Context, logID string) ([]checkpoint.Tree, error) {
	trees, err := tlog.SignedTrees(ctx, v.store)
	if err != nil {
		return nil, err
	}
	if stop := v.state.Stop; stop != nil && stop.LastSigned != nil {
		trees = append(trees, *stop.LastSigned)
	}
	for _, dir := range v.NoteDirs {
		old := v.oldState(ctx, dir, logID)
		switch {
		case old == nil:
			continue
		case old.Stop.Is(storage.StopMoved):
			return nil, notProvenf("the log in %s was moved to another database, and the notes there do not know what it has signed since", dir)
		case old.Stop == nil || old.Stop.LiftedAtStart():
			file := filepath.Join(installation.LogDir(dir, v.name), bolt.FileName)
			v.notes = append(v.notes, fmt.Sprintf("%s could sign too, which would fork the log: move it away before any logd starts", file))
		}
		trees = append(trees, old.Tree)
	}
	noted, err := notedTrees([]string{v.Site.Dir}, v.name, logID)
	return append(trees, noted...), err
}

// oldState returns the log's state in the store beside a note, if that has survived. It may be ahead of the note.
func (v *verdict) oldState(ctx context.Context, dir, logID string) *storage.State {
	if v.Site.PostgresURL == "" && sameFile(dir, v.Site.Dir) {
		return nil
	}
	state, _ := stateOf(ctx, installation.ReadDirectory(dir), v.name) // its damage may be why the log is restored
	if state == nil {
		return nil
	}
	if tree, _, err := state.Checkpoint.Open(logID, state.Key); err != nil || tree != state.Tree {
		return nil
	}
	return state
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func notedTrees(dirs []string, name, logID string) (trees []checkpoint.Tree, err error) {
	for _, dir := range dirs {
		noted, err := Site{Dir: dir}.lastSigned(name)
		switch {
		case err != nil:
			return nil, notProvenf("the note in %s cannot be read, so it proves nothing: %v", dir, err)
		case noted == nil:
		case noted.LogID != logID:
			return nil, notProvenf("the note in %s is of log %s", dir, noted.LogID)
		default:
			trees = append(trees, noted.Tree)
		}
	}
	return trees, nil
}
