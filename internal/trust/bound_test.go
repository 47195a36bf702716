package trust_test

import (
	"slices"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// headAt is a head of that size, signed some minutes after noon.
func headAt(size int, after time.Duration, by minutes) checkpoint.SignedHead {
	return cosigned(errtest.Must(keyA.Sign(checkpoint.Head{LogID: logID, Tree: honest[:size].Tree(), Time: noon.Add(after * time.Minute)})), by)
}

func TestWhereNoonLiesAmongTheLeaves(t *testing.T) {
	type heads = []checkpoint.SignedHead
	type sizes struct{ before, after uint64 }
	const open = trust.Unbounded
	now := noon.Add(time.Hour)
	quorum := errtest.Must(trust.NewQuorum(twoOfThree(), nil, func() time.Time { return now }))
	early, late := minutes{0: -9, 1: -9}, minutes{0: 9, 1: 9}
	superseded, undated := headAt(3, 9, late), headAt(3, 9, late)
	superseded.Superseded, undated.Time = true, time.Time{}
	for name, test := range map[string]struct {
		heads            heads
		byLog, byWitness sizes
	}{
		"no heads":                     {nil, sizes{0, open}, sizes{0, open}},
		"one tree on both sides":       {heads{headAt(1, -20, early), headAt(3, -9, early), headAt(3, 9, late), headAt(5, 9, late)}, sizes{3, 3}, sizes{3, 3}},
		"a margin":                     {heads{headAt(3, -9, early), headAt(5, 9, late)}, sizes{3, 5}, sizes{3, 5}},
		"noon itself is after":         {heads{headAt(3, 0, minutes{0: 0, 1: 0})}, sizes{0, 3}, sizes{0, 3}},
		"the empty tree":               {heads{headAt(0, 9, late), headAt(2, 9, late)}, sizes{0, 0}, sizes{0, 0}},
		"only a stale head":            {heads{headAt(3, -9, early)}, sizes{3, open}, sizes{3, open}},
		"a superseded head":            {heads{superseded, headAt(5, 9, late)}, sizes{0, 5}, sizes{0, 5}},
		"a checkpoint alone":           {heads{undated}, sizes{0, open}, sizes{0, open}},
		"a head from the future":       {heads{headAt(3, 70, late)}, sizes{0, open}, sizes{0, open}},
		"the log backdates":            {heads{headAt(3, -9, early), headAt(5, -1, late), headAt(5, 9, late)}, sizes{5, 5}, sizes{3, 5}},
		"the log postdates":            {heads{headAt(3, 9, early), headAt(5, 9, late)}, sizes{0, 3}, sizes{3, 5}},
		"one witness backdates":        {heads{headAt(3, -9, early), headAt(5, 9, minutes{0: 9, 1: 9, 2: -9})}, sizes{3, 5}, sizes{3, 5}},
		"one witness postdates":        {heads{headAt(3, 9, minutes{0: -9, 1: -9, 2: 9}), headAt(5, 9, late)}, sizes{0, 3}, sizes{3, 5}},
		"witnesses that catch up":      {heads{headAt(3, -9, late), headAt(5, 9, late)}, sizes{3, 5}, sizes{0, 5}},
		"cosignatures from the future": {heads{headAt(3, 9, minutes{0: 9, 1: 70})}, sizes{0, 3}, sizes{0, open}},
		"a quorum over several trees":  {heads{headAt(2, -9, minutes{0: -9}), headAt(3, -9, minutes{1: -9}), headAt(4, 9, minutes{0: 9}), headAt(5, 9, minutes{2: 9})}, sizes{3, 4}, sizes{2, 5}},
		"times that contradict":        {heads{headAt(5, -9, early), headAt(3, 9, late)}, sizes{0, open}, sizes{0, open}},
	} {
		for range 2 {
			slices.Reverse(test.heads)
			for by, want := range map[*trust.Quorum]sizes{nil: test.byLog, quorum: test.byWitness} {
				got := trust.BoundOf(noon, test.heads, by, now)
				if (sizes{got.Before, got.After}) != want || got.AfterTime.IsZero() != (want.after == open) ||
					!got.BeforeTime.Before(noon) || want.after != open && got.AfterTime.Before(noon) {
					t.Errorf("%s, with witnesses %t: got %+v, want %v", name, by != nil, got, want)
				}
				for _, head := range test.heads {
					alone := trust.BoundOf(noon, heads{head}, by, now)
					if by.Precedes(head, noon) == alone.BeforeTime.IsZero() || by.Follows(head, noon, now) == alone.AfterTime.IsZero() {
						t.Errorf("%s, with witnesses %t: Precedes or Follows differs from %+v", name, by != nil, alone)
					}
				}
			}
		}
	}
}

func TestACosignatureIsOnNeitherSideOfATimeInItsOwnSecond(t *testing.T) {
	quorum := errtest.Must(trust.NewQuorum(twoOfThree(), nil, atNoon))
	heads := []checkpoint.SignedHead{headAt(3, 1, minutes{0: 0, 1: 0})}
	if got := trust.BoundOf(noon.Add(time.Second/2), heads, quorum, noon); got.Before != 0 || got.After != trust.Unbounded {
		t.Errorf("got %+v", got)
	}
	if got := trust.BoundOf(noon.Add(time.Second), heads, quorum, noon); got.Before != 3 {
		t.Errorf("a second later: got %+v", got)
	}
}
