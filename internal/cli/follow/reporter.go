package follow

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
)

// A refused chain that still grows is reported again after a pause, which doubles up to maxRepeatPause.
const (
	firstRepeatPause = 2 * time.Second
	maxRepeatPause   = 10 * time.Minute
)

// reporter reports each fault once, however often the file or chain is submitted, and again only as a chain grows.
type reporter struct {
	report func(submit.Outcome)
	status *Status
	// caughtUp ends the reports of what the log held already.
	caughtUp bool
	// said has what was said of each file for good, and failing what holds only until it is logged or gone.
	said, failing map[remark]bool
	// anomalies has the present fault of each refused chain.
	anomalies map[chainName]*anomaly
}

type remark struct{ path, text string }

type chainName struct {
	id  string
	key checkpoint.Hash
}

type anomaly struct {
	outcome submit.Outcome
	// pending says that outcome is still to be reported, at due or later.
	pending bool
	due     time.Time
	// pause is zero until the first report.
	pause time.Duration
}

func newReporter(report func(submit.Outcome), status *Status) *reporter {
	return &reporter{report: report, status: status, said: map[remark]bool{}, failing: map[remark]bool{}, anomalies: map[chainName]*anomaly{}}
}

func (r *reporter) add(o submit.Outcome, now time.Time) {
	switch {
	case o.Chain != nil:
		r.addChain(o, now)
	case o.Err != nil && o.InLog:
		r.once(r.said, o.Err.Error(), o)
	case o.Err != nil:
		r.once(r.failing, o.Err.Error(), o)
	case o.State == submit.PassedOver:
		r.once(r.said, "", o)
	case o.State == submit.Logged || o.Slotted || o.Entered || !r.caughtUp:
		if r.report(o); o.State == submit.Logged {
			r.status.logged.Inc()
		}
	case o.Warning != nil:
		r.once(r.said, o.Warning.Error(), o)
	}
}

func (r *reporter) addChain(o submit.Outcome, now time.Time) {
	r.status.logged.Add(float64(o.Chain.Added))
	r.status.unslotted.Add(float64(o.Chain.Unslotted))
	if o.Chain.IsLines() {
		o.Warning = nil // a half-written line is no news here
	}
	if o.Chain.Added > 0 {
		r.report(submit.Outcome{Path: o.Path, State: submit.Logged, Chain: o.Chain, Warning: o.Warning})
	} else if o.Chain.Entered > 0 || o.Err == nil && !r.caughtUp {
		r.report(submit.Outcome{Path: o.Path, State: submit.Known, Chain: o.Chain, Warning: o.Warning})
	}
	if o.Warning != nil {
		r.status.anomalies.Inc()
	}
	name := chainName{o.Chain.ID, o.Chain.Key}
	refusal := submit.Outcome{Path: o.Path, State: o.State, Err: o.Err, Chain: o.Chain} // without the receipts
	switch known := r.anomalies[name]; {
	case o.Err == nil:
		delete(r.anomalies, name)
	case known == nil || known.outcome.Chain.Stopped != o.Chain.Stopped || known.outcome.Chain.Faults != o.Chain.Faults:
		if errors.Is(o.Err, submit.ErrMissing) { // files may come out of order
			r.anomalies[name] = &anomaly{outcome: refusal, pending: true, due: now.Add(settleTime)}
		} else {
			r.anomalies[name] = &anomaly{outcome: refusal, pending: true}
		}
	case o.Chain.Length > known.outcome.Chain.Length:
		if known.outcome, known.pending = refusal, true; known.pause > 0 {
			r.status.anomalies.Inc()
		}
	}
}

// reportAnomalies reports those that are due by now, or all that are pending.
func (r *reporter) reportAnomalies(now time.Time, all bool) {
	var due []*anomaly
	for a := range maps.Values(r.anomalies) {
		if a.pending && (all || !a.due.After(now)) {
			due = append(due, a)
		}
	}
	slices.SortFunc(due, func(a, b *anomaly) int { return cmp.Compare(a.outcome.Chain.ID, b.outcome.Chain.ID) })
	for _, a := range due {
		if a.pause == 0 {
			r.status.anomalies.Inc()
		}
		a.pause = min(max(2*a.pause, firstRepeatPause), maxRepeatPause)
		a.pending, a.due = false, now.Add(a.pause)
		r.report(a.outcome)
	}
}

func (r *reporter) once(seen map[remark]bool, text string, o submit.Outcome) {
	if seen[remark{o.Path, text}] {
		return
	}
	if seen[remark{o.Path, text}] = true; o.Err != nil {
		r.status.anomalies.Inc()
	}
	r.report(o)
}
