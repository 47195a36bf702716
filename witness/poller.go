package witness

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const (
	// Until a log has answered, the pause between polls doubles from firstRetry to lastRetry.
	firstRetry = 50 * time.Millisecond
	lastRetry  = time.Second
	// promptGap is the least time between polls that requests can bring about.
	promptGap = 100 * time.Millisecond
	// promptWait is how long a request for an unknown log waits for them.
	promptWait = 500 * time.Millisecond

	// Once a witness has more than idlePolls URLs, those of logs that have not grown for activeTime
	// are polled less often, to keep to about that many polls in DefaultPoll.
	idlePolls   = 32
	activeTime  = 10 * time.Second
	pollsAtOnce = 8

	requestTimeout = 10 * time.Second
	pollTimeout    = 30 * time.Second
)

// poller follows the log at one URL.
type poller struct {
	*Witness
	server remote.Server
	cancel context.CancelFunc
	// log is nil until the URL has answered with a head that the witness trusts.
	log atomic.Pointer[knownLog]
	// up says whether the last poll succeeded.
	up atomic.Bool
	// transient is an alarm that ends with the next good poll.
	transient atomic.Pointer[alarm]
	// slowed says that it waits longer than Config.Poll, since polledAt. keptSize is how far the keeper has got.
	slowed   atomic.Bool
	polledAt atomic.Pointer[time.Time]
	keptSize atomic.Uint64
	// prompts holds a token when a poll is wanted now, and next is closed after the poll that begins next.
	prompts chan struct{}
	next    atomic.Pointer[chan struct{}]

	// These belong to the poller's goroutine.
	keysRead, activeUntil time.Time
	size                  *uint64
}

// prompt asks for a poll now, and returns a channel that is closed after it.
func (p *poller) prompt() <-chan struct{} {
	polled := *p.next.Load()
	select {
	case p.prompts <- struct{}{}:
	default:
	}
	return polled
}

// takeTurn keeps the polls of a server's many tenants from all coming at once.
func (w *Witness) takeTurn(ctx context.Context, host string) (release func()) {
	stored, _ := w.turns.LoadOrStore(host, make(chan struct{}, pollsAtOnce))
	turns, _ := stored.(chan struct{})
	select {
	case turns <- struct{}{}:
		return func() { <-turns }
	case <-ctx.Done():
		return func() {}
	}
}

// pollOnly starts and stops pollers to match urls, and returns the bound URLs
// that are not among them. The caller holds w.list.mu.
func (w *Witness) pollOnly(urls []*url.URL) (unlisted map[string]*knownLog) {
	before := w.list.pollers
	w.list.pollers = map[string]*poller{}
	bound := map[string]*knownLog{}
	for _, log := range w.logs.all() {
		for _, address := range log.state.Load().URLs {
			bound[address] = log
		}
	}
	// Logs that want the same tenant get it in the order of the list, if they are up.
	var previous chan struct{}
	for _, u := range urls {
		address := u.String()
		if p := before[address]; p != nil {
			w.list.pollers[address] = p
		}
		if w.list.pollers[address] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(w.running)
		p := &poller{Witness: w, server: w.serverAt(u), cancel: cancel, prompts: make(chan struct{}, 1)}
		p.log.Store(bound[address])
		w.list.pollers[address] = p
		after, polled := previous, make(chan struct{})
		p.next.Store(&polled)
		w.background.Go(func() { p.run(ctx, after) })
		previous = polled
	}
	w.urls.Store(int64(len(w.list.pollers)))
	for address, p := range before {
		if w.list.pollers[address] == nil {
			p.cancel()
		}
	}
	maps.DeleteFunc(bound, func(address string, _ *knownLog) bool { return w.list.pollers[address] != nil })
	return bound
}

func (w *Witness) serverAt(base *url.URL) remote.Server {
	return remote.Server{Base: base, Timeout: requestTimeout, MaxBytes: maxBodyBytes, Transport: w.transport}
}

