package judge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestEachBrokenPromiseIsCaught(t *testing.T) {
	leaves := naivetree.Range(0, 5)
	for want, say := range map[string]func(*judge.Judge){
		"acknowledged at 5":               func(j *judge.Judge) { j.Acknowledged(naivetree.Leaf(9), 5) },
		"acknowledged at 2":               func(j *judge.Judge) { j.Acknowledged(leaves[1], 2) },
		"index 7 and then 1":              func(j *judge.Judge) { j.Acknowledged(leaves[1], 7); j.Acknowledged(leaves[1], 1) },
		"absent at size 4":                func(j *judge.Judge) { j.Absent(leaves[3], 4); j.Absent(leaves[3], 1) },
		"log signed":                      func(j *judge.Judge) { j.Dated("log", time.Unix(1, 0)) },
		"size 6 was signed":               func(j *judge.Judge) { j.Signed(naivetree.Range(0, 6).Tree()) },
		"size 3 is not in the final tree": func(j *judge.Judge) { j.Signed(naivetree.Range(1, 4).Tree()) },
		"not the empty tree":              func(j *judge.Judge) { j.Signed(checkpoint.Tree{}) },
		"two roots":                       func(j *judge.Judge) { j.Signed(naivetree.Range(1, 4).Tree()); j.Signed(leaves[:3].Tree()) },
	} {
		j := judge.New()
		j.Acknowledged(leaves[4], 4)
		j.Signed(leaves.Tree())
		j.Signed(checkpoint.EmptyTree())
		j.Absent(leaves[3], 3)
		j.Dated("log", time.Unix(2, 0))
		if err := j.Verdict(leaves); err != nil {
			t.Fatal(err)
		}
		say(j)
		if err := j.Verdict(leaves); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if judge.New().Verdict(append(leaves, leaves[0])) == nil {
		t.Error("a doubled leaf went unnoticed")
	}
}

func TestEachBrokenTrailIsCaught(t *testing.T) {
	id, a, b := naivetree.Leaf(9), naivetree.Leaf(1), naivetree.Leaf(2)
	at := func(position uint64) checkpoint.Hash {
		return checkpoint.Marker{Trail: checkpoint.TrailOf(id), Position: position}.Hash()
	}
	j := judge.New()
	j.Entered(id, a, 1)
	if err := j.Verdict(naivetree.Leaves{b, at(1), a, at(2), b}); err != nil {
		t.Fatal(err)
	}
	for want, leaves := range map[string]naivetree.Leaves{
		"position 3, where 2": {at(1), a, at(3), b},
		"position 1, where 2": {at(1), a, at(1), b},
		"2 is cut short":      {at(1), a, at(2)},
		"1 is cut short":      {at(1), at(2), a},
		"entered again":       {at(1), a, at(2), a},
		"logged again":        {at(1), a, a},
		"1, and has 2":        {at(1), b, at(2), a},
		"1, and has 0":        {a},
	} {
		if err := j.Verdict(leaves); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	j.Entered(id, a, 2)
	if err := j.Verdict(naivetree.Leaves{at(1), b, at(2), a}); err == nil || !strings.Contains(err.Error(), "position 1 and then 2") {
		t.Errorf("a position that changed: %v", err)
	}
}

func TestAPlanFailsOnlyItsCalls(t *testing.T) {
	faults := &judge.Injector{Plan: judge.Plan{{Call: 1}, {Call: 2, Applied: true}, {Call: 4}}}
	for call, want := range []struct{ applied, failed bool }{{true, false}, {false, true}, {true, true}, {true, false}} {
		applied := false
		err := faults.Do(func() error { applied = true; return nil })
		if applied != want.applied || errors.Is(err, judge.ErrInjected) != want.failed {
			t.Errorf("call %d: applied %v, with %v", call, applied, err)
		}
	}
	if calls, failed := faults.End(); calls != 4 || failed != 2 || faults.Do(func() error { return nil }) != nil {
		t.Errorf("%d of %d calls failed, or one did after the end", failed, calls)
	}
}

func TestPlansAreAllDifferent(t *testing.T) {
	const calls, recovery, sample = 5, 3, 7
	for long, want := range map[string]int{"": 2*calls + sample, "1": 2*calls + 2*calls*2*recovery} {
		t.Setenv(judge.LongEnv, long)
		different := map[string]bool{}
		for _, plan := range judge.Plans(calls, recovery, sample) {
			different[fmt.Sprint(plan)] = true
		}
		if len(different) != want {
			t.Errorf("%d different plans, want %d", len(different), want)
		}
	}
}
