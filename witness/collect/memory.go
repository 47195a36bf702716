package collect

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/tlog"
)

// Memory carries what one collector has learnt over to the log's next, in the same process: that
// the log may sign, and when each witness may be asked. Only one collector may have it at a time.
type Memory struct {
	members    []memberState
	quorumLost bool
	// cleared says that the log was free to sign, when checkpoint was its newest.
	cleared    bool
	checkpoint checkpoint.Note
}

// memberState is the part of a member that outlasts its collector.
type memberState struct {
	standing
	url       string
	failure   error
	sawNoMore bool
	probeAt   time.Time
}

func (c *Collector) saveMemory() {
	c.mu.Lock()
	defer c.mu.Unlock()
	memory := c.config.Memory
	*memory = Memory{quorumLost: c.quorumLost, cleared: !c.held && !c.stopped(), checkpoint: c.config.Log.View().Checkpoint}
	for _, m := range slices.Concat(c.members, c.former) {
		if !m.disputes() {
			memory.members = append(memory.members, memberState{m.standing, m.url, m.failure, m.sawNoMore, m.probeAt})
		}
	}
}

// loadMemory also saves a start from learning each witness's size by a refusal.
func (c *Collector) loadMemory() {
	kept, _ := c.config.Log.LastKept()
	c.quorumLost = c.config.Memory.quorumLost
	for _, m := range slices.Concat(c.members, c.former) {
		if _, cosigned := kept.Checkpoint.Cosignature(m.key); cosigned {
			m.size = kept.Tree.Size
		}
		for _, known := range c.config.Memory.members {
			if known.url == m.url {
				m.standing, m.failure, m.sawNoMore, m.probeAt = known.standing, known.failure, known.sawNoMore, known.probeAt
				m.answered = errors.Is(m.failure, remote.ErrUnreachable) || time.Until(m.dueAt()) > DefaultPace
			}
		}
	}
}

// MaySign reports whether a closed log could sign at once if it were opened.
func (config Config) MaySign(log *tlog.Idle) bool {
	return log.Sound && !config.holds(log.Witnesses)
}

// Owed reports whether a closed log has business with witnesses: its newest tree lacks
// a quorum, or it remembers other witnesses than it should.
func (config Config) Owed(log *tlog.Idle) bool {
	remembered, _ := rememberedPolicy(log.Witnesses) // opening the log reports that
	switch {
	case !log.Sound:
		return false
	case remembered == nil:
		return config.Policy != nil && log.Tree.Size > 0
	case config.Policy != nil && !remembers(log.Witnesses, config.Policy):
		return true
	}
	return log.Tree.Size > 0 && (log.Kept.Tree != log.Tree || !remembered.MetBy(log.Kept.Checkpoint))
}

// Settle waits until the newest tree has its quorum, and reports that, or until the witnesses have failed.
func (c *Collector) Settle(ctx context.Context) (witnessed bool) {
	_ = c.await(ctx, func() bool { // a timeout is no quorum either
		_, unremembered := c.toRemember()
		witnessed = !c.held && !unremembered && !c.lags()
		return witnessed || c.stopped() || c.quorumLost && !c.config.Policy.Met(c.mayAnswerSoon)
	})
	return witnessed
}

// mayAnswerSoon allows a witness one try, and another if it may just be taking the log on.
func (c *Collector) mayAnswerSoon(witness int) bool {
	m := c.members[witness]
	tries := !c.heard || m.awaitsEnrolment(m.failure) && m.failures == 1
	return m.url != "" && (m.busy || m.failure == nil || tries && time.Until(m.dueAt()) < 2*DefaultPace)
}

func (c *Collector) lags() bool {
	return c.newest == nil || c.newest.Tree.Size < c.config.Log.View().Tree.Size
}

// BehindSince returns since when the log has had leaves that its witnesses cannot cosign, or zero if it has none.
func (c *Collector) BehindSince() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.behindSince
}

func (c *Collector) updateBehind(now time.Time) {
	if !c.lags() || c.config.Log.View().Tree.Size == 0 {
		c.behindSince = time.Time{}
	} else if c.quorumLost && c.behindSince.IsZero() {
		c.behindSince = now
	}
}
