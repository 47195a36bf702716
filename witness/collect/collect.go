// Package collect is a log's side of c2sp.org/tlog-witness: it sends the log's
// checkpoints to its witnesses and gathers their cosignatures.
//
// It works in rounds, off the append path. A round offers one checkpoint to
// every witness at once, and the next begins as soon as that one has its quorum
// or cannot get it. So a busy log still gets cosignatures on a common
// checkpoint, and a slow witness that the quorum does not need delays nobody.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	defaultRefresh = time.Minute
	defaultTimeout = 5 * time.Second
	// startGrace is how long a start that has its quorum waits for the other
	// witnesses, one of which may have seen a later checkpoint.
	startGrace = 500 * time.Millisecond
	// promptInterval is how often readers may start a round. A cosignature's time has no finer grain.
	promptInterval = time.Second
	promptWait     = 2 * promptInterval
)

// ErrNoQuorum reports that too few witnesses have cosigned (HTTP 503).
var ErrNoQuorum = errors.New("the log has no quorum of witnesses")

// Config describes a collector to [Start]. Log is required.
type Config struct {
	Log *tlog.Log
	// Policy's witnesses are asked at their URLs. Its log lines are not used. If it is nil, the log has those that it remembers.
	Policy *checkpoint.Policy
	// Forget lets a log sign without hearing from the witnesses that have cosigned it.
	Forget bool
	// PresumeCosigned holds the log as if it had been cosigned, since its store may be from before it was.
	PresumeCosigned bool
	// Paces has, by a witness's name or by "" for all, the least time between two requests. Otherwise that is
	// what the witness announces, or none on loopback, or [DefaultPace].
	Paces map[string]time.Duration
	// Memory may be nil, for a log that is opened only once. Tenant is its name, if it is a tenant's.
	Memory *Memory
	Tenant string
	// LearnKey returns the key of a witness whose key in Policy is the zero value.
	LearnKey func(ctx context.Context, url string) (checkpoint.WitnessKey, error)
	// Refresh is how often an unchanged tree is cosigned again; 0 means a minute.
	Refresh time.Duration
	// Timeout bounds one exchange with a witness, apart from its pace; 0 means 5 seconds.
	Timeout time.Duration
	// Logger defaults to [slog.Default].
	Logger *slog.Logger
	// Now is the clock against which a cosignature may be in the future. It defaults to [time.Now].
	Now func() time.Time
}

// Collector gathers cosignatures for one log. Its methods are safe for concurrent use.
type Collector struct {
	config    Config
	transport http.RoundTripper
	answers   chan answer
	prompts   chan struct{} // holds a token when something has become due
	cancel    context.CancelFunc
	running   sync.WaitGroup

	// Only the goroutine in run writes what follows, but for wantedAt and when a member is next asked.
	mu      sync.Mutex
	members []*member
	quorum  *trust.Quorum
	logKeys []checkpoint.PublicKey // all that the log has had
	round   *round
	// owed offer the kept trees that the log has outgrown, smallest first. Each witness gets them before round.
	owed      []*round
	newest    *tlog.View    // the newest that meets the policy, with its cosignatures
	published *round        // the round of newest
	progress  chan struct{} // closed and replaced after each answer
	// quorumLost says that the loss has been reported, and heard that this collector has had an answer.
	quorumLost, heard bool
	behindSince       time.Time
	// remembered is what the log's store has, and policyKept says that this is the policy in use. earlier is
	// the policy that it had at the start, whose witnesses beyond members are former, until the hold ends.
	remembered                      tlog.Witnesses
	policyKept, rememberDue         bool
	earlier                         *checkpoint.Policy
	former                          []*member
	held, holdReported, wasCosigned bool
	// No round begins before restUntil. unrested counts those with a quorum since the last rest.
	restUntil time.Time
	unrested  int
	// A reader waits for a round that begins after wantedAt. promptedAt is when the last such round began.
	wantedAt, promptedAt time.Time
}

