package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

const (
	firstPage = 16
	keptPage  = 256
	// maxKeptSearched ends a search after a week of a busy log's history.
	maxKeptSearched = 7 * 24 * 60
)

// KeptHeads returns, from the log's thinned history, the heads that date the
// leaves at indexes: for each, the first that covers it and the first that also
// satisfies wanted, among the next 10,080. wanted may be nil.
//
// Leaves that lie close share a request. Heads that the log's keys did not sign
// are passed over, and a log that serves no history has none.
func (c *Client) KeptHeads(ctx context.Context, indexes []uint64, wanted func(checkpoint.SignedHead) bool) ([]checkpoint.SignedHead, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	search := keptSearch{log: s, wanted: wanted, waiting: slices.Compact(slices.Sorted(slices.Values(indexes)))}
	for more, limit := true, min(len(search.waiting), firstPage); more && len(search.waiting) > 0; {
		since := max(search.since, search.waiting[0])
		page, err := remote.Ask[struct {
			Checkpoints []wire.KeptHead `json:"checkpoints"`
		}](ctx, s.server, remote.Request{Route: fmt.Sprintf("checkpoints?since=%d&limit=%d", since, limit)})
		if remote.NotServed(err) {
			break
		}
		if err != nil {
			return nil, err
		}
		for _, kept := range page.Checkpoints {
			search.consider(kept)
		}
		more, limit = len(page.Checkpoints) >= limit && search.since > since, search.nextLimit(since, len(page.Checkpoints))
	}
	if err := c.confirmUnseen(ctx, s, search.found); err != nil {
		return nil, err
	}
	return search.found, nil
}

// keptSearch walks up a log's kept heads.
type keptSearch struct {
	log    *session
	wanted func(checkpoint.SignedHead) bool
	// waiting are the indexes, in order, that have no wanted head yet.
	waiting []uint64
	// since is the last size considered.
	since uint64
	// covered counts the waiting indexes that some found head covers.
	covered int
	// passed counts the heads since the last that was found.
	passed int
	found  []checkpoint.SignedHead
}

// nextLimit asks for many heads only while most of them may be needed, going by how far the last got heads reached from since.
func (k *keptSearch) nextLimit(since uint64, got int) int {
	const growth = 4
	if len(k.waiting) == 0 {
		return 0
	}
	near, _ := slices.BinarySearch(k.waiting, k.waiting[0]+growth*(k.since-since))
	return min(max(min(near, growth*got), 1)+growth*k.passed, keptPage)
}

func (k *keptSearch) consider(kept wire.KeptHead) {
	below, _ := slices.BinarySearch(k.waiting, kept.Size)
	if kept.Size <= k.since {
		return
	}
	if k.since = kept.Size; below == 0 {
		return
	}
	head, valid := k.log.openKept(kept)
	enough := valid && (k.wanted == nil || k.wanted(head))
	if k.passed++; enough || (valid && below > k.covered) {
		k.found, k.covered, k.passed = append(k.found, head), below, 0
	}
	if enough || k.passed >= maxKeptSearched {
		k.waiting, k.covered, k.passed = k.waiting[below:], 0, 0
	}
}
