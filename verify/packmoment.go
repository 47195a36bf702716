package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
)

// openHeads returns all the pack's heads, each shown to be in the history of the
// newest, and its handovers, which date leaves too.
func (p *packed) openHeads(ctx context.Context, l *namedLog, newest checkpoint.SignedHead) ([]checkpoint.SignedHead, error) {
	if _, err := l.client.Confirm(ctx, p.Heads...); err != nil {
		return nil, fmt.Errorf("a head in heads.jsonl: %w", err)
	}
	var heads []checkpoint.SignedHead
	undated := false
	for _, signed := range append(p.Heads, newest) {
		head, signer, err := l.identity.Open(signed)
		if err != nil {
			return nil, err
		}
		// Here it is not the log that brings the head, and a thief could choose its time.
		if _, retired := p.known.Retired(signer); retired && !l.named(signer) {
			head.Time, undated = time.Time{}, undated || !head.Time.IsZero()
		}
		heads = append(heads, head)
	}
	if undated && !l.needsWitnesses() {
		p.doubts = append(p.doubts, "times that only a retired key signed are not used, so its receipts date from its handover: "+
			"to take that key's word, give it with --log-key")
	}
	handovers := l.identity.Handovers
	if p.live != nil {
		handovers = p.known.Handovers // the log has shown them all to be in its history
	}
	for _, h := range handovers {
		heads = append(heads, checkpoint.SignedHead{Head: checkpoint.Head{LogID: h.LogID, Tree: h.Tree, Time: h.Time}})
	}
	return heads, nil
}

// settleMoment finds what the pack is "as of", and fails it if that will not do.
// No later attempt could go better, as it may with a live log.
func (p *packed) settleMoment(l *namedLog, head checkpoint.SignedHead, heads []checkpoint.SignedHead) {
	p.moment = Moment{Size: head.Tree.Size, Time: head.Time}
	_, signer, _ := p.known.Open(head) // it was opened before
	if handover, retired := p.known.Retired(signer); retired && head.Time.After(handover.Time) {
		p.moment.Time = handover.Time
	}
	if l.needsWitnesses() {
		if p.moment = cosignedMoment(l.rule, p.dates, heads); p.moment.Time.IsZero() {
			l.fail(checkQuorum, lacksQuorum(l.rule, p.dates.datings[0].votes, "the pack"))
			return
		}
	}
	switch scope := l.scope; {
	case !quorum.Believable(p.moment.Time):
		l.fail(checkPackRecent, errors.New("the pack's head has no time, or one from the future: check this machine's clock"))
	case scope.To != nil && *scope.To > p.moment.Size:
		l.fail(checkPackRecent, fmt.Errorf("--to is %d, but the pack is as of %v, and would hide whatever was logged since", *scope.To, p.moment))
	case scope.From > p.moment.Size:
		l.fail(checkPackRecent, fmt.Errorf("--from is %d, but the pack is as of %v", scope.From, p.moment))
	case scope.MaxAge > 0 && time.Since(p.moment.Time) > scope.MaxAge:
		l.fail(checkPackRecent, fmt.Errorf("the pack (as of %v) is %s old, and --max-age allows %v: it would hide whatever was logged since",
			p.moment, span(time.Now(), p.moment.Time), scope.MaxAge))
	}
}

// cosignedMoment returns the largest tree that a quorum's checkpoints cover, and
// the latest time at which a quorum cosigned such ones. It is zero if there is none.
func cosignedMoment(rule *quorum.Rule, dates timeline, heads []checkpoint.SignedHead) Moment {
	covered := slices.IndexFunc(dates.datings, func(d dating) bool { return !rule.Met(d.votes) })
	if covered <= 0 {
		return Moment{}
	}
	size := dates.sizes[covered-1]
	latest := make(quorum.Votes, len(rule.Policy.Witnesses))
	for _, head := range heads {
		if head.Tree.Size < size {
			continue
		}
		for i, at := range rule.Votes(head.Checkpoint) {
			if quorum.Believable(at) && at.After(latest[i]) {
				latest[i] = at
			}
		}
	}
	for _, at := range slices.Backward(slices.SortedFunc(slices.Values(latest), time.Time.Compare)) {
		if rule.Policy.Met(func(i int) bool { return !latest[i].Before(at) }) {
			return Moment{Size: size, Time: at, Witnessed: true}
		}
	}
	return Moment{}
}

func lacksQuorum(rule *quorum.Rule, votes quorum.Votes, what string) error {
	return fmt.Errorf("%s is %s, which is no quorum. Ask for a pack made with `logctl pack --policy`", what, rule.Describe(votes))
}
