package installation

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/installation/tenant"
)

// The backlog is the tenants that closed before a quorum had cosigned their newest tree. Their
// stores show that, so it needs no record of its own: a start finds it again, after a crash too.

const (
	defaultBacklogPause = 2 * time.Second
	// settleWait covers a witness's timeout and its pace.
	settleWait = 8 * time.Second
	// rescanInterval is how soon a node takes on what another, now gone, has left in a shared store.
	rescanInterval = 10 * time.Minute
)

func (h *Host) workOffBacklog() {
	var scannedAt time.Time
	h.every(h.config.backlogPause, func() {
		if scannedAt.IsZero() || h.witnesses.Policy != nil && h.main.Shared() && time.Since(scannedAt) > rescanInterval {
			scannedAt = time.Now()
			for _, t := range h.Register().All() {
				if t.HasTree && t.Name != tenant.Default && h.ctx.Err() == nil {
					h.readIdle(h.ctx, t.Name)
				}
			}
		}
		// While the witnesses are away, each pause costs the opening of two logs.
		for each := 1; h.ctx.Err() == nil && h.settle(h.longestUntried(each)); {
			each = closingAtOnce / 2
		}
	})
}

// longestUntried picks so many closed logs that have been cosigned before, and as many that have not. The
// second kind may never be enrolled, and must not hold up the first.
func (h *Host) longestUntried(each int) (names []string) {
	h.db.mu.Lock()
	defer h.db.mu.Unlock()
	var owed []string
	for name, known := range h.known {
		if _, closed := h.closedLogLocked(name); closed && !known.owedSince.IsZero() && time.Since(known.triedAt) >= h.config.backlogPause {
			owed = append(owed, name)
		}
	}
	slices.SortFunc(owed, func(a, b string) int { return h.known[a].triedAt.Compare(h.known[b].triedAt) })
	picked := map[bool]int{}
	for _, name := range owed {
		if known := h.known[name]; picked[known.cosigned] < each {
			picked[known.cosigned]++
			known.triedAt, names = time.Now(), append(names, name)
		}
	}
	return names
}

// settle opens logs until their witnesses have answered, and reports whether any got its quorum.
func (h *Host) settle(names []string) bool {
	var witnessed atomic.Bool
	h.visit(h.ctx, names, func(ctx context.Context, l *tenant.Log) {
		if l.Witnesses == nil || l.Witnesses.Settle(ctx) {
			witnessed.Store(true)
		}
	})
	return witnessed.Load()
}

// visit lends use some tenants' logs, each for at most settleWait. It closes those that nobody else has used meanwhile.
func (h *Host) visit(ctx context.Context, names []string, use func(context.Context, *tenant.Log)) {
	var group errgroup.Group
	group.SetLimit(closingAtOnce)
	for _, name := range names {
		group.Go(func() error {
			l, err := h.acquire(ctx, name)
			if err != nil {
				return nil // the opening has reported it
			}
			bounded, cancel := context.WithTimeout(ctx, settleWait)
			defer cancel()
			_ = h.alignKeys(bounded, l) // as in Acquire
			use(bounded, &l.Log)
			h.release(l.handle)
			h.closeTenants(h.takeForClosing(where(func(open *openLog) bool { return open == l && l.idle() && !l.used })))
			return nil
		})
	}
	_ = group.Wait() // none fails
}

// Backlog returns how many logs have leaves that wait for their witnesses, and how long the oldest has at least.
func (h *Host) Backlog() (logs int, age time.Duration) {
	open, _ := h.Status()
	behind := map[string]time.Time{}
	for _, l := range append(open, h.main) {
		if l.Witnesses != nil {
			behind[l.Name] = l.Witnesses.BehindSince()
		}
	}
	h.db.mu.Lock()
	for name, known := range h.known {
		if _, isOpen := behind[name]; !known.owedSince.IsZero() && (!isOpen || !behind[name].IsZero()) {
			behind[name] = known.owedSince
		}
	}
	h.db.mu.Unlock()
	for _, since := range behind {
		if !since.IsZero() {
			logs, age = logs+1, max(age, time.Since(since))
		}
	}
	return logs, age
}
