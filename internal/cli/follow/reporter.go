package follow

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/internal/cli/submit"
)

// reporter reports each fault once, however often the file or chain is submitted.
type reporter struct {
	report func(submit.Outcome)
	// caughtUp ends the reports of what the log held already.
	caughtUp bool
	reported map[fault]bool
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

func newReporter(report func(submit.Outcome)) *reporter {
	return &reporter{report: report, reported: map[fault]bool{}, gaps: map[string]gap{}}
}

func (r *reporter) add(o submit.Outcome) {
	switch {
	case o.Chain != nil:
		r.addChain(o)
	case o.Err != nil:
		r.once(fault{name: o.Path, cause: o.Err.Error()}, o)
	case o.State == submit.PassedOver:
		r.once(fault{name: o.Path}, o)
	case o.State == submit.Logged || o.Slotted || o.Entered || !r.caughtUp:
		r.report(o)
	case o.Warning != nil:
		r.once(fault{name: o.Path, cause: o.Warning.Error()}, o)
	}
}

func (r *reporter) addChain(o submit.Outcome) {
	if o.Chain.Added > 0 {
		r.report(submit.Outcome{Path: o.Path, State: submit.Logged, Chain: o.Chain})
	} else if o.Chain.Entered > 0 || o.Err == nil && !r.caughtUp {
		r.report(submit.Outcome{Path: o.Path, State: submit.Known, Chain: o.Chain})
	}
	held, isHeld := r.gaps[o.Chain.ID]
	delete(r.gaps, o.Chain.ID)
	switch {
	case errors.Is(o.Err, submit.ErrMissing):
		if !isHeld || held.outcome.Chain.Stopped != o.Chain.Stopped {
			held.since = time.Now()
		}
		r.gaps[o.Chain.ID] = gap{o, held.since}
	case o.Err != nil && o.Chain.IsLines():
		r.once(fault{name: o.Chain.ID, position: o.Chain.Stopped}, o)
	case o.Err != nil:
		// The reader never forgets a receipt, or deleting one would hide a second history.
		o.Err = fmt.Errorf("%w. Nothing more of this chain is logged: start this command again once any stray file is removed, or if the issuer has a new key", o.Err)
		r.once(fault{name: o.Chain.ID, position: o.Chain.Stopped}, o)
	}
}

// reportGaps reports the gaps that have stayed open for at least age.
func (r *reporter) reportGaps(age time.Duration) {
	for _, id := range slices.Sorted(maps.Keys(r.gaps)) {
		if held := r.gaps[id]; time.Since(held.since) >= age {
			r.once(fault{name: id, cause: "gap", position: held.outcome.Chain.Stopped}, held.outcome)
			delete(r.gaps, id)
		}
	}
}

func (r *reporter) once(f fault, o submit.Outcome) {
	if !r.reported[f] {
		r.reported[f] = true
		r.report(o)
	}
}
