package tenant

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/tlog"
)

// seat is the place of one tenant's log, from its opening to its closing.
type seat struct {
	// These are guarded by Host.mu.
	users    int
	lastUsed time.Time
	leaving  bool

	opened chan struct{} // closed once log or err is set
	log    *Log
	err    error
	gone   chan struct{} // closed once another seat may take its place
}

func (h *Host) sit(ctx context.Context, name string) (*seat, error) {
	for {
		h.mu.Lock()
		s := h.seats[name]
		switch {
		case h.closed:
			h.mu.Unlock()
			return nil, tlog.ErrClosed
		case s == nil:
			s = &seat{opened: make(chan struct{}), gone: make(chan struct{})}
			h.seats[name] = s
			h.background.Go(func() { h.fill(name, s) })
			fallthrough
		case !s.leaving:
			s.users++
			h.mu.Unlock()
			return s, nil
		}
		h.mu.Unlock()
		select {
		case <-s.gone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Host) rise(s *seat) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.users, s.lastUsed = s.users-1, time.Now()
}

// fill opens a log for all who wait, whether or not the first of them still does.
func (h *Host) fill(name string, s *seat) {
	h.makeRoom()
	if s.log, s.err = h.open(h.ctx, name); s.err != nil {
		h.vacate(name, s, s.err)
	}
	close(s.opened)
}

// vacate removes a seat, and remembers whether its log was well.
func (h *Host) vacate(name string, s *seat, trouble error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.troubles[name]
	if delete(h.troubles, name); trouble != nil && !errors.Is(trouble, ErrUnknown) && !h.closed {
		h.troubles[name] = trouble
		if s.log == nil && (before == nil || before.Error() != trouble.Error()) {
			h.config.Logger.Error("a tenant's log cannot be opened", "tenant", name, "error", trouble)
		}
	}
	delete(h.seats, name)
	close(s.gone)
}

func (s *seat) isOpen() bool {
	select {
	case <-s.opened:
		return s.log != nil && !s.leaving
	default:
		return false
	}
}

// makeRoom closes the log that has been idle longest, if too many are open. Logs in use stay.
func (h *Host) makeRoom() {
	h.mu.Lock()
	var oldest *seat
	for _, s := range h.seats {
		if len(h.seats) > h.config.MaxOpen && s.users == 0 && s.isOpen() && (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) {
			oldest = s
		}
	}
	if oldest != nil {
		oldest.leaving = true
	}
	h.mu.Unlock()
	if oldest != nil {
		h.dismiss(oldest)
	}
}

// leavers marks and returns the open logs that are to close.
func (h *Host) leavers(leaves func(*seat) bool) (found []*seat) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.seats {
		if s.isOpen() && leaves(s) {
			s.leaving, found = true, append(found, s)
		}
	}
	return found
}

func (h *Host) dismiss(s *seat) {
	ctx, cancel := context.WithTimeout(context.Background(), closeDeadline)
	defer cancel()
	trouble := s.log.Ready()
	if err := s.log.close(ctx); err != nil {
		h.config.Logger.Warn("a tenant's log did not close cleanly", "tenant", s.log.Name, "error", err)
	}
	h.vacate(s.log.Name, s, trouble)
}

func (h *Host) dismissAll(seats []*seat) {
	var closing errgroup.Group
	closing.SetLimit(closingAtOnce)
	for _, s := range seats {
		closing.Go(func() error { h.dismiss(s); return nil })
	}
	_ = closing.Wait() // dismiss has logged its failures
}
