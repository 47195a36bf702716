package follow

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/receipt"
)

func TestATornLineIsNamedWhileItsFileStillGrows(t *testing.T) {
	key := chaintest.NewKey()
	issuers := receipt.Options{IssuerKeys: []checkpoint.PublicKey{key.Public()}}
	log := errtest.Must(client.New(client.Config{URL: logtest.Start(t, logtest.Options{}).URL}))
	var faults []string
	var last uint64
	report := func(o submit.Outcome) {
		if o.Err != nil {
			faults = append(faults, o.Err.Error())
		} else {
			last = o.Chain.Last
		}
	}
	file := errtest.Must(os.Create(filepath.Join(t.TempDir(), "live.jsonl")))
	defer file.Close()
	f := &follower{
		Config:  Config{Reader: receipt.NewReader(issuers), Submitter: errtest.Must(submit.New(t.Context(), log, submit.Config{Issuers: issuers}))},
		watcher: newWatcher([]string{file.Name()}, nil, func(string) {}), reporter: newReporter(report),
	}
	r := chaintest.New("demo", key).Add(6).Receipts
	errtest.Must(file.Write(slices.Concat(chaintest.JSONL(r[:2]...), r[2][:200], []byte("\n"))))
	for _, next := range r[2:] {
		errtest.Must(file.Write(chaintest.JSONL(next)))
		if err := f.pass(t.Context(), quietPerPoll); err != nil {
			t.Fatal(err)
		}
		// As if time had passed since the fault was met, but not since the last write.
		f.watcher.entries[file.Name()].faultSince = time.Now().Add(-settleTime)
	}
	if last != 6 || len(faults) != 1 || !strings.Contains(faults[0], "line 3") {
		t.Errorf("logged up to %d, with the faults %q", last, faults)
	}
}
