package storage_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

const lastSigned = `,"lastSigned":{"treeSize":8,"rootHash":"0000000000000000000000000000000000000000000000000000000000000001"}`

// firstRelease has each stop as the first release stored it, from the easiest to lift to the hardest.
var firstRelease = []struct {
	reason, more string
	kind         storage.StopKind
	source       string
}{
	{"it may sign again, from logd's next start with the log's key", lastSigned, storage.StopResumed, ""},
	{"the log's data is damaged: tile 1 of level 0 does not match the signed tree", lastSigned, storage.StopDamaged, ""},
	{"it is a copy/log.db: the log's data is damaged: the file is empty", lastSigned, storage.StopDamaged, ""},
	{"its store (size 5, root 0341535196ba) is behind the last head it signed (size 8, root 000000000000), as after", lastSigned, storage.StopBehind, ""},
	{"it is a copy, and the log may have signed more than it holds (see `logctl resume --help`)", "", storage.StopCopy, ""},
	{"it could not be checked after the database's server changed, because a node's note", "", storage.StopUnchecked, ""},
	{`witness \"w\" holds a checkpoint that it signed (size 9, root 0341535196ba) and that is not in its store`, "", storage.StopContradicted, ""},
	{`witness \"w\" holds a handover by which its key was retired`, "", storage.StopContradicted, ""},
	{"its store is from before a rotation of its key, so signing would fork the log", "", storage.StopContradicted, ""},
	{"the store holds no log, but log acme was signed (size 3, root 0341535196ba)", "", storage.StopContradicted, ""},
	{"it was moved to another database by `logctl import --move`, and signs only there", "", storage.StopMoved, ""},
	{"an import is unfinished, of agent-custody's log", "", storage.StopUnfinished, "agent-custody's log"},
	{"an import is unfinished, of one log of an installation", "", storage.StopUnfinished, "one log of an installation"},
}

func storedAs(reason, more string) string {
	return `{"stop":{"reason":"` + reason + `","time":"2026-01-02T03:04:05Z"` + more + `}}`
}

func decode(t *testing.T, text string) *storage.Stop {
	t.Helper()
	var state storage.State
	if err := json.Unmarshal([]byte(text), &state); err != nil {
		t.Fatal(err)
	}
	return state.Stop
}

func TestAStopWithoutAKindIsGivenItsOwn(t *testing.T) {
	var weaker *storage.Stop
	for _, c := range firstRelease {
		stop := decode(t, storedAs(c.reason, c.more))
		if stop.Kind != c.kind || stop.Source != c.source || stop.Time.IsZero() || stop.LiftedAtStart() != (c.more != "") {
			t.Errorf("%s: got %+v", c.reason, stop)
		}
		if !weaker.Is(stop.Kind) && (storage.Stricter(weaker, stop) != stop || storage.Stricter(stop, weaker) != stop) {
			t.Errorf("%+v is not stricter than %+v", stop, weaker)
		}
		weaker = stop
	}
}

func TestAStoredKindCountsWhateverTheReasonSays(t *testing.T) {
	if stop := decode(t, storedAs("it is a copy", `,"kind":"moved"`)); stop.Kind != storage.StopMoved {
		t.Errorf("got %+v", stop)
	}
}

func TestAKindFromALaterReleaseIsTheStrictest(t *testing.T) {
	later := decode(t, storedAs("it may sign again", lastSigned+`,"kind":"later"`))
	if later.Kind != "later" || later.LiftedAtStart() || storage.Stricter(&storage.Stop{Kind: storage.StopUnfinished}, later) != later {
		t.Errorf("got %+v", later)
	}
}

func TestOfTwoStopsOfOneKindTheLargerHeadIsStricter(t *testing.T) {
	behind := func(size uint64) *storage.Stop {
		return &storage.Stop{Kind: storage.StopBehind, LastSigned: &checkpoint.Tree{Size: size}}
	}
	small, large := behind(1), behind(2)
	if storage.Stricter(small, large) != large || storage.Stricter(large, small) != large || storage.Stricter(large, behind(2)) != large {
		t.Error("the smaller head, or the second of two alike, was kept")
	}
}

func FuzzStop(f *testing.F) {
	for _, c := range firstRelease {
		f.Add(storedAs(c.reason, c.more))
	}
	f.Fuzz(func(t *testing.T, text string) {
		var state storage.State
		if json.Unmarshal([]byte(text), &state) != nil || state.Stop == nil {
			return
		}
		stop := state.Stop
		stop.Time = stop.Time.UTC()
		stored, err := json.Marshal(stop)
		if err != nil {
			return // a year that JSON cannot hold
		}
		if again := decode(t, `{"stop":`+string(stored)+`}`); stop.Kind == "" || !reflect.DeepEqual(again, stop) {
			t.Errorf("%+v was read back as %+v", stop, again)
		}
	})
}
