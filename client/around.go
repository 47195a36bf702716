package client

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const (
	// nearestTrees are asked for first, on each side. Each further request asks for widening times as many.
	nearestTrees = 2
	widening     = 8
	maxOutward   = 2048
)

// HeadsAround returns heads that place a time among the log's leaves, smallest first: the nearest
// on both sides of at, and further out the first earlier one that satisfies early and the first later
// one that satisfies late, among 2,048 trees a side. The newest tree counts as the last of them.
// early and late may be nil.
//
// Heads that the log's keys did not sign are passed over, and a log that serves no such heads has none.
func (c *Client) HeadsAround(ctx context.Context, at time.Time, early, late func(checkpoint.SignedHead) bool) ([]checkpoint.SignedHead, error) {
	s, err := c.connect(ctx)
	if err != nil || s.minimal {
		return nil, err
	}
	route := "heads?at=" + at.UTC().Format(time.RFC3339Nano)
	nearest, err := s.askHeads(ctx, route, nearestTrees)
	if err != nil || len(nearest) == 0 {
		return nil, err
	}
	var heads, earlier, later []checkpoint.SignedHead
	for _, kept := range nearest {
		if head, valid := s.openKept(kept); valid {
			heads = append(heads, head)
		}
	}
	if early != nil && !slices.ContainsFunc(heads, early) {
		earlier, err = s.searchOutward(ctx, route, below, nearest[0].Size, early)
	}
	if err == nil && late != nil && !slices.ContainsFunc(heads, late) {
		later, err = s.searchOutward(ctx, route, above, nearest[len(nearest)-1].Size, late)
	}
	if heads = slices.Concat(earlier, heads, later); err == nil {
		err = c.confirmUnseen(ctx, s, heads)
	}
	if err != nil {
		return nil, err
	}
	return heads, nil
}

// side names the parameter that goes on from a size.
type side string

const (
	below side = "below"
	above side = "above"
)

// searchOutward returns the first wanted head on one side of a size, if there is one.
func (s *session) searchOutward(ctx context.Context, route string, way side, size uint64, wanted func(checkpoint.SignedHead) bool) ([]checkpoint.SignedHead, error) {
	for searched, limit := 0, nearestTrees; searched < maxOutward && (way == above || size > 0); searched += limit {
		limit = min(limit*widening, wire.MaxHeadsLimit)
		page, err := s.askHeads(ctx, fmt.Sprintf("%s&%s=%d", route, way, size), limit)
		if err != nil {
			return nil, err
		}
		if way == below {
			slices.Reverse(page)
		}
		for _, kept := range page {
			if head, valid := s.openKept(kept); valid && wanted(head) {
				return []checkpoint.SignedHead{head}, nil
			}
		}
		if len(page) < limit {
			break
		}
		size = page[len(page)-1].Size
	}
	return nil, nil
}

func (s *session) askHeads(ctx context.Context, route string, limit int) ([]wire.KeptHead, error) {
	answer, err := remote.Ask[wire.Heads](ctx, s.server, remote.Request{Route: fmt.Sprintf("%s&limit=%d", route, limit)})
	if remote.NotServed(err) {
		return nil, nil
	}
	// Two forms of limit trees on two sides, and the newest ones, are all that a log may make a reader check.
	return answer.Heads[:min(len(answer.Heads), 4*(limit+1))], err
}

func (s *session) openKept(kept wire.KeptHead) (head checkpoint.SignedHead, valid bool) {
	head, _, err := s.latest().identity.Open(kept.Signed())
	return head, err == nil && head.Tree == kept.Tree
}
