package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
)

// Values of a [Scope]'s MaxAge.
const (
	DefaultMaxAge = 10 * time.Minute
	// AnyAge also accepts a pack that the log has outgrown.
	AnyAge time.Duration = math.MaxInt64
)

// Scope says which question is asked of a set of receipts. The zero value asks
// that each is in the log, and that each chain is whole.
type Scope struct {
	// Slice asks only that a chain's receipts are logged, each in its slot if it
	// has one. So does a file of one receipt that is named alone.
	Slice bool
	// Complete also asks that each leaf from From up to To belongs to a given receipt.
	Complete bool
	From     uint64
	// To, if not nil, is the size of the log as of which absence is judged. It
	// fixes the moment, so MaxAge does not apply.
	To *uint64
	// Scan reads every leaf from the log's tiles, and trusts no lookup.
	Scan bool
	// MaxAge is how old the head may be that shows an absence; 0 means 10 minutes,
	// or for a pack any age.
	MaxAge time.Duration
}

func (s Scope) validate(online bool) error {
	switch {
	case s.Slice && (s.Complete || s.To != nil):
		return errors.New("a slice claims no completeness: leave out --slice, or --complete and --to")
	case s.From > 0 && !s.Complete:
		return errors.New("--from says where --complete starts: give both")
	case s.To != nil && s.From > *s.To:
		return fmt.Errorf("--from %d lies after --to %d", s.From, *s.To)
	case s.MaxAge < 0:
		return errors.New("the greatest age must not be negative")
	case !online && (s.Complete || s.To != nil || s.Scan || s.MaxAge != 0):
		return errors.New("--complete, --to, --scan and --max-age need the log's leaves: give --log-url, or verify a pack")
	}
	return nil
}

// Moment is when an absence held. It says nothing of what was logged later.
type Moment struct {
	Size uint64
	// Time is the log's word or, if Witnessed, that of a quorum. It is zero when
	// the verifier chose Size.
	Time      time.Time
	Witnessed bool
}

// String gives the moment as it follows "as of".
func (m Moment) String() string {
	switch {
	case m.Time.IsZero():
		return fmt.Sprintf("size %d, as chosen", m.Size)
	case m.Witnessed:
		return fmt.Sprintf("size %d, time %s by the witnesses", m.Size, stamp(m.Time))
	}
	return fmt.Sprintf("size %d, time %s by the log", m.Size, stamp(m.Time))
}

// prepareAbsence comes before the log is asked for an absence. Once the witnesses
// are heard, the client refuses a head that is smaller than one they have seen.
func (l *namedLog) prepareAbsence(ctx context.Context) error {
	if l.pack != nil || l.prepared {
		return nil
	}
	l.prepared, l.stopped = true, l.client.Stopped(ctx)
	if len(l.panel.urls) == 0 && !l.needsWitnesses() {
		return nil
	}
	var least uint64
	if l.scope.To != nil {
		least = *l.scope.To
	}
	for deadline := time.Now().Add(quorum.Patience); ; {
		err := l.panel.ask(ctx, l.client)
		if err != nil || !l.needsWitnesses() || !l.lastQuorum(least, math.MaxUint64).IsZero() {
			return err
		}
		if l.panel.waited = l.panel.waited || time.Now().After(deadline); l.panel.waited {
			return nil
		}
		select {
		case <-time.After(quorum.Pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// momentOf returns the moment that head stands for, or why it cannot show an absence.
func (l *namedLog) momentOf(head checkpoint.SignedHead) (Moment, error) {
	if to := l.scope.To; to != nil {
		if *to > head.Tree.Size {
			return Moment{}, fmt.Errorf("--to is %d, but the log shows only %d leaves", *to, head.Tree.Size)
		}
		// Leaves that no quorum has cosigned may be another history's, made up to fill the range.
		if l.pack == nil && l.needsWitnesses() && *to > 0 && l.lastQuorum(*to, head.Tree.Size).IsZero() {
			return Moment{}, fmt.Errorf("no quorum of witnesses has cosigned the log's first %d leaves%s", *to, l.panel.excuses())
		}
		return Moment{Size: *to}, nil
	}
	if l.pack != nil {
		return l.pack.moment, l.pack.unchosen(l.scope)
	}
	if l.stopped {
		return Moment{}, errors.New("the log has stopped signing, and may have lost leaves: GET ready says why. To judge the leaves that it has, give --scan and --to")
	}
	moment, whose := Moment{Size: head.Tree.Size, Time: head.Time}, "the log's newest head"
	if l.needsWitnesses() {
		moment.Time, moment.Witnessed, whose = l.lastQuorum(0, head.Tree.Size), true, "the newest quorum of cosignatures"
	}
	maxAge := cmp.Or(l.scope.MaxAge, DefaultMaxAge)
	switch {
	case moment.Time.IsZero() && moment.Witnessed:
		return moment, fmt.Errorf("no quorum of witnesses says how large the log is%s", l.panel.excuses())
	case !quorum.Believable(moment.Time):
		return moment, errors.New("the log's newest head has no time, or one from the future: check this machine's clock")
	case time.Since(moment.Time) > maxAge:
		return moment, fmt.Errorf("%s (%v) is %s old, and --max-age allows %v: an old head would hide whatever was logged since",
			whose, moment, span(time.Now().Truncate(time.Second), moment.Time.Truncate(time.Second)), maxAge)
	}
	return moment, nil
}

// lastQuorum returns the latest time at which a quorum had seen from least to most leaves.
func (l *namedLog) lastQuorum(least, most uint64) time.Time {
	latest := make([]time.Time, len(l.rule.Policy.Witnesses))
	for _, head := range l.panel.heads {
		for i, at := range l.rule.Votes(head.Checkpoint) {
			if head.Tree.Size >= least && head.Tree.Size <= most && quorum.Believable(at) && at.After(latest[i]) {
				latest[i] = at
			}
		}
	}
	for _, at := range slices.Backward(slices.SortedFunc(slices.Values(latest), time.Time.Compare)) {
		if l.rule.Policy.Met(func(i int) bool { return !latest[i].Before(at) }) {
			return at
		}
	}
	return time.Time{}
}

// errGrew is no failure, since a live issuer causes it, and no pass, since a log that shows an old head does too.
func (l *namedLog) errGrew(what string) error {
	return fmt.Errorf("%s only after this run began, at size %d. Run it again or, if the issuer is still at work, give --to %[2]d", what, l.began)
}
