package hashindex

import (
	"errors"
	"os"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
)

// faultyLog appends as a log does: what its index calls absent.
type faultyLog struct {
	*testLog
	t        *testing.T
	promises *judge.Judge
}

func (l faultyLog) retry(call func() error) {
	l.t.Helper()
	err := call()
	for errors.Is(err, judge.ErrInjected) {
		err = call()
	}
	must(l.t, err)
}

func (l faultyLog) restart() {
	if l.Index != nil {
		l.Close()
	}
	l.retry(func() (err error) {
		l.Index, err = Open(l.config, uint64(len(l.leaves)))
		return err
	})
	l.background.Wait()
}

func (l faultyLog) submit(leaves ...checkpoint.Hash) {
	var found []uint64
	l.retry(func() (err error) { found, err = l.Find(leaves); return err })
	l.retry(l.MakeRoom)
	l.background.Wait() // keeps the calls in one order
	for i, index := range found {
		if index == storage.Absent {
			index = uint64(len(l.leaves))
			l.promises.Absent(leaves[i], index)
			l.commit(leaves[i : i+1])
			l.Add(leaves[i : i+1])
		}
		l.promises.Acknowledged(leaves[i], index)
	}
}

// runPlan makes flushes, a merge, a repair, a restart and a rebuild.
func runPlan(t *testing.T, plan judge.Plan) (calls, failed int) {
	const table, size = 4, 24
	faults := &judge.Injector{Plan: plan}
	l := faultyLog{&testLog{first: map[checkpoint.Hash]uint64{}}, t, judge.New()}
	l.config = Config{Dir: t.TempDir(), TableSize: table, onDisk: faults.Do, Leaves: func(from, to uint64) (leaves []checkpoint.Hash, err error) {
		err = faults.Do(func() (err error) { leaves, err = l.read(from, to); return err })
		return leaves, err
	}}
	l.restart()
	for next := 0; next < size; next += table {
		l.submit(naivetree.Range(max(next-1, 0), next+table)...)
	}
	flipLastByte(t, l.currentRuns()[0].path)
	l.submit(naivetree.Leaf(0))
	l.restart()
	l.submit(naivetree.Leaf(size - 1))
	l.Close()
	must(t, os.RemoveAll(l.Dir))
	l.restart()
	calls, failed = faults.End()
	l.submit(naivetree.Range(0, size+1)...)
	l.Close()
	if err := l.promises.Verdict(l.leaves); err != nil || len(l.leaves) != size+1 {
		t.Fatalf("%+v: %d leaves: %v", plan, len(l.leaves), err)
	}
	return calls, failed
}

func TestFaultInEachIndexCall(t *testing.T) {
	t.Parallel()
	calls, _ := runPlan(t, nil)
	var runs, injected int
	for i, plan := range judge.Plans(calls, 6, 30) {
		if i%judge.Scale(3, 1) > 0 {
			continue // each run waits for some thirty syncs
		}
		runs++
		_, failed := runPlan(t, plan)
		if injected += failed; failed == 0 {
			t.Errorf("%+v was never reached", plan)
		}
	}
	t.Logf("%d calls, %d runs, %d failures injected", calls, runs, injected)
}