func (w *Witness) pollers() []*poller {
	w.list.mu.Lock()
	defer w.list.mu.Unlock()
	return slices.Collect(maps.Values(w.list.pollers))
}

// run polls until ctx ends. It first waits a moment for after to close.
func (p *poller) run(ctx context.Context, after chan struct{}) {
	if after != nil {
		wait(ctx, promptWait, after)
	}
	reported, retry := "", firstRetry
	for ctx.Err() == nil {
		polled := *p.next.Swap(new(make(chan struct{})))
		p.polledAt.Store(new(time.Now()))
		reported = p.pollAndReport(ctx, reported)
		pause := p.config.Poll
		if p.log.Load() == nil || retry < lastRetry && !p.up.Load() {
			pause, retry = min(pause, retry), min(2*retry, lastRetry)
		}
		idle := p.idlePause()
		if p.slowed.Store(idle > pause); idle > pause {
			pause = idle
		}
		close(polled)
		wait[struct{}](ctx, min(pause, promptGap), nil)
		wait(ctx, pause-promptGap, p.prompts)
	}
	if log := p.log.Load(); log != nil {
		log.poller.CompareAndSwap(p, nil)
	}
}

// idlePause is the least pause for a log among many that has not grown of late. It varies, to spread their polls.
func (p *poller) idlePause() time.Duration {
	urls := p.urls.Load()
	if urls <= idlePolls || time.Now().Before(p.activeUntil) {
		return 0
	}
	mean := time.Duration(urls) * DefaultPoll / idlePolls
	return mean/2 + rand.N(mean) //nolint:gosec // nothing rests on it
}

// wait returns what comes from early, or zero after the pause or the end of ctx.
func wait[T any](ctx context.Context, pause time.Duration, early <-chan T) (received T) {
	select {
	case received = <-early:
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return received
}

// pollAndReport logs a failure only when it is the first in a while, and returns what it last logged.
func (p *poller) pollAndReport(ctx context.Context, reported string) string {
	h, err := p.poll(ctx)
	if err == nil {
		p.log.Load().poller.Store(p)
		switch err = p.keep(ctx, h); {
		case p.size != nil && h.Tree.Size > *p.size:
			p.activeUntil = time.Now().Add(activeTime)
		case p.size == nil && p.config.Keeper != nil:
			p.activeUntil = time.Now().Add(DefaultPoll) // a first copy is finished by a later poll
		}
		p.size = &h.Tree.Size
	}
	wasUp := p.up.Swap(err == nil)
	switch {
	case ctx.Err() != nil:
	case err == nil && !wasUp:
		s := p.log.Load().state.Load()
		p.config.Logger.Info("polling", "url", p.server.Base, "log", s.label(), "size", s.Tip.Size, "served", "/"+s.directory()+"/")
		return ""
	case err != nil && p.failureKind(err) != reported:
		p.config.Logger.Warn("a poll failed, and will be tried again", "url", p.server.Base, "error", printable.Line(err.Error()))
		return p.failureKind(err)
	}
	return reported
}

// failureKind is a failure's status and its message up to the first digit outside
// the URL: sizes and ports vary from poll to poll.
func (p *poller) failureKind(err error) string {
	text := strings.ReplaceAll(err.Error(), p.server.Base.String(), "")
	if end := strings.IndexAny(text, "0123456789"); end > 0 {
		text = text[:end]
	}
	return fmt.Sprint(remote.Status(err), text)
}

// lookAgain is called when a request names a log or a key that is not known: it may just have
// been added, be at a URL that has not answered yet, or be the tenant that the request names.
func (w *Witness) lookAgain(ctx context.Context, origin, tenant string) {
	w.refreshList()
	w.enrolSoon(origin, tenant)
	ctx, cancel := context.WithTimeout(ctx, promptWait)
	defer cancel()
	for _, p := range w.pollers() {
		if p.log.Load() == nil && w.logs.find(originHash(origin)) == nil && ctx.Err() == nil && (tenant == "" || p.server.Tenant() == tenant) {
			wait(ctx, promptWait, p.prompt())
		}
	}
}
