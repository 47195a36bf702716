package logctl

import (
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestTheMonitorExplainsAllThatSubmitEnters(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	log, first, next := logtest.Start(t, logtest.Options{}), chaintest.NewKey(), chaintest.NewKey()
	keys, dir := t.TempDir(), t.TempDir()
	monday := write(t, dir, "monday.jsonl", chaintest.JSONL(chaintest.New("monday", first).Add(2).Rotate(next).Add(1).Receipts...))
	write(t, dir, "tuesday.jsonl", chaintest.JSONL(chaintest.New("tuesday", next).Add(2).Receipts...))
	earlier, later := first.Write(t, keys, "first.pub"), next.Write(t, keys, "next.pub")
	wantExit(t, exitOK, "logged", "submit", dir, "--log-url", log.URL, "--issuer-key", earlier)

	first.WriteRotated(t, later)
	for _, key := range []string{earlier, later} {
		flags := []string{"monitor", "--log-url", log.URL, "--once", "--issuer-key", key}
		wantExit(t, exitOK, "under 2 keys", append(slices.Clip(flags), dir)...)
		wantExit(t, exitFailed, "do not explain 2 entries", append(slices.Clip(flags), monday)...)
	}
}

func TestTheMonitorSaysThatAReceiptWasAltered(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	log, key, dir := logtest.Start(t, logtest.Options{}), chaintest.NewKey(), t.TempDir()
	chain := chaintest.New("demo", key).Add(3).Receipts
	args := []string{write(t, dir, "chain.jsonl", chaintest.JSONL(chain...)), "--log-url", log.URL, "--issuer-key", key.Write(t, dir, "key.pub")}
	wantExit(t, exitOK, "logged", append([]string{"submit"}, args...)...)
	chain[1] = chain[1].With(chaintest.Set("credentialSubject.outcome.status", "failure"))
	write(t, dir, "chain.jsonl", chaintest.JSONL(chain...))
	wantExit(t, exitFailed, "holds on 1 given receipt:", append([]string{"monitor", "--once"}, args...)...)
}

func TestAGapEndsAMonitorThatHasNoKeys(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	log := logtest.Start(t, logtest.Options{LogID: "acme", Leaves: []checkpoint.Hash{checkpoint.Marker{Position: 2}.Hash(), naivetree.Leaf(0)}})
	wantExit(t, exitFailed, "RESULT: NOT CONSISTENT", "monitor", "--log-url", log.URL)
	wantExit(t, exitFailed, `"index": 0,"due": 1,"found": 2}]`, "monitor", "--log-url", log.URL, "--json")
}
