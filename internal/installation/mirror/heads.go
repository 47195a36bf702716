package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/tlog"
)

const (
	// maxCosigners bounds what a log can have its mirrors remember of witnesses.
	maxCosigners = 128
	// unsettledTrees is how many of its last kept trees a log may still add cosignatures to.
	unsettledTrees = 4
)

// LogError is a failure of the log's, and not of the mirror's.
type LogError struct{ error }

func (e LogError) Unwrap() error { return e.error }

// Cosigned takes in checkpoints that witnesses have cosigned. Only valid cosignatures by keys are
// kept, each witness's newest. One on a larger tree than the mirror's waits until that is read.
func (m *Mirror) Cosigned(ctx context.Context, keys []checkpoint.WitnessKey, notes ...checkpoint.Note) error {
	c, err := m.Copy(ctx)
	if err != nil {
		return err
	}
	log, err := c.Open(ctx, nil)
	if err != nil {
		return err
	}
	next, changed := *m.progress, false
	next.Cosigned = slices.Clone(next.Cosigned)
	notes, m.ahead = slices.Concat(m.ahead, notes), nil
	for _, note := range notes {
		head, _, err := c.Identity.Open(checkpoint.SignedHead{Checkpoint: note})
		if err == nil && head.Tree.Size > c.Head.Tree.Size && len(m.ahead) < maxCosigners && !slices.Contains(m.ahead, note) {
			m.ahead = append(m.ahead, note)
		}
		if err == nil {
			_, err = log.View().Past(ctx, head)
		}
		for i := 0; err == nil && i < len(keys); i++ {
			changed = next.takeCosignature(keys[i], head) || changed
		}
	}
	if !changed {
		return nil
	}
	return m.save(&next)
}

// takeCosignature reports whether head has a newer cosignature by key than the one that is kept.
func (p *progress) takeCosignature(key checkpoint.WitnessKey, head checkpoint.SignedHead) bool {
	cosignature, valid := head.Checkpoint.Cosignature(key)
	if !valid {
		return false
	}
	name, _, _ := strings.Cut(key.String(), "+")
	seen := wire.WitnessStatus{
		Name: name, VerifierKey: key.String(), TreeSize: head.Tree.Size, CosignedAt: cosignature.Time.Format(checkpoint.TimeLayout),
		Checkpoint: head.Checkpoint.WithoutCosignatures() + checkpoint.Note(cosignature.Line),
	}
	switch at := slices.IndexFunc(p.Cosigned, func(kept wire.WitnessStatus) bool { return kept.VerifierKey == seen.VerifierKey }); {
	case at < 0 && len(p.Cosigned) < maxCosigners:
		p.Cosigned = append(p.Cosigned, seen)
	case at >= 0 && (p.Cosigned[at].TreeSize < seen.TreeSize || p.Cosigned[at].TreeSize == seen.TreeSize && p.Cosigned[at].CosignedAt < seen.CosignedAt):
		p.Cosigned[at] = seen
	default:
		return false
	}
	p.Checkpoint = p.Checkpoint.WithLatest(seen.Checkpoint)
	return true
}

// FetchHeads copies the heads that the log has kept since the last call, and its witnesses' newest
// checkpoints. The log cannot displace a cosignature by one of trusted. Its own faults are a [LogError].
func (m *Mirror) FetchHeads(ctx context.Context, log remote.Server, trusted []checkpoint.WitnessKey) error {
	listed, err := remote.Ask[wire.Witnesses](ctx, log, remote.Request{Route: "witnesses"})
	if err != nil && !remote.NotServed(err) {
		return LogError{err}
	}
	keys, notes := slices.Clone(trusted), []checkpoint.Note{}
	for _, witness := range listed.Witnesses[:min(len(listed.Witnesses), maxCosigners)] {
		// Signature lines are told apart by their key's name and id, which anyone can match.
		if key, err := checkpoint.ParseWitnessKey(witness.VerifierKey); err == nil && !slices.ContainsFunc(keys, key.SameName) {
			keys = append(keys, key)
		}
		notes = append(notes, witness.Checkpoint)
	}
	if err := m.Cosigned(ctx, keys, notes...); err != nil {
		return err
	}
	for more := true; more; {
		// A time that has not come has the log keep nothing for this reader's sake.
		route := fmt.Sprintf("heads?at=9999-01-01T00:00:00Z&above=%d&limit=%d", m.progress.Settled, wire.MaxHeadsLimit)
		page, err := remote.Ask[wire.Heads](ctx, log, remote.Request{Route: route})
		if err != nil && !remote.NotServed(err) {
			return LogError{err}
		}
		if more, err = m.keepPage(ctx, page.Heads, keys); err != nil {
			return err
		}
	}
	return nil
}

// keepPage keeps the heads of one answer that the log signed, and reports whether more are to be had.
func (m *Mirror) keepPage(ctx context.Context, page []wire.KeptHead, keys []checkpoint.WitnessKey) (more bool, err error) {
	c, err := m.Copy(ctx)
	if err != nil {
		return false, err
	}
	var heads []checkpoint.SignedHead
	var sizes []uint64
	for _, kept := range page {
		head, _, err := c.Identity.Open(kept.Signed())
		if err != nil || head.TreeHead.Payload == "" || head.Tree.Size <= m.progress.Settled || head.Tree.Size > c.Head.Tree.Size {
			continue
		}
		if slices.ContainsFunc(keys, head.Checkpoint.HasBadCosignature) {
			head.Checkpoint = head.Checkpoint.WithoutCosignatures()
		}
		heads, sizes = append(heads, head), append(sizes, head.Tree.Size)
	}
	sizes = slices.Compact(slices.Sorted(slices.Values(sizes)))
	if more = len(sizes) >= wire.MaxHeadsLimit; !more {
		heads = withoutUnkept(heads, page)
	}
	if err := tlog.CopyHeads(ctx, c.store, heads); err != nil || len(sizes) <= unsettledTrees+2 {
		return false, err
	}
	next := *m.progress
	next.Settled = sizes[len(sizes)-unsettledTrees-3]
	return more, m.save(&next)
}

// withoutUnkept drops the two trees that end a log's list without being kept: its newest, and the newest with
// a quorum. A busy log has new ones for each reader. They come in one form, and a kept tree nearly always in two.
func withoutUnkept(heads []checkpoint.SignedHead, page []wire.KeptHead) []checkpoint.SignedHead {
	for range 2 {
		if last := len(page) - 1; last == 0 || last > 0 && page[last].Size != page[last-1].Size {
			heads = slices.DeleteFunc(heads, func(head checkpoint.SignedHead) bool { return head.Tree == page[last].Tree })
			page = page[:last]
		}
	}
	return heads
}

// keepReplaced keeps the mirror's head if next is of a later minute, so that the mirror dates
// its leaves by itself, and shows until when a tree was the newest.
func (m *Mirror) keepReplaced(ctx context.Context, next checkpoint.SignedHead) error {
	c, err := m.Copy(ctx)
	if errors.Is(err, ErrEmpty) || err == nil && next.Time.Unix()/60 == c.Head.Time.Unix()/60 {
		return nil
	}
	if err != nil {
		return err
	}
	return tlog.CopyHeads(ctx, c.store, []checkpoint.SignedHead{c.Head})
}
