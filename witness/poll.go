package witness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/internal/wire/tiles"
)

const (
	// refreshInterval is how often a poll signs an unchanged tree again.
	refreshInterval = time.Minute
	maxOvertakes    = 8
)

var errOvertaken = errors.New("pushed checkpoints kept overtaking the poll")

// poll fetches the log's head, and signs it if it is of one history with the tip.
func (p *poller) poll(ctx context.Context) (h polledHead, err error) {
	defer p.takeTurn(ctx, p.server.Base.Host)()
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	// A push may overtake the answer. Only what was known before asking can show that the log shrank.
	var before *state
	if log := p.log.Load(); log != nil {
		before = log.state.Load()
	}
	answer, err := p.fetchHead(ctx)
	if err == nil {
		h, err = parsePolled(answer)
	}
	if err != nil {
		return h, err
	}
	log, err := p.identify(ctx, h)
	if err != nil {
		return h, p.updateAlarm(log, err)
	}
	for range maxOvertakes {
		if err = p.accept(ctx, log, h, before); !errors.Is(err, errOvertaken) {
			break
		}
	}
	return h, p.updateAlarm(log, err)
}

// fetchHead returns the log's newest head. That of a plain tlog-tiles log has no TreeHead.
func (p *poller) fetchHead(ctx context.Context) (wire.Head, error) {
	answer, err := remote.Ask[wire.Head](ctx, p.server, remote.Request{Route: "head"})
	if err == nil && answer.TreeHead.Payload == "" {
		err = p.server.BadAnswer("head", "it has no tree head")
	}
	if !remote.NotServed(err) {
		return answer, err
	}
	signed, tilesErr := p.server.Fetch(ctx, remote.Request{Route: "checkpoint"})
	if tilesErr != nil {
		return wire.Head{}, fmt.Errorf("no log answers here, so check the URL: %w; %w", err, tilesErr)
	}
	return wire.Head{Checkpoint: checkpoint.Note(signed)}, nil
}

// updateAlarm raises or ends the alarm that a poll's outcome calls for, and returns the outcome.
func (p *poller) updateAlarm(log *knownLog, outcome error) error {
	if outcome == nil {
		p.transient.Store(nil)
	}
	c, ok := errors.AsType[*conflict](outcome)
	if !ok || log == nil {
		return outcome
	}
	// Whoever is on the way to a plain HTTP URL, or runs a mirror, can pair a real head with a false proof.
	// And another signer may only mean that a cache delays a handover. Such alarms are not stored.
	s := log.state.Load()
	logsOwn := serverurl.Authentic(p.server.Base) && slices.Index(s.URLs, p.server.Base.String()) == 0
	if c.kind != kindOtherSigner && (logsOwn || !c.unproven) {
		return p.raiseAlarm(log, outcome)
	}
	if p.transient.Load() == nil {
		p.transient.Store(s.alarmFor(c, p.config.Now()))
		p.config.Logger.Error("ALARM, until the URL answers as it should", "url", p.server.Base, "log", s.label(), "reason", c.reason)
	}
	return outcome
}

// accept stores h once it is proved consistent. before is the state from before h was fetched, or nil.
func (p *poller) accept(ctx context.Context, log *knownLog, h polledHead, before *state) error {
	base := log.state.Load()
	shown, err := base.open(h)
	if err != nil {
		return err
	}
	history := p.history(h)
	err = checkConsistent(ctx, history, base.Tip, shown.head)
	if shrunk := shrinkage(before, shown.head, h.Time, err); shrunk != nil {
		return shrunk
	}
	if err != nil {
		return err
	}
	if err := base.proveHandovers(ctx, history, shown.head); err != nil {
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

// history gets proofs in the way that a log which gave h serves them. Its tiles
// are not kept beyond one poll, since the next may be of a fork.
func (p *poller) history(h polledHead) trust.History {
	prove := (&remote.Prover{Server: p.server}).Prove
	if !h.hasTreeHead() {
		prove = tiles.NewReader(p.server.Tile).Prove
	}
	return trust.History{Prove: func(ctx context.Context, smaller, larger checkpoint.SignedHead) ([]checkpoint.Hash, error) {
		return prove(ctx, smaller.Tree, larger.Tree)
	}}
}

// checkConsistent returns a [conflict] unless one of the two trees begins with the other.
func checkConsistent(ctx context.Context, history trust.History, known, shown head) error {
	_, err := history.CheckConsistent(ctx, known.signed(), shown.signed())
	if fork, ok := errors.AsType[*trust.Fork](err); ok {
		return forkOf(known, shown, fork.Consistency, fmt.Errorf("%w: %w", errInconsistent, err))
	}
	return err
}

// shrinkage returns the conflict of a log that has lost leaves, and nil for an old answer out of a cache.
func shrinkage(before *state, shown head, signedAt time.Time, proofErr error) *conflict {
	if _, forked := errors.AsType[*conflict](proofErr); forked || before == nil || shown.Size >= before.Tip.Size {
		return nil
	}
	c := &conflict{kind: kindShrunk, unproven: true, known: before.Tip, shown: shown}
	if last := before.Countersigned; last != nil && last.Size > shown.Size {
		if stated, _ := last.Envelope.UnverifiedHead(); !stated.Time.IsZero() && signedAt.After(stated.Time) {
			c.unproven, c.known = false, head{Tree: last.Tree} // the log's own clock shows it
			c.known.TreeHead = last.Envelope
		}
	}
	// Otherwise the log must deny having the larger tree.
	if c.unproven && (shown.TreeHead.Payload == "" || remote.Status(proofErr) != http.StatusBadRequest) {
		return nil
	}
	c.subject, c.reason = c.known.Root, fmt.Sprintf("the log signed %v, and now has only %v", c.known.Tree, shown.Tree)
	c.refusal = fmt.Errorf("%w: %s", errInconsistent, c.reason)
	return c
}

// proveHandovers has the log prove that shown extends the trees at which its keys retired.
func (s *state) proveHandovers(ctx context.Context, history trust.History, shown head) error {
	if err := s.checkHandovers(shown); err != nil {
		return err
	}
	for _, h := range s.Handovers {
		if h.Proved {
			continue
		}
		err := checkConsistent(ctx, history, head{Tree: h.Tree}, shown)
		if c, ok := errors.AsType[*conflict](err); ok {
			broken := h.notExtendedBy(shown, c.proof, c.refusal)
			broken.unproven = c.unproven
			return broken
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withPolled records a head that is consistent with the tip and with every handover.
func (s *state) withPolled(shown verifiedHead, now time.Time) change {
	c := change{next: s.clone()}
	changed := slices.ContainsFunc(s.Handovers, func(h handover) bool { return !h.Proved })
	c.signs = !changed
	for i := range c.next.Handovers {
		c.next.Handovers[i].Proved = true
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
