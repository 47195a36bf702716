package collect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/tlog"
)

// round offers one checkpoint to every witness.
type round struct {
	view    *tlog.View
	started time.Time
	// lines are the cosignatures so far, in the order in which they came.
	lines checkpoint.Note
	// By witness: when it cosigned, and whether it is past this checkpoint.
	cosigned trust.Cosignatures
	past     []bool
	// contested says that another node has been at the witnesses since this node's last quorum.
	contested bool
	// outgrown says that the log has a larger tree, and keeps this one.
	outgrown bool
}

// maxOwed bounds what a witness that comes back is offered before the newest checkpoint.
const maxOwed = 4

func (c *Collector) newRound(view *tlog.View, now time.Time) *round {
	return &round{view: view, started: now, cosigned: make(trust.Cosignatures, len(c.members)), past: make([]bool, len(c.members))}
}

func (r *round) awaits(witness int) bool { return r.cosigned[witness].IsZero() && !r.past[witness] }

// answer is the outcome of one exchange.
type answer struct {
	member *member
	// witness is its place in the policy, or -1 if the log only remembers it. round is nil for a probe of the next key.
	witness int
	round   *round
	// peer holds the key and size as the exchange left them.
	peer        peer
	cosignature checkpoint.Cosignature
	err         error
}

func (c *Collector) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		changed := c.config.Log.Changed()
		timer.Reset(c.step(ctx, time.Now()))
		select {
		case a := <-c.answers:
			if ctx.Err() == nil {
				c.record(a)
			}
		case <-changed:
		case <-c.prompts:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

// step starts what is due, and returns how long until more may be.
func (c *Collector) step(ctx context.Context, now time.Time) time.Duration {
	if c.stopped() {
		return c.config.Refresh
	}
	c.remember(ctx)
	view := c.nextView(now)
	outgrown := c.outgrownBy(ctx, view)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.excludeLogKeys()
	c.updateBehind(now)
	if view != nil {
		c.begin(view, outgrown, now)
	}
	wait := c.config.Refresh
	waitUntil := func(at time.Time) {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
		}
	}
	waitUntil(c.round.started.Add(c.config.Refresh))
	waitUntil(later(c.restUntil, c.quorumDueAt()))
	if at, wanted := c.promptDue(); wanted {
		waitUntil(at)
	}
	for _, i := range c.quickestFirst() {
		waitUntil(c.askIfDue(ctx, i, c.members[i], now))
	}
	for _, m := range c.former {
		if !m.busy && !m.sawNoMore && !m.dueAt().After(now) {
			c.ask(ctx, answer{member: m, witness: -1, round: c.round}, "", now)
		}
		waitUntil(m.dueAt())
	}
	return wait
}

// askIfDue starts an exchange with a witness of the policy, or returns when to look at it again.
func (c *Collector) askIfDue(ctx context.Context, i int, m *member, now time.Time) (again time.Time) {
	switch {
	case m.busy && slices.Contains(c.round.past, true):
		return m.overdueAt()
	case m.url == "" || m.busy:
		return time.Time{}
	case m.dueAt().After(now):
		return m.dueAt()
	case m.askedAt.Add(sparePace).After(now) && c.quorumIsAsked():
		return m.askedAt.Add(sparePace)
	}
	if !m.probeAt.After(now) {
		if probe := c.probeFor(m); probe != "" {
			c.ask(ctx, answer{member: m, witness: i}, probe, now)
			return time.Time{}
		}
	}
	if c.round.awaits(i) {
		c.ask(ctx, answer{member: m, witness: i, round: c.roundFor(i)}, "", now)
	}
	return m.probeAt
}

func (c *Collector) ask(ctx context.Context, a answer, probe checkpoint.Note, now time.Time) {
	m, next := a.member, c.config.Log.Keys().Next
	a.peer = m.peer
	// The answer replaces nextAt, unless the collector is closed first.
	m.busy, m.askedAt, m.askedFor, m.nextAt = true, now, a.round, now.Add(m.pace())
	c.running.Go(func() {
		if e := (exchange{c.config, &a.peer}); probe == "" {
			a.cosignature, a.err = e.offer(ctx, a.round.view)
		} else if next != nil {
			a.err = e.probe(ctx, *next, probe)
		}
		c.answers <- a
	})
}

