package witness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/forkproof"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

const (
	// refreshInterval is how often a poll signs an unchanged tree again.
	refreshInterval = time.Minute
	maxOvertakes    = 8
)

var errOvertaken = errors.New("pushed checkpoints kept overtaking the poll")

// poll fetches the log's head, and signs it if it is of one history with the tip.
func (p *poller) poll(ctx context.Context) error {
	// A push may overtake the answer. Only what was known before asking can show that the log shrank.
	var before *state
	if log := p.log.Load(); log != nil {
		before = log.state.Load()
	}
	answer, err := p.source.head(ctx)
	if err != nil {
		return err
	}
	h, err := parsePolled(answer)
	if err != nil {
		return err
	}
	log, err := p.identify(ctx, h)
	if err != nil {
		return p.judge(log, err)
	}
	for range maxOvertakes {
		if err = p.accept(ctx, log, h, before); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return p.judge(log, err)
}

// judge raises or ends the alarm that a poll's outcome calls for, and returns the outcome.
func (p *poller) judge(log *knownLog, outcome error) error {
	if outcome == nil {
		p.standing.Store(nil)
	}
	c, ok := errors.AsType[*conflict](outcome)
	if !ok || log == nil {
		return outcome
	}
	// Whoever is on the way to a plain HTTP URL, or runs a mirror, can pair a real head with a false
	// proof. And an unknown signer may only mean that a handover is late, behind a cache.
	s := log.state.Load()
	logsOwn := serverurl.Authentic(p.source.base) && slices.Index(s.URLs, p.source.base.String()) == 0
	if c.kind != kindStranger && (logsOwn || !c.hearsay) {
		return p.raiseFor(log, outcome)
	}
	if p.standing.Load() == nil {
		p.standing.Store(s.alarmFor(c, p.config.Now()))
		p.config.Logger.Error("ALARM, until the URL answers as it should", "url", p.source.base, "log", s.label(), "reason", c.reason)
	}
	return outcome
}

func (p *poller) accept(ctx context.Context, log *knownLog, h polledHead, before *state) error {
	base := log.state.Load()
	shown, err := base.open(h)
	if err != nil {
		return err
	}
	prove := p.source.proveByTiles
	if h.hasTreeHead() {
		prove = p.source.proveByAPI
	}
	err = join(ctx, prove, base.Tip, shown.head)
	if shrunk := shrinkage(before, shown.head, h.Time, err); shrunk != nil {
		return shrunk
	}
	if err != nil {
		return err
	}
	if err := base.joinHandovers(ctx, prove, shown.head); err != nil {
		return err
	}
	_, err = p.update(log, func(s *state) (change, error) {
		// A prefix of an earlier tip is a prefix of every later one.
		if len(s.Handovers) != len(base.Handovers) || (shown.Size > base.Tip.Size && s.Tip.Tree != base.Tip.Tree && s.Tip.Tree != shown.Tree) {
			return change{}, errOvertaken
		}
		return s.withPolled(shown, p.config.Now()), nil
	})
	return err
}

// join checks that one of the two trees begins with the other.
func join(ctx context.Context, prove prover, known, shown head) error {
	smaller, larger := known.Tree, shown.Tree
	if smaller.Size > larger.Size {
		smaller, larger = larger, smaller
	}
	var proof []checkpoint.Hash
	if smaller.Size > 0 && smaller.Size < larger.Size {
		var err error
		if proof, err = prove(ctx, smaller, larger); err != nil {
			return err
		}
	}
	if err := larger.VerifyExtends(smaller, proof); err != nil {
		c := forkOf(known, shown, proof, fmt.Errorf("%w: %w", errInconsistent, err))
		if prefix, proved := forkproof.Prefix(smaller.Size, larger, proof); !proved || prefix == smaller {
			c.hearsay, c.reason = true, fmt.Sprintf("the log signed %v and %v, and its proof does not join them", known.Tree, shown.Tree)
		}
		return c
	}
	return nil
}

// shrinkage tells a log that has lost leaves from an old answer out of a cache.
func shrinkage(before *state, shown head, signedAt time.Time, joinErr error) *conflict {
	if _, forked := errors.AsType[*conflict](joinErr); forked || before == nil || shown.Size >= before.Tip.Size {
		return nil
	}
	c := &conflict{kind: kindShrunk, hearsay: true, known: before.Tip, shown: shown}
	if last := before.Countersigned; last != nil && last.Size > shown.Size {
		if stated, _ := last.Envelope.UnverifiedHead(); !stated.Time.IsZero() && signedAt.After(stated.Time) {
			c.hearsay, c.known = false, head{Tree: last.Tree} // the log's own clock shows it
			c.known.TreeHead = last.Envelope
		}
	}
	// Otherwise the log must deny having the larger tree.
	if c.hearsay && (shown.TreeHead.Payload == "" || !answered(joinErr, http.StatusBadRequest)) {
		return nil
	}
	c.subject, c.reason = c.known.Root, fmt.Sprintf("the log signed %v, and now has only %v", c.known.Tree, shown.Tree)
	c.refusal = fmt.Errorf("%w: %s", errInconsistent, c.reason)
	return c
}

// joinHandovers has the log prove that shown extends the trees at which its keys retired.
func (s *state) joinHandovers(ctx context.Context, prove prover, shown head) error {
	if err := s.checkHandovers(shown); err != nil {
		return err
	}
	for _, h := range s.Handovers {
		if h.Joined {
			continue
		}
		err := join(ctx, prove, head{Tree: h.Tree}, shown)
		if c, ok := errors.AsType[*conflict](err); ok {
			broken := h.brokenBy(shown, c.proof, c.refusal)
			broken.hearsay = c.hearsay
			return broken
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withPolled records a head that was joined to the tip and to every handover.
func (s *state) withPolled(shown vouched, now time.Time) change {
	c := change{next: s.clone()}
	changed := slices.ContainsFunc(s.Handovers, func(h handover) bool { return !h.Joined })
	for i := range c.next.Handovers {
		c.next.Handovers[i].Joined = true
	}
	// A cosignature says that its tree is the largest known; a countersignature does not.
	if shown.Size > s.Tip.Size || (shown.Size == s.Tip.Size && shown.verified != "" && s.Cosigned.staleFor(shown.verified, now)) {
		c.next.advance(shown, now)
		changed = true
	}
	if shown.TreeHead.Payload != "" && shown.Size > 0 && s.Countersigned.staleFor(shown.head, now) {
		c.countersign(shown.head, now)
		changed = true
	}
	if !changed {
		return change{}
	}
	return c
}

func (c *cosigned) staleFor(signed checkpoint.Note, now time.Time) bool {
	return c == nil || c.Checkpoint != signed || now.Sub(time.Unix(c.At, 0)) >= refreshInterval
}
