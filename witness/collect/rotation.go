package collect

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// Most witnesses keep one key for each log, which their operators must replace. So during
// the overlap of a rotation, each is asked whether it would cosign for the next key alone.

// loopbackProbePause is how often such a witness is asked again if it is nobody else's.
const loopbackProbePause = 2 * time.Second

// acceptance is what is known of a witness and the log's next key.
type acceptance struct {
	// follows says that it takes handovers, and strange that it does not.
	follows, strange bool
	accepted         checkpoint.PublicKey
}

func (a acceptance) accepts(key checkpoint.PublicKey) bool { return a.follows || a.accepted == key }

// probeFor returns the last checkpoint that m cosigned with the next key's signature alone, if m is to be asked about that.
func (c *Collector) probeFor(m *member) checkpoint.Note {
	next := c.config.Log.Keys().Next
	if next == nil || m.accepts(*next) || m.failure != nil || m.cosigned.Tree.Size != m.size {
		return ""
	}
	signed, _, _ := strings.Cut(string(m.cosigned.Checkpoint), "\n\n")
	for line := range strings.Lines(string(m.cosigned.Checkpoint[len(signed):])) {
		alone := checkpoint.Note(signed + "\n\n" + line)
		if _, _, err := alone.Open(m.cosigned.LogID, *next); err == nil {
			return alone
		}
	}
	return ""
}

// probe finds out whether the witness would follow the log to key, which alone has signed a checkpoint.
func (e exchange) probe(ctx context.Context, key checkpoint.PublicKey, signed checkpoint.Note) (err error) {
	e.spent = 0
	if !e.strange {
		// A witness that takes handovers says so when it is sent none.
		_, err = e.call(ctx, remote.Request{Route: "." + wire.HandoverPath, JSON: wire.Handovers{}, Idempotent: true})
		if errors.Is(err, remote.ErrUnreachable) || asksToWait(err) || ctx.Err() != nil {
			return err
		}
		e.follows = remote.Status(err) == http.StatusBadRequest && strings.Contains(remote.Refusal(err).Error, "handovers")
		if e.strange = !e.follows && !remote.WorthRetrying(err); e.follows {
			return nil
		}
	}
	lines, err := e.send(ctx, nil, signed)
	if _, valid := (signed + checkpoint.Note(lines)).Cosignature(e.key); err == nil && valid {
		e.accepted = key
	}
	return err
}

func (m *member) recordProbe(a answer) {
	m.peer, m.probeAt = a.peer, time.Now().Add(firstRefusalPause)
	if serverurl.Loopback(m.server.Base) {
		m.probeAt = time.Now().Add(loopbackProbePause)
	}
	if asksToWait(a.err) {
		m.pause(a.err, time.Now(), false)
	}
}

// AskAboutNextKey has the witnesses that have not accepted the log's next key asked again now.
func (c *Collector) AskAboutNextKey() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		m.probeAt = time.Time{}
	}
	c.wake()
}

// NextKey waits for the questions that are due, and names the witnesses that have not accepted the
// log's next key. costly says that the log needs them for a quorum, either of those that have cosigned it or of those that are up.
func (c *Collector) NextKey(ctx context.Context) (lacking []string, costly bool) {
	next, began := c.config.Log.Keys().Next, time.Now()
	if next == nil {
		return nil, false
	}
	pending := func(m *member) bool {
		return m.url != "" && m.failure == nil && !m.accepts(*next) && !m.probeAt.After(began)
	}
	_ = c.await(ctx, func() bool { return c.stopped() || !slices.ContainsFunc(c.members, pending) }) // who is silent has not accepted
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.members {
		if m.url != "" && !m.accepts(*next) {
			lacking = append(lacking, printable.Line(m.name))
		}
	}
	loses := func(counts func(*member) bool) bool {
		met := c.config.Policy.Met
		return met(func(i int) bool { return counts(c.members[i]) }) && !met(func(i int) bool { return counts(c.members[i]) && c.members[i].accepts(*next) })
	}
	return lacking, loses(c.hasCosigned) || loses(func(m *member) bool { return m.failure == nil && c.hasCosigned(m) })
}

// AllOnLoopback reports whether no witness that is asked is someone else's.
func (c *Collector) AllOnLoopback() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !slices.ContainsFunc(c.members, func(m *member) bool { return m.url != "" && !serverurl.Loopback(m.server.Base) })
}

// FollowsHandovers reports whether a quorum is known to follow any log to a new key by itself.
func (c *Collector) FollowsHandovers() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.config.Policy.Met(func(i int) bool { return c.members[i].follows })
}
