package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
)

// A copy, such as a witness's, serves what a log signed up to some moment. That it lacks
// what the log has signed since is no fault of either, so it shows nothing about the present.

// ErrBehind reports a copy of the log that ends before a head which the log has signed.
var ErrBehind = errors.New("the copy is behind the log")

// copyState is what a session knows of a copy.
type copyState struct {
	// grownTo is the largest size beyond the copy's that the log is known to have signed.
	grownTo atomic.Uint64
}

// Copy reports whether the URL is that of a copy, and a larger size than the copy's that the log is known to have, or 0.
func (c *Client) Copy(ctx context.Context) (isCopy bool, grownTo uint64) {
	s, err := c.connect(ctx)
	if err != nil || s.copy == nil {
		return false, 0
	}
	if grownTo = s.copy.grownTo.Load(); grownTo <= s.seen.newest().Tree.Size {
		grownTo = 0
	}
	return true, grownTo
}

// isBehind reports whether current, which a copy serves, may simply be older than a larger head.
func (s *session) isBehind(larger, current checkpoint.SignedHead) bool {
	return s.copy != nil && larger.Tree.Size > current.Tree.Size && (larger.Time.IsZero() || !current.Time.After(larger.Time))
}

func errBehind(format string, args ...any) error {
	return remedy.Reword(ErrBehind, "this is a copy of the log, and %s: use a newer copy, or the log itself", fmt.Sprintf(format, args...))
}

// passOver notes and reports a head that a copy has not caught up with.
func (s *session) passOver(head, current checkpoint.SignedHead) bool {
	if !s.isBehind(head, current) {
		return false
	}
	for known := s.copy.grownTo.Load(); known < head.Tree.Size && !s.copy.grownTo.CompareAndSwap(known, head.Tree.Size); {
		known = s.copy.grownTo.Load()
	}
	return true
}

// passOverAhead empties the sightings that a copy has not caught up with.
func (s *session) passOverAhead(ctx context.Context, sightings []Sighting) error {
	if s.copy == nil || !slices.ContainsFunc(sightings, func(seen Sighting) bool { return seen.Head.Tree.Size > s.seen.newest().Tree.Size }) {
		return nil
	}
	current, err := s.currentHead(ctx)
	for i, seen := range sightings {
		if err == nil && s.passOver(seen.Head, current) {
			sightings[i] = Sighting{Witness: seen.Witness, Err: remedy.Reword(ErrBehind, "it has seen %d leaves, and the copy has %d", seen.Head.Tree.Size, current.Tree.Size)}
		}
	}
	return err
}
