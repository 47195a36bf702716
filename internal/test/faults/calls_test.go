package faults

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/tlog"
)

// faultyStore fails calls by a plan. An Update counts twice: where it begins and where it commits.
type faultyStore struct {
	storage.Store
	faults *judge.Injector
}

type changeFunc = func(context.Context, *storage.State) (*storage.Change, error)

func (s faultyStore) Update(ctx context.Context, change changeFunc) error {
	if err := s.faults.Do(func() error { return nil }); err != nil {
		return err
	}
	var reported error
	err := s.Store.Update(ctx, func(ctx context.Context, state *storage.State) (applied *storage.Change, err error) {
		proposed, err := change(ctx, state)
		if err == nil {
			reported = s.faults.Do(func() error { applied = proposed; return nil })
		}
		return applied, err
	})
	return errors.Join(err, reported)
}

func read[Result any](s faultyStore, call func() (Result, error)) (result Result, err error) {
	err = s.faults.Do(func() (err error) { result, err = call(); return err })
	return result, err
}

func (s faultyStore) State(ctx context.Context) (*storage.State, error) {
	return read(s, func() (*storage.State, error) { return s.Store.State(ctx) })
}

func (s faultyStore) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	return read(s, func() ([]checkpoint.Hash, error) { return s.Store.ReadTile(ctx, id) })
}

func (s faultyStore) Find(ctx context.Context, hashes []checkpoint.Hash) ([]uint64, error) {
	return read(s, func() ([]uint64, error) { return s.Store.Find(ctx, hashes) })
}

func (s faultyStore) Records(ctx context.Context, kind string, from uint64, limit int) ([]storage.Record, error) {
	return read(s, func() ([]storage.Record, error) { return s.Store.Records(ctx, kind, from, limit) })
}

func (s faultyStore) LastRecord(ctx context.Context, kind string) (*storage.Record, error) {
	return read(s, func() (*storage.Record, error) { return s.Store.LastRecord(ctx, kind) })
}

var trailID = naivetree.Leaf(-3)

// life is a log's creation, appends that fill a tile, a slot, a trail, a restart, reads and a rotation.
func (s *subject) life() []func() error {
	ctx, slot, next := s.t.Context(), naivetree.Leaf(-1), checkpoint.GenerateKey()
	open := func() error {
		err := s.open()
		if err != nil && !errors.Is(err, judge.ErrInjected) && s.config.Key != next {
			s.config.Key = next // a handover that was reported as failed has taken effect
			err = s.open()
		}
		return err
	}
	// One leaf is new to the log, and two only to the trail.
	enter := func() error {
		return s.appendEntries(tlog.Entry{Leaf: naivetree.Leaf(-4), Trail: &trailID}, tlog.Entry{Leaf: naivetree.Leaf(0), Trail: &trailID},
			tlog.Entry{Leaf: naivetree.Leaf(-2), Slot: &slot, Trail: &trailID})
	}
	return []func() error{
		open,
		func() error { return s.append(naivetree.Range(0, 3)...) },
		func() error { return s.appendEntries(tlog.Entry{Leaf: naivetree.Leaf(-2), Slot: &slot}) },
		func() error { return s.append(naivetree.Range(2, 260)...) },
		enter,
		open,
		enter,
		func() error { return s.appendEntries(tlog.Entry{Leaf: naivetree.Leaf(-2), Slot: &slot}) },
		func() error { return s.lookup(naivetree.Range(258, 262)...) },
		func() error {
			kept, err := s.log.View().History(ctx, 0, 10)
			for _, head := range kept {
				s.promises.Signed(head.Tree)
			}
			return err
		},
		func() error {
			if s.log.Keys().Current == next.Public() {
				return nil
			}
			// As in logd: the overlap may find that a handover reported as failed has taken effect.
			if err := s.log.Overlap(ctx, next); err != nil || s.log.Keys().Current == next.Public() {
				return err
			}
			return s.log.HandOver(ctx)
		},
		func() error { return s.append(naivetree.Range(260, 263)...) },
		open,
	}
}

// live repeats each step until it succeeds. Between tries another leaf gets in first,
// so that a head signed for a lost commit would be contradicted.
func (s *subject) live(restart bool) error {
	steps := s.life()
	for i, step := range steps {
		for try := 0; ; try++ {
			err := step()
			if err == nil {
				break
			}
			if !errors.Is(err, judge.ErrInjected) || try > 5 {
				return fmt.Errorf("step %d: %w", i, err)
			}
			if s.log == nil {
				continue
			}
			s.head()
			for restart && err != nil {
				if err = steps[0](); err != nil && !errors.Is(err, judge.ErrInjected) {
					return fmt.Errorf("the start after step %d: %w", i, err)
				}
			}
			// Whatever these fail to do, the step's next try or the judge shows.
			_ = s.appendEntries(tlog.Entry{Leaf: naivetree.Leaf(1000*i + try + 1000), Trail: &trailID})
			_ = s.lookup(naivetree.Range(0, 263)...)
		}
		time.Sleep(2 * time.Second) // so that a time that goes back differs from the last
		s.head()
	}
	return nil
}

// runPlan is on simulated time, so that each run makes the same calls up to its first fault.
func runPlan(t *testing.T, plan judge.Plan, restart bool) (calls, failed int) {
	onSimulatedTime(t, func(t *testing.T) {
		s, faults := newSubject(t), &judge.Injector{Plan: plan}
		s.wrap = func(store storage.Store) storage.Store { return faultyStore{store, faults} }
		err := s.live(restart)
		calls, failed = faults.End()
		if err == nil {
			err = s.verdict()
		}
		if err != nil {
			t.Fatalf("%+v, restart %v: %v", plan, restart, err)
		}
		if len(plan) > 0 && failed == 0 {
			t.Errorf("%+v was never reached", plan)
		}
	})
	return calls, failed
}

func TestFaultInEachStoreCall(t *testing.T) {
	t.Parallel()
	calls, _ := runPlan(t, nil, false)
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			t.Parallel()
			var runs, injected int
			for i, plan := range judge.Plans(calls, 12, 30) {
				if judge.Long() || restart == (i%3 == 0) {
					_, failed := runPlan(t, plan, restart)
					runs, injected = runs+1, injected+failed
				}
			}
			if t.Logf("%d calls, %d runs, %d failures injected", calls, runs, injected); injected <= runs {
				t.Error("no fault was reached during a recovery")
			}
		})
	}
}

func TestFaultInTheFirstCommitOfARunServesNoOlderHead(t *testing.T) {
	inMidMonth(t, func(t *testing.T) {
		s := newSubject(t)
		check(t, s.open())
		time.Sleep(time.Minute)
		s.head()
		// Each run fails a later call, up to the commit itself.
		var refused int
		for call, failed := 0, true; failed; call++ {
			faults := &judge.Injector{Plan: judge.Plan{{Call: call}}}
			s.wrap = func(store storage.Store) storage.Store { return faultyStore{store, faults} }
			if s.open() == nil {
				if failed = s.append(naivetree.Leaf(call)) != nil; failed {
					refused++
				}
				s.head()
			}
			if _, injected := faults.End(); failed != (injected > 0) {
				t.Fatalf("with call %d failing, %d faults were reached and the run's failure is %v", call, injected, failed)
			}
		}
		if refused == 0 {
			t.Error("no commit was failed")
		}
		check(t, s.verdict())
	})
}
