package trust_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/trust"
)

var (
	noon      = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	witnesses = []*checkpoint.PrivateKey{keyB, keyC, keyD}
)

func atNoon() time.Time { return noon }

func witnessName(i int) string { return fmt.Sprint("w", i) }

func twoOfThree() *checkpoint.Policy {
	var listed []checkpoint.PolicyWitness
	for i, key := range witnesses {
		listed = append(listed, checkpoint.PolicyWitness{Name: witnessName(i), Key: errtest.Must(key.Public().WitnessKey(witnessName(i)))})
	}
	return checkpoint.MajorityOf(listed...)
}

// minutes says which witnesses cosign, and how long after noon.
type minutes map[int]time.Duration

func cosigned(head checkpoint.SignedHead, by minutes) checkpoint.SignedHead {
	for i, after := range by {
		head.Checkpoint += checkpoint.Note(errtest.Must(witnesses[i].Cosign(witnessName(i), head.Checkpoint, noon.Add(after*time.Minute))).Line)
	}
	return head
}

func TestWhichCosignaturesCount(t *testing.T) {
	head := sign(keyA, honest)
	overlap := errtest.Must(keyB.AlsoSign(head))
	for name, test := range map[string]struct {
		head     checkpoint.SignedHead
		excluded []checkpoint.PublicKey
		count    int
	}{
		"none":                    {head, nil, 0},
		"two":                     {cosigned(head, minutes{0: -9, 1: 0}), nil, 2},
		"one witness twice":       {cosigned(cosigned(head, minutes{0: -9}), minutes{0: 0}), nil, 1},
		"a clock a little ahead":  {cosigned(head, minutes{0: 5, 1: 0}), nil, 2},
		"one from the future":     {cosigned(head, minutes{0: 6, 1: 0}), nil, 1},
		"one by an excluded key":  {cosigned(head, minutes{0: 0, 1: 0}), []checkpoint.PublicKey{keyB.Public()}, 1},
		"one by the next log key": {cosigned(overlap, minutes{0: 0, 1: 0}), nil, 1},
		"others in an overlap":    {cosigned(overlap, minutes{1: 0, 2: 0}), nil, 2},
	} {
		whole := errtest.Must(trust.NewQuorum(twoOfThree(), nil, atNoon))
		whole.On(test.head.Checkpoint) // what it remembers must not outlive an exclusion
		for _, quorum := range []*trust.Quorum{whole.Excluding(test.excluded...), errtest.Must(trust.NewQuorum(twoOfThree(), test.excluded, atNoon))} {
			found := quorum.On(test.head.Checkpoint)
			last := quorum.LastMet([]checkpoint.SignedHead{test.head}, 0, math.MaxUint64)
			if met := test.count >= 2; quorum.Count(found) != test.count || quorum.Met(found) != met || quorum.FirstMet(found).IsZero() == met || last.IsZero() == met {
				t.Errorf("%s: %s", name, quorum.Describe(found))
			}
		}
		if trust.AnyOf(whole.Keys(), test.excluded, atNoon).MetBy(test.head.Checkpoint) != (test.count > 0) {
			t.Errorf("%s: wrong without a policy", name)
		}
	}
}

func TestAPolicyThatNeedsAnExcludedKeyIsRefused(t *testing.T) {
	_, err := trust.NewQuorum(twoOfThree(), []checkpoint.PublicKey{keyB.Public(), keyD.Public()}, atNoon)
	if err == nil || !strings.Contains(err.Error(), "needs w0, w2") {
		t.Errorf("got %v", err)
	}
}

func TestOneWitnessMovesNoQuorumsTime(t *testing.T) {
	quorum := errtest.Must(trust.NewQuorum(twoOfThree(), nil, atNoon))
	heads := []checkpoint.SignedHead{
		cosigned(sign(keyA, honest[:5]), minutes{0: -900}),
		cosigned(sign(keyA, honest[:6]), minutes{1: -30, 2: -20}),
		cosigned(sign(keyA, honest[:7]), minutes{0: -1, 1: -10}),
		cosigned(sign(keyA, honest[:8]), minutes{1: 60}),
	}
	for _, test := range []struct {
		least, most uint64
		first, last time.Duration
	}{{0, 8, -30, -10}, {6, 8, -20, -10}, {0, 6, -30, -30}, {7, 8, -1, -10}} {
		first, last := quorum.FirstMet(quorum.Covering(heads, test.least, test.most)), quorum.LastMet(heads, test.least, test.most)
		if first.Sub(noon) != test.first*time.Minute || last.Sub(noon) != test.last*time.Minute {
			t.Errorf("sizes %d to %d: first met at %v, and last at %v", test.least, test.most, first, last)
		}
	}
}

func TestMergeTakesOnlyWhatCounts(t *testing.T) {
	quorum, head := errtest.Must(trust.NewQuorum(twoOfThree(), nil, atNoon)), sign(keyA, honest)
	merged := quorum.Merge(cosigned(head, minutes{0: -2}).Checkpoint, cosigned(head, minutes{0: -1, 1: -1, 2: 60}).Checkpoint)
	if want := cosigned(cosigned(head, minutes{0: -2}), minutes{1: -1}).Checkpoint; merged != want {
		t.Errorf("got\n%s\nwant\n%s", merged, want)
	}
}

func TestAWaiterWaitsInVainOnlyOnce(t *testing.T) {
	clock, asked := clocktest.At(noon), 0
	waiter, ask := trust.Waiter{Clock: clock}, func() error { asked++; return nil }
	if err := waiter.Await(t.Context(), func() bool { return asked == 3 }, ask); err != nil || asked != 3 {
		t.Fatalf("asked %d times, %v", asked, err)
	}
	broken := errors.New("broken")
	if err := waiter.Await(t.Context(), func() bool { return false }, func() error { return broken }); !errors.Is(err, broken) {
		t.Fatalf("got %v", err)
	}
	before := clock.Elapsed()
	for range 2 {
		if err := waiter.Await(t.Context(), func() bool { return false }, ask); err != nil || clock.Elapsed()-before != trust.QuorumWait {
			t.Errorf("waited %v, %v", clock.Elapsed()-before, err)
		}
	}
}
