package packer

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/wire/lookups"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/verify"
)

const (
	// A tree of up to smallTree leaves is packed whole, which answers any question.
	smallTree = 4096
	// spareRoom, or as much again as the maker's own question took, is spent on each other that an auditor may ask.
	spareRoom = 1 << 20
)

// mayBeSmall reports whether witnesses' lookups could stand in for the tree.
func (j Job) mayBeSmall(r *recording) bool {
	return r.witnesses.policy != nil && !j.Scope.Complete && !j.Scope.Scan && r.began.Tree.Size > smallTree
}

// writeByDraft first writes a pack with no tree, and verifies that to learn what of the tree it needs.
// It writes the whole tree after all if the witnesses cannot vouch for that, or it would save too little.
func (j Job) writeByDraft(ctx context.Context, r *recording, out io.Writer, write func(io.Writer, bool) (Result, error)) (Result, error) {
	file, err := os.CreateTemp(filepath.Dir(j.Out), ".tmp-draft-*")
	if err != nil {
		return Result{}, err
	}
	defer os.Remove(file.Name())
	result, err := write(file, true)
	if err = errors.Join(err, file.Close()); err != nil {
		return result, err
	}
	draft, err := pack.Open(file.Name())
	if err != nil {
		return result, err
	}
	defer draft.Close()
	result.WhyWhole = j.rehearse(ctx, r, draft, result)
	if result.Small = result.WhyWhole == nil; result.Small {
		return result, draft.Rewrite(out, nil)
	}
	if err := checkSize(result.Head); err != nil {
		return result, err
	}
	return result, draft.Rewrite(out, r.log.Leaves(ctx, result.Head.Tree, 0))
}

func (j Job) rehearse(ctx context.Context, r *recording, draft *pack.Archive, made Result) error {
	// A chain's slots follow from its issuer's key, so without one the maker cannot ask what an auditor will.
	if len(j.Receipts.IssuerKeys) == 0 && r.hasReceipts {
		return errors.New("no issuer is named")
	}
	base, err := serverurl.Canonical(j.Log.URL)
	if err != nil {
		return err
	}
	room := int(min(made.Head.Tree.Size*uint64(storage.HashBytes)/2, pack.MaxExcerptBytes))
	draft.Excerpt = &pack.Excerpt{
		Servers: lookups.At(j.Log.URL, made.Log.LogID, r.witnesses.urls, j.Log.Transport), Room: room,
		Source: remote.Server{Base: base, Attempts: 3, Timeout: remote.RetryWindow, Transport: j.Log.Transport}.Spans,
	}
	ask := func(scope verify.Scope) error {
		scope.MaxAge = verify.AnyAge
		log := client.Config{LogID: made.Log.LogID, Keys: made.Log.Keys}
		return verify.Rehearse(ctx, verify.Config{Receipts: j.Receipts, Log: log, Policy: j.Policy.WitnessesOnly(), Scope: scope, Clock: j.Clock}, draft)
	}
	if err := ask(j.Scope); err != nil {
		return err
	}
	if len(draft.Excerpt.Lookups) == 0 {
		return errors.New("nothing shows that the witnesses keep the leaves")
	}
	spare := max(room-draft.Excerpt.Room, spareRoom)
	for _, scope := range []verify.Scope{{}, {Slice: true}, {Issuers: true, Since: j.Scope.Since, Until: j.Scope.Until}} {
		before := draft.Excerpt
		draft.Excerpt = before.Clone()
		draft.Excerpt.Room = min(spare, before.Room)
		if granted := draft.Excerpt.Room; ask(scope) == nil {
			draft.Excerpt.Room += before.Room - granted
		} else {
			draft.Excerpt = before
		}
	}
	return context.Cause(ctx)
}
