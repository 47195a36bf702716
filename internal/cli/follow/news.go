package follow

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/internal/cli/submit"
)

// news reports each fault once, however often the file or chain is submitted.
type news struct {
	report func(submit.Outcome)
	// caughtUp ends the reports of what the log held already.
	caughtUp bool
	told     map[fault]bool
	// gaps are held back, by chain id, since files may come out of order.
	gaps map[string]gap
}

// fault is a chain and the position at which it is refused, or a file and what is wrong with it.
type fault struct {
	name, cause string
	position    uint64
}

type gap struct {
	outcome submit.Outcome
	since   time.Time
}

func newNews(report func(submit.Outcome)) *news {
	return &news{report: report, told: map[fault]bool{}, gaps: map[string]gap{}}
}

func (n *news) add(o submit.Outcome) {
	switch {
	case o.Chain != nil:
		n.addChain(o)
	case o.Err != nil:
		n.tell(fault{name: o.Path, cause: o.Err.Error()}, o)
	case o.State == submit.Logged || !n.caughtUp:
		n.report(o)
	case o.Warning != nil:
		n.tell(fault{name: o.Path, cause: o.Warning.Error()}, o)
	}
}

func (n *news) addChain(o submit.Outcome) {
	if o.Chain.Added > 0 {
		n.report(submit.Outcome{Path: o.Path, State: submit.Logged, Chain: o.Chain})
	} else if o.Err == nil && !n.caughtUp {
		n.report(o)
	}
	held, isHeld := n.gaps[o.Chain.ID]
	delete(n.gaps, o.Chain.ID)
	switch {
	case errors.Is(o.Err, submit.ErrMissing):
		if !isHeld || held.outcome.Chain.Stopped != o.Chain.Stopped {
			held.since = time.Now()
		}
		n.gaps[o.Chain.ID] = gap{o, held.since}
	case o.Err != nil:
		// The reader never forgets a receipt, or deleting one would hide a second history.
		o.Err = fmt.Errorf("%w. Nothing more of this chain is logged: start this command again once any stray file is removed, or if the issuer has a new key", o.Err)
		n.tell(fault{name: o.Chain.ID, position: o.Chain.Stopped}, o)
	}
}

// release reports the gaps that have stayed open for at least age.
func (n *news) release(age time.Duration) {
	for _, id := range slices.Sorted(maps.Keys(n.gaps)) {
		if held := n.gaps[id]; time.Since(held.since) >= age {
			n.tell(fault{name: id, cause: "gap", position: held.outcome.Chain.Stopped}, held.outcome)
			delete(n.gaps, id)
		}
	}
}

func (n *news) tell(f fault, o submit.Outcome) {
	if !n.told[f] {
		n.told[f] = true
		n.report(o)
	}
}
