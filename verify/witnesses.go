package verify

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust/quorum"
	"github.com/receiptlog/receiptlog/receipt"
)

// panel is what one run has heard of the witnesses.
type panel struct {
	// urls are the witnesses to ask. One that hangs is not asked again.
	urls []string
	// keys are the policy's witnesses.
	keys []checkpoint.WitnessKey
	// heads are the cosigned checkpoints, each shown to be in the log's history.
	heads []checkpoint.SignedHead
	// silent says why a witness, or under "" the log, showed no checkpoint when last asked.
	silent        map[string]error
	asked, waited bool
}

func newPanel(config Config) *panel {
	urls := slices.Clone(config.WitnessURLs)
	var keys []checkpoint.WitnessKey
	if config.Policy != nil {
		for _, witness := range config.Policy.Witnesses {
			if keys = append(keys, witness.Key); witness.URL != "" {
				urls = append(urls, witness.URL)
			}
		}
	}
	slices.Sort(urls)
	return &panel{urls: slices.Compact(urls), keys: keys, silent: map[string]error{}}
}

func (p *panel) ask(ctx context.Context, log *client.Client) error {
	sightings, err := log.Cosigned(ctx, p.urls...)
	p.asked = true
	delete(p.silent, "")
	for _, seen := range sightings {
		if err := seen.Accuses(p.keys...); err != nil {
			return err
		}
		if seen.Err != nil {
			p.silent[seen.Witness] = seen.Err
			if errors.Is(seen.Err, context.DeadlineExceeded) {
				p.urls = slices.DeleteFunc(p.urls, func(url string) bool { return url == seen.Witness })
			}
			continue
		}
		if seen.Witness != "" {
			delete(p.silent, seen.Witness)
		}
		if !slices.ContainsFunc(p.heads, func(head checkpoint.SignedHead) bool { return head.Checkpoint == seen.Head.Checkpoint }) {
			p.heads = append(p.heads, seen.Head)
		}
	}
	return err
}

// needsWitnesses reports whether verdicts rest on a quorum.
func (l *namedLog) needsWitnesses() bool { return l.rule != nil && l.rule.NeedsWitnesses() }

// gather collects the heads that date the subjects and, under a policy, make their quorum.
func (l *namedLog) gather(ctx context.Context, subjects []*subject, current checkpoint.SignedHead) (timeline, error) {
	if l.pack != nil {
		return l.pack.dates, nil
	}
	// Witnesses are asked even if a quorum is at hand: one may have seen another history.
	stale := l.panel.asked
	if !stale && (len(l.panel.urls) > 0 || l.needsWitnesses()) {
		if err := l.panel.ask(ctx, l.client); err != nil {
			return timeline{}, err
		}
	}
	held := slices.DeleteFunc(slices.Clone(subjects), func(s *subject) bool { return !s.held() || s.Status() == receipt.Fail })
	heads, keptErr := l.keptHeads(ctx, held)
	if errors.Is(keptErr, client.ErrCheckFailed) {
		return timeline{}, keptErr
	}
	heads = append(heads, current)
	deadline := time.Now().Add(quorum.Patience)
	for ; ; stale = false {
		dates := newTimeline(slices.Concat(heads, l.panel.heads), l.rule)
		dates.keptErr = keptErr
		if !slices.ContainsFunc(held, func(s *subject) bool { return l.awaits(s, dates) }) {
			return dates, nil
		}
		if !stale {
			if l.panel.waited = l.panel.waited || time.Now().After(deadline); l.panel.waited {
				return dates, nil
			}
			select {
			case <-time.After(quorum.Pause):
			case <-ctx.Done():
				return dates, context.Cause(ctx)
			}
		}
		if err := l.panel.ask(ctx, l.client); err != nil {
			return dates, err
		}
	}
}

func (l *namedLog) keptHeads(ctx context.Context, held []*subject) ([]checkpoint.SignedHead, error) {
	var indexes []uint64
	for _, s := range held {
		for _, p := range s.required() {
			indexes = append(indexes, p.index)
		}
	}
	return l.client.KeptHeads(ctx, indexes, func(head checkpoint.SignedHead) bool {
		return !l.needsWitnesses() || l.rule.Met(l.rule.Votes(head.Checkpoint))
	})
}

// awaits reports whether only a quorum that may yet come stands between s and its verdict.
func (l *namedLog) awaits(s *subject, dates timeline) bool {
	if !l.needsWitnesses() {
		return false
	}
	for _, p := range s.required() {
		if p.stored == "" && !l.rule.Met(dates.of(p.index).votes) {
			return true
		}
	}
	return false
}

// requireQuorum checks that enough witnesses cosigned checkpoints that cover a leaf of s.
func (l *namedLog) requireQuorum(s *subject, p *place, votes quorum.Votes) (met bool) {
	switch stored := l.rule.Votes(p.stored); {
	case p.stored != "" && !l.rule.Met(stored):
		s.add(checkQuorum, "", fmt.Errorf("the stored proof is %s, which is no quorum. `logctl submit --policy --proofs` replaces it",
			l.rule.Describe(stored)))
	case l.rule.Met(votes):
		s.add(checkQuorum, l.rule.Describe(votes), nil)
		s.Basis.Witnesses, s.Basis.ForkNeeds = votes.Count(), l.rule.Policy.ForkNeeds()
		return true
	case l.pack != nil:
		s.add(checkQuorum, "", lacksQuorum(l.rule, votes, "in the pack, its leaf"))
	case l.client == nil:
		s.add(checkQuorum, "", errors.New("no cosigned checkpoint is at hand: give --log-url, or the --proofs that `logctl submit --witnessed` wrote"))
	case s.Status() != receipt.Fail:
		s.Basis = Basis{}
		s.Err = fmt.Errorf("%s is logged, but has no quorum yet: it is %s%s. Try again later", s.Path, l.rule.Describe(votes), l.panel.excuses())
	}
	return false
}

// noteWitnesses tells of witnesses that play a smaller part than the user may think.
func (l *namedLog) noteWitnesses(s *subject) {
	if l.rule != nil && !l.rule.NeedsWitnesses() {
		s.note("the policy's quorum is none, so it requires no witness")
	}
	if l.rule != nil && l.rule.Barred() != "" {
		s.note("not counted as a witness, since its key is the log's or an issuer's: %s", l.rule.Barred())
	}
	if l.panel != nil {
		for _, silence := range l.panel.silences() {
			s.note("%s", silence)
		}
	}
}

func (p *panel) silences() (lines []string) {
	for url, err := range p.silent {
		if url != "" {
			lines = append(lines, fmt.Sprintf("the witness at %s showed no checkpoint to compare: %v", withoutUser(url), err))
		}
	}
	slices.Sort(lines)
	return lines
}

func (p *panel) excuses() (text string) {
	if err := p.silent[""]; err != nil {
		text = "; " + err.Error()
	}
	for _, silence := range p.silences() {
		text += "; " + silence
	}
	return text
}

// withoutUser keeps a password in a policy's URL out of a report.
func withoutUser(url string) string { return userInfo.ReplaceAllString(url, "") }

var userInfo = regexp.MustCompile(`[^/]*@`)