// nextView returns the view for a new round, or nil if the current one stands.
func (c *Collector) nextView(now time.Time) *tlog.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	current, view := c.round, c.config.Log.View()
	if current == nil {
		return view
	}
	if later(c.restUntil, c.quorumDueAt()).After(now) || (!c.met(current) && c.mayMeet(current, now)) {
		return nil
	}
	if view.Checkpoint != current.view.Checkpoint || now.Sub(current.started) >= c.config.Refresh {
		return view
	}
	if at, wanted := c.promptDue(); wanted && !at.After(now) {
		c.promptedAt = now
		return view
	}
	return nil
}

// promptDue returns when the round may begin that a reader waits for, if one does.
func (c *Collector) promptDue() (at time.Time, wanted bool) {
	return c.promptedAt.Add(promptInterval), c.wantedAt.After(c.round.started)
}

// outgrownBy returns the kept trees from the current round's up to that of next, which may be nil.
// They need cosignatures of now, since no witness goes back to a smaller tree.
func (c *Collector) outgrownBy(ctx context.Context, next *tlog.View) (outgrown []*tlog.View) {
	if next == nil || c.round == nil {
		return nil
	}
	for _, kept := range c.config.Log.Outgrown(c.round.view.Tree.Size, next.Tree.Size) {
		if past, err := next.Past(ctx, kept); err == nil {
			outgrown = append(outgrown, past)
		}
	}
	return outgrown
}

func (c *Collector) begin(view *tlog.View, outgrown []*tlog.View, now time.Time) {
	for _, past := range outgrown {
		owed := c.newRound(past, now)
		owed.outgrown = true
		c.owed = append(c.owed, owed)
	}
	c.owed = slices.Delete(c.owed, 0, max(0, len(c.owed)-maxOwed))
	next := c.newRound(view, now)
	next.contested = c.round != nil && c.round.contested && !c.met(c.round)
	c.round = next
}

// roundFor returns the smallest tree's round that a witness can still take part in.
// One that is seldom asked would never get to the newest that way.
func (c *Collector) roundFor(witness int) *round {
	for _, r := range c.owed {
		if m := c.members[witness]; r.awaits(witness) && m.size <= r.view.Tree.Size && m.pace() <= DefaultPace {
			return r
		}
	}
	return c.round
}

func (c *Collector) met(r *round) bool { return c.quorum.Met(r.cosigned) }

// mayMeet reports whether a round is worth waiting for. Once a witness is past
// it, the next may get its quorum without one that hangs, so that one is not awaited.
func (c *Collector) mayMeet(r *round, now time.Time) bool {
	anyPast := slices.Contains(r.past, true)
	return c.config.Policy.Met(func(i int) bool {
		switch m := c.members[i]; {
		case !r.cosigned[i].IsZero():
			return c.quorum.Counts(r.cosigned, i)
		case m.url == "" || r.past[i]:
			return false
		case m.busy:
			return !anyPast || m.overdueAt().After(now)
		default:
			return m.failure == nil
		}
	})
}

func (c *Collector) record(a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.announceProgress()
	m := a.member
	m.busy, m.took = false, a.peer.spent
	switch {
	case a.round == nil:
		m.recordProbe(a)
		return
	case a.witness >= 0:
		c.recordOffer(m, a)
	case a.err != nil:
		m.peer = a.peer
		c.failed(m, a.err)
	default:
		m.peer, m.answered = a.peer, true
	}
	m.sawNoMore = m.sawNoMore || c.sawNoMore(m, a.err)
	c.heard = true
	c.updateHold()
	c.reportQuorum()
}

func (c *Collector) announceProgress() {
	close(c.progress)
	c.progress = make(chan struct{})
}

func (c *Collector) recordOffer(m *member, a answer) {
	sameKey := func(other *member) bool { return other != m && other.key.Same(a.peer.key) }
	learnt := m.key.String() == "" && a.peer.key.String() != ""
	if learnt && slices.ContainsFunc(c.members, sameKey) {
		a.peer, a.err = m.peer, errors.New("it has another witness's key, and one key counts only once")
	}
	if m.peer = a.peer; learnt {
		c.setQuorum()
	}
	c.excludeLogKeys()
	if a.err == nil {
		a.err = c.checkCounts(a)
	}
	competing := a.round
	if a.round.outgrown {
		competing = c.round
		// A witness that refuses an old tree must still be offered the newest.
		a.round.past[a.witness] = a.err != nil && !errors.Is(a.err, remote.ErrUnreachable) && !asksToWait(a.err)
	}
	competing.contested = competing.contested || a.peer.overtaken
	switch {
	case errors.Is(a.err, errSpent):
		a.round.past[a.witness], m.answered, m.failure = true, true, nil
	case errors.Is(a.err, errPast):
		a.round.past[a.witness] = true
	case a.err != nil:
		c.failed(m, a.err)
	default:
		c.succeeded(m, a)
	}
}

