package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/issue"
)

// sender logs a file's receipts in order. The file is its only queue, so whoever
// comes next logs what an outage or a crash has left.
type sender struct {
	file *file
	open func(context.Context) (*submit.Submitter, error)

	// moved has the tails of the files that were moved away, and may have a backlog.
	moved  []span
	moving sync.Mutex

	// turn guards the rest.
	turn turn
	log  *submit.Submitter
	// logged is the hash of a receipt that is in its slot, as all before it are.
	logged checkpoint.Hash
}

// logError is a fault of the log, or of the way to it, and not of the file.
type logError struct{ error }

func (e logError) Unwrap() error { return e.error }

func isLogError(err error) bool {
	_, is := errors.AsType[logError](err)
	return is
}

// exchange runs work with the log, about the file as it was at the end of receipts.
func (s *sender) exchange(ctx context.Context, receipts span, work func() error) error {
	err := s.turn.take(ctx)
	if err != nil {
		return logError{err}
	}
	defer s.turn.release()
	if s.log == nil {
		var log *submit.Submitter
		if log, err = s.open(ctx); err == nil {
			s.log = log
		}
	}
	if err == nil {
		err = work()
	}
	if diverged := errors.Is(err, errDiverged); err == nil || diverged {
		s.file.noteChecked(context.WithoutCancel(ctx), receipts.state, !diverged)
		return err
	}
	if ctx.Err() != nil && errors.Is(err, submit.ErrUncosigned) {
		err = remedy.Reword(context.Cause(ctx), "%v", err)
	} else if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return logError{err}
}

// catchUp logs the file's backlog, and checks that the log has no more of its chain.
func (s *sender) catchUp(ctx context.Context) error {
	tail, _, err := s.file.readLast()
	if err != nil {
		return err
	}
	return s.exchange(ctx, tail, func() error {
		last := tail.last()
		if err := s.placeMoved(ctx); err != nil || last.Sequence == 0 {
			return err
		}
		leaf, next := s.file.issuer.Leaf(last), s.file.issuer.Leaf(issue.Link{Chain: last.Chain, Sequence: last.Sequence + 1})
		held, err := s.log.Held(ctx, []checkpoint.Hash{*leaf.Slot, *next.Slot})
		if err != nil {
			return err
		}
		if _, further := held[*next.Slot]; further {
			// Another process may have added it since the tail was read.
			if _, now, err := s.file.readLast(); err != nil {
				return err
			} else if now == last {
				return s.file.diverged(fmt.Sprintf("ends at sequence %d, but the log has more of its chain", last.Sequence))
			}
		}
		if held[*leaf.Slot] != leaf.Hash {
			return s.place(ctx, tail, false)
		}
		s.logged = last.Hash
		return nil
	})
}

func (s *sender) noteMoved(tails ...span) {
	s.moving.Lock()
	defer s.moving.Unlock()
	s.moved = append(s.moved, tails...)
}

func (s *sender) placeMoved(ctx context.Context) error {
	s.moving.Lock()
	tails := s.moved
	s.moved = nil
	s.moving.Unlock()
	for i, tail := range tails {
		// To move a file away is the remedy for one that has diverged, so that stops no call.
		if err := s.place(ctx, tail, false); errors.Is(err, errDiverged) {
			s.file.warn(fmt.Errorf("the file that was at %s may have receipts that are not logged: run logctl submit on it", s.file.path))
		} else if err != nil {
			s.noteMoved(tails[i:]...)
			return err
		}
	}
	return nil
}

// send returns once the log holds receipts and all before them, under a quorum if one is required and await is set.
func (s *sender) send(ctx context.Context, receipts span, await bool) error {
	return s.exchange(ctx, receipts, func() error { return s.place(ctx, receipts, await) })
}

func (s *sender) place(ctx context.Context, receipts span, await bool) error {
	links := receipts.links
	if links[0].Previous != s.logged {
		backlog, err := s.backlog(ctx, receipts)
		if err != nil {
			return err
		}
		links = append(backlog, links...)
	}
	leaves := make([]receipt.Leaf, len(links))
	for i, link := range links {
		leaves[i] = s.file.issuer.Leaf(link)
	}
	err := s.log.Place(ctx, leaves, await)
	if conflict, taken := errors.AsType[*client.SlotError](err); taken {
		return s.contradicted(links[conflict.Entry])
	}
	if err == nil {
		s.logged = receipts.last().Hash
	}
	return err
}

func (s *sender) contradicted(link issue.Link) error {
	return s.file.diverged(fmt.Sprintf("has another receipt at sequence %d than the log", link.Sequence))
}

// maxReadBack bounds the slots that are asked about at once.
const maxReadBack = 4096

// backlog returns what the log lacks before receipts. Slots are filled
// in order, so it goes back in growing steps until one is filled.
func (s *sender) backlog(ctx context.Context, receipts span) ([]issue.Link, error) {
	var lacking []issue.Link // newest first
	for step, start, limit := receipts.links[:1], receipts.start, 16; ; limit = min(4*limit, maxReadBack) {
		before, slots := make([]receipt.Leaf, len(step)), make([]checkpoint.Hash, len(step))
		for i, link := range step {
			before[i] = s.file.issuer.Leaf(link.Before())
			slots[i] = *before[i].Slot
		}
		held, err := s.log.Held(ctx, slots)
		if err != nil {
			return nil, err
		}
		for i, link := range step {
			lacking = append(lacking, link)
			leaf, filled := held[slots[i]]
			if link.Sequence == 1 || leaf == before[i].Hash {
				slices.Reverse(lacking)
				return lacking[:len(lacking)-1], nil
			}
			if filled {
				return nil, s.contradicted(link.Before())
			}
		}
		oldest := lacking[len(lacking)-1]
		if step, start, err = s.file.readBefore(receipts.source, oldest, start, limit); err != nil {
			return nil, err
		}
		if len(step) == 0 {
			return nil, s.file.diverged(fmt.Sprintf("lacks sequence %d, and so does the log", oldest.Sequence-1))
		}
	}
}

// remember keeps the log's newest head for later runs.
func (s *sender) remember(ctx context.Context) error {
	if err := s.turn.take(ctx); err != nil {
		return err
	}
	defer s.turn.release()
	if s.log == nil {
		return nil
	}
	return s.log.Remember(ctx)
}
