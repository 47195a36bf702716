package e2e

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/cli/steady"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// endUnderLoad starts logd and ends it in mid-work, again and again: each time after up to most new leaves.
func endUnderLoad(w *workspace, issuers []*issuer, rounds, most int, end func(*process)) *judge.Judge {
	random := rand.New(rand.NewPCG(7, 8))
	promises := judge.New()
	for range rounds {
		log := w.serve("logd --data d")
		enough := promises.Count() + 1 + random.IntN(most)
		var clients sync.WaitGroup
		for _, issuer := range issuers {
			clients.Go(func() { _ = issuer.appendUntilRefused(log.url, promises) })
		}
		clients.Go(func() { watchHeads(log.url, promises) })
		eventually(w.t, "the load is under way", func() bool { return promises.Count() >= enough })
		end(log)
		clients.Wait()
	}
	return promises
}

func (w *workspace) judgeLog(promises *judge.Judge) (logged int) {
	log := w.serve("logd --data d")
	leaves := log.leaves()
	check(w.t, promises.Verdict(leaves))
	log.kill()
	w.t.Logf("%d leaves acknowledged, %d logged", promises.Count(), len(leaves))
	return len(leaves)
}

func TestFaultOfKill9LosesNothingAcknowledged(t *testing.T) {
	w := newWorkspace(t)
	issuers := newIssuers(16)
	for _, issuer := range issuers[8:] {
		issuer.trails = true
	}
	w.judgeLog(endUnderLoad(w, issuers, judge.Scale(40, 1000), judge.Scale(200, 60), (*process).kill))
	w.run("logctl fsck --data d", 0)
}

// Only the long form has leaves enough for the index to write and merge files.
func TestFaultOfKill9AndALostIndexAmidBatches(t *testing.T) {
	w, issuers := newWorkspace(t), newIssuers(2)
	for _, issuer := range issuers {
		issuer.batch = judge.Scale(100, 2500)
	}
	promises := endUnderLoad(w, issuers, judge.Scale(2, 50), judge.Scale(500, 40_000), (*process).kill)
	for _, spoil := range []func(run string) error{
		func(run string) error { return os.Truncate(run, 1<<20) },
		func(run string) error {
			content, err := os.ReadFile(run)
			clear(content[len(content)/4 : len(content)/2])
			return errors.Join(err, os.WriteFile(run, content, 0o600))
		},
		os.Remove,
	}[judge.Scale(2, 0):] {
		runs, _ := filepath.Glob(w.path("d/index/*.run"))
		if judge.Long() && len(runs) == 0 {
			t.Fatal("the index has no files")
		}
		for _, run := range runs {
			check(t, spoil(run))
		}
		log := w.serve("logd --data d")
		for from := 0; from < issuers[0].next; from += 50_000 {
			log.lookUp(naivetree.Range(from, from+2000), promises)
		}
		log.kill()
	}
	w.judgeLog(promises)
}

func TestSIGTERMAnswersAllThatWasAccepted(t *testing.T) {
	w := newWorkspace(t)
	if promises := endUnderLoad(w, newIssuers(16), 1, 200, (*process).stop); w.judgeLog(promises) != promises.Count() {
		t.Error("some leaves were logged and not acknowledged")
	}
}

func TestFaultOfAStartLongAfterTheLastRun(t *testing.T) {
	w := newWorkspace(t)
	for dir, command := range map[string]string{"d": "logd --data d", "w": "logd witness --data w"} {
		w.serve("%s", command).stop()
		file := filepath.Join(dir, steady.FileName)
		version, _, _ := strings.Cut(string(w.read(file)), " 20")
		w.write(file, fmt.Appendln(nil, version, time.Now().AddDate(0, -2, 0).Format(time.RFC3339)))
		w.run(command+anyPort, 1, "days after the last run", "delete "+file)
		check(t, os.Remove(w.path(file)))
		w.serve("%s", command).stop()
	}
}

func TestAKillDuringTheFirstStartLeavesAUsableDirectory(t *testing.T) {
	w := newWorkspace(t)
	for round, file := range []string{"", "log.db", "last-signed", "log.key"} {
		dir := fmt.Sprint("d", round)
		starting := w.spawn("logd --data %s"+anyPort, dir)
		for !w.has(dir+"/"+file) && !starting.hasExited() {
			continue // the steps are microseconds apart
		}
		starting.kill()
		w.serve("logd --data %s", dir).mustFetch("/append", `{"leaf":"a"}`)
	}
}