// checkCounts says why a valid cosignature does not count, if it does not.
func (c *Collector) checkCounts(a answer) error {
	switch now := c.now(); {
	case c.quorum.Excludes(a.witness):
		return errors.New("its key is one of the log's own, so verifiers would not count it")
	case !checkpoint.HasCome(a.cosignature.Time, now):
		return fmt.Errorf("its clock is %v ahead of the log's, so verifiers would not count it", a.cosignature.Time.Sub(now).Round(time.Minute))
	}
	return nil
}

func (c *Collector) failed(m *member, err error) {
	wasWell, didDispute := m.failure == nil, m.disputes()
	if remote.Status(err) != remote.Status(m.failure) {
		m.failures = 0
	}
	m.answered, m.failure = true, err
	m.pause(err, time.Now(), c.lostBehindProxy(m, err))
	switch {
	case m.disputes() && !didDispute:
		c.config.Logger.Error("alarm: a witness disputes the log's history", "witness", m.name, "error", err)
	case wasWell:
		c.config.Logger.Warn("a witness did not cosign; it will be asked again", "witness", m.name, "error", err, "in", time.Until(m.dueAt()).Round(time.Second))
	}
}

func (c *Collector) succeeded(m *member, a answer) {
	if m.failure != nil {
		c.config.Logger.Info("a witness cosigns again", "witness", m.name)
	}
	m.answered, m.failure, m.failures, c.rememberDue = true, nil, 0, c.rememberDue || m.cosignedAt.IsZero()
	line := checkpoint.Note(a.cosignature.Line)
	m.cosigned, m.cosignedAt = a.round.view.SignedHead, a.cosignature.Time
	m.cosigned.Checkpoint += line
	wasMet := c.met(a.round)
	a.round.cosigned[a.witness] = a.cosignature.Time
	a.round.lines += line
	view, met := *a.round.view, c.met(a.round)
	view.Checkpoint += a.round.lines
	if c.config.Log.Cosigned(view.SignedHead, met); met {
		c.publish(a.round, view)
	}
	if met && !wasMet && !a.round.outgrown {
		c.restAfter(a.round, a.peer.roundTrip, min(m.pace(), DefaultPace))
	}
}

// publish makes a round that has its quorum the newest, unless it came too late.
func (c *Collector) publish(r *round, view tlog.View) {
	if c.published != nil && (c.published.started.After(r.started) || c.published.view.Tree.Size > view.Tree.Size) {
		return
	}
	// A refresh must not drop the witnesses that have yet to answer it.
	for i, m := range c.members {
		if line, same := strings.CutPrefix(string(m.cosigned.Checkpoint), string(r.view.Checkpoint)); same && r.cosigned[i].IsZero() {
			view.Checkpoint += checkpoint.Note(line)
		}
	}
	c.newest, c.published = &view, r
}

func (c *Collector) reportQuorum() {
	lost := !c.config.Policy.Met(func(i int) bool { return c.members[i].url != "" && c.members[i].failure == nil })
	if lost && !c.quorumLost && !c.stopped() {
		c.config.Logger.Error(fmt.Sprintf("%v, so witnessed appends get 503", ErrNoQuorum))
	}
	if !lost && c.quorumLost {
		c.config.Logger.Info("the log has its quorum of witnesses again")
	}
	c.quorumLost = lost
}

// A witness takes a checkpoint only from a node that knows its last one. A node
// that offers one after another always does, while what the others learn is stale
// by the time they use it. So a node of a shared log rests after a round that it
// had to compete for, and now and then in case another is waiting unseen.
const (
	// restTrips lets another node learn the size, and then offer its checkpoint.
	restTrips        = 3
	longestRest      = time.Second
	roundsBeforeRest = 6
)

// restAfter delays the next round, if it should, when r has got its quorum.
func (c *Collector) restAfter(r *round, roundTrip, pace time.Duration) {
	if c.unrested++; c.config.Log.Shared() && (r.contested || c.unrested >= roundsBeforeRest) {
		c.unrested, c.restUntil = 0, time.Now().Add(min(restTrips*roundTrip, longestRest)+2*pace)
	}
}