// Start asks the witnesses about the log's stored head, and returns once they have answered or timed out.
// Call it before the log is used, since a witness may know that the store is out of date. One that proves it
// stops the log, and Start fails if those that merely claim it leave no quorum. A log that has been cosigned
// is held until enough have answered. For a log that has no witnesses, Start returns nil.
func Start(ctx context.Context, config Config) (*Collector, error) {
	config.Refresh = cmp.Or(config.Refresh, defaultRefresh)
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.Logger, config.Memory = cmp.Or(config.Logger, slog.Default()), cmp.Or(config.Memory, new(Memory))
	if config.Now == nil {
		config.Now = time.Now
	}
	c, err := newCollector(ctx, config)
	if c == nil {
		return nil, err
	}
	c.loadMemory()
	c.updateHold()
	c.excludeLogKeys()
	c.restore(ctx)
	var background context.Context
	background, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	c.running.Go(func() { c.run(background) })
	if err := c.awaitFirstAnswers(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func newCollector(ctx context.Context, config Config) (_ *Collector, err error) {
	c := &Collector{rememberDue: true, transport: remote.NewTransport(), prompts: make(chan struct{}, 1), progress: make(chan struct{})}
	if c.remembered, err = config.recall(ctx); err == nil {
		c.earlier, err = rememberedPolicy(c.remembered)
	}
	if err != nil {
		return nil, fmt.Errorf("%w. %s", err, holdRemedy)
	}
	if config.Policy == nil && isStop(config.Log.Ready()) {
		return nil, nil // it only serves reads
	}
	c.wasCosigned = c.remembered.Cosigned
	c.held, config.Policy = config.holds(c.remembered), cmp.Or(config.Policy, c.earlier)
	if c.config = config; config.Policy == nil {
		if config.Memory.cleared = !c.held; c.held {
			config.Log.Hold(holdReason + "It does not know where they are, so start logd with --witness or --policy. " + holdRemedy)
			config.Logger.Error(config.Log.Ready().Error())
		}
		return nil, nil
	}
	if c.members, err = membersOf(config, c.transport); err == nil {
		err = c.addFormer()
	}
	if err != nil {
		return nil, err
	}
	// A stopped log asks nobody for a key, and needs them to serve its last cosigned checkpoint.
	for i := 0; c.stopped() && i < len(c.members); i++ {
		c.members[i].key = c.lastKeyOf(c.members[i])
	}
	c.policyKept, c.answers = remembers(c.remembered, config.Policy), make(chan answer, len(c.members)+len(c.former))
	return c, nil
}

// Policy returns the policy in use, which may be the one that the log remembers.
func (c *Collector) Policy() *checkpoint.Policy { return c.config.Policy }

// WasCosigned reports whether the log had been cosigned before this collector started.
func (c *Collector) WasCosigned() bool { return c.wasCosigned }

// restore serves the last kept head until a new round has its quorum.
func (c *Collector) restore(ctx context.Context) {
	if kept, ok := c.config.Log.LastKept(); ok && c.quorum.MetBy(kept.Checkpoint) {
		c.newest, _ = c.config.Log.View().Past(ctx, kept) // on a failure, there is none until then
	}
}

func (c *Collector) awaitFirstAnswers(ctx context.Context) error {
	allAnswered := func() bool {
		return c.stopped() || !slices.ContainsFunc(slices.Concat(c.members, c.former), func(m *member) bool { return m.url != "" && !m.answered })
	}
	// A witness whose pace is slow may need longer than a start can wait.
	bounded, cancel := context.WithTimeout(ctx, c.config.Timeout+2*DefaultPace)
	defer cancel()
	if c.await(bounded, func() bool { return allAnswered() || (c.round != nil && c.met(c.round) && !c.held) }) != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	grace, cancel := context.WithTimeout(ctx, startGrace)
	defer cancel()
	_ = c.await(grace, allAnswered) // the rest are recorded later
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped() || c.config.Policy.Met(func(i int) bool { return c.members[i].url != "" && !c.members[i].disputes() }) {
		if c.holdReported = c.held && !c.stopped(); c.holdReported && c.config.Memory.checkpoint == "" {
			c.config.Logger.Error(c.config.Log.Ready().Error())
		}
		return nil
	}
	return fmt.Errorf("the witnesses that claim to have cosigned what this store lacks leave no quorum (%s), so nothing was signed. "+
		"If the store is a restored backup, put back the newest copy or start a new log under a new log id. "+
		"If they are wrong, take them out of the policy", c.failures((*member).disputes))
}

func (c *Collector) stopped() bool { return isStop(c.config.Log.Ready()) }

func isStop(err error) bool { return errors.Is(err, tlog.ErrStopped) && !errors.Is(err, tlog.ErrHeld) }

func (c *Collector) wake() {
	select {
	case c.prompts <- struct{}{}:
	default:
	}
}

// await returns once done, which is called under the lock, is true.
func (c *Collector) await(ctx context.Context, done func() bool) error {
	for {
		c.mu.Lock()
		finished, progress := done(), c.progress
		c.mu.Unlock()
		if finished {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close abandons the requests in flight. Close the log afterwards.
func (c *Collector) Close() {
	c.cancel()
	c.running.Wait()
	c.saveMemory()
	if pool, ok := c.transport.(*http.Transport); ok {
		pool.CloseIdleConnections()
	}
}

// Newest returns the newest view whose checkpoint meets the policy, with its
// cosignatures, or nil if there is none yet.
func (c *Collector) Newest() *tlog.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.newest
}

// Await returns [Collector.Newest] once it has at least size leaves. If ctx ends
// first, the error matches [ErrNoQuorum] and names the witnesses at fault.
func (c *Collector) Await(ctx context.Context, size uint64) (*tlog.View, error) {
	c.hurry()
	var view *tlog.View
	if c.await(ctx, func() bool { view = c.newest; return view != nil && view.Tree.Size >= size }) == nil {
		return view, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return nil, fmt.Errorf("%w (%s)", ErrNoQuorum, c.failures(func(m *member) bool { return m.size < size || m.failure != nil }))
}

// Prompt has the newest tree cosigned again, unless a quorum has cosigned it since at. It
// waits up to two seconds for that round, and reports whether it asked for one.
func (c *Collector) Prompt(ctx context.Context, at time.Time) bool {
	c.mu.Lock()
	asked := time.Now()
	stale := !c.quorumLost && !c.stopped() &&
		(c.newest == nil || c.quorum.LastMet([]checkpoint.SignedHead{c.newest.SignedHead}, 0, math.MaxUint64).Before(at))
	if stale {
		c.wantedAt = asked
	}
	c.mu.Unlock()
	if !stale {
		return false
	}
	c.wake()
	ctx, cancel := context.WithTimeout(ctx, promptWait)
	defer cancel()
	_ = c.await(ctx, func() bool { return c.quorumLost || (c.published != nil && !c.published.started.Before(asked)) }) // the reader asks again
	return true
}

func (c *Collector) failures(of func(*member) bool) string {
	var reasons []string
	for _, m := range c.members {
		if of(m) {
			reasons = append(reasons, printable.Line(m.name)+": "+cmp.Or(m.publicFailure(), "it has not answered yet, or its pace allows no request"))
		}
	}
	return strings.Join(reasons, "; ")
}

// Status returns the body of the log's witnesses route.
func (c *Collector) Status() wire.Witnesses {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := wire.Witnesses{Witnesses: make([]wire.WitnessStatus, len(c.members))}
	status.Quorum = !c.stopped() && c.config.Policy.Met(func(i int) bool { return c.members[i].answered && c.members[i].failure == nil })
	policy := c.config.Policy.WitnessesOnly()
	for i, m := range c.members {
		policy.Witnesses[i].Key = c.lastKeyOf(m)
		status.Witnesses[i] = m.status(policy.Witnesses[i].Key, c.config.Log.Keys().Next)
	}
	status.Policy = policyText(policy)
	return status
}
