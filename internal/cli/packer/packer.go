// Package packer makes a pack from files and a live log.
package packer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/clock"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/files/intake"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/verify"
)

// Job says what to pack, and from which log.
type Job struct {
	Paths    []string
	Out      string
	Log      client.Config
	Receipts receipt.Options
	// Policy, if not nil, names the quorum without which nothing is written.
	Policy *checkpoint.Policy
	// Scope is the question that the pack must answer. With a period, only the receipts that were logged in it are packed.
	Scope verify.Scope
	// Skipped, if not nil, is told of what is passed over in a directory.
	Skipped intake.SkipFunc
	// Clock may be nil, for the system's.
	Clock clock.Clock
}

// Result describes a pack that was written. It has not been verified.
type Result struct {
	Files int
	// Picked is nil unless the job has a period.
	Picked *Picked
	Log    client.Identity
	Head   checkpoint.SignedHead
	// Began is the log's size before any file was read.
	Began uint64
	// Small says that the pack has witnesses' lookups in place of the whole tree.
	Small bool
	// WhyWhole says why it is not, if the policy and the question would allow it.
	WhyWhole error
	// Unwitnessed reports a log whose witnesses have not cosigned all that was packed.
	Unwitnessed bool
}

// Run writes the pack. With an error, Out is left as it was.
func (j Job) Run(ctx context.Context) (result Result, err error) {
	if info, err := os.Stat(j.Out); err == nil && !pack.Is(j.Out) && (info.Size() > 0 || !info.Mode().IsRegular()) {
		return result, fmt.Errorf("%s exists and is no pack, so it is not replaced: give --out another name", j.Out)
	}
	listed, err := j.list()
	if err != nil {
		return result, err
	}
	r, err := j.connect(ctx)
	if err != nil {
		return result, err
	}
	var picked *Picked
	if j.hasPeriod() {
		picked = new(Picked)
		if listed.inputs, *picked, err = r.pick(ctx, j, listed.inputs); err != nil {
			return result, err
		}
	}
	write := func(out io.Writer, draft bool) (Result, error) {
		w, err := pack.NewWriter(out)
		if err == nil {
			err = r.addFiles(ctx, w, listed.inputs, receipt.NewReader(j.Receipts))
		}
		if err == nil && j.Scope.Issuers && !j.hasPeriod() {
			err = r.eachEntry(ctx, r.issuers, func(entry checkpoint.TrailEntry) { r.entries = append(r.entries, entry.Index) })
		}
		if err != nil {
			return Result{}, err
		}
		result, err := r.finish(ctx, w, listed.leftOut, draft)
		result.Files, result.Picked = w.Files(), picked
		return result, err
	}
	err = disk.Write(j.Out, 0o600, func(out io.Writer) (err error) {
		if j.mayBeSmall(r) && (len(r.witnesses.urls) > 0 || r.isCopy) {
			result, err = j.writeByDraft(ctx, r, out, write)
		} else if err = checkSize(r.began); err == nil {
			if result, err = write(out, false); j.mayBeSmall(r) && j.Policy != nil {
				result.WhyWhole = errors.New("the policy gives no witness's URL")
			}
		}
		return err
	})
	return result, err
}

// recording is what has been learnt of the log so far.
type recording struct {
	log    *client.Client
	isCopy bool
	// began is the log's head before any file was read, under that many handovers.
	began     checkpoint.SignedHead
	handovers int
	witnesses *witnesses
	period    period
	issuers   *receipt.Issuers
	// entries are the leaves of the issuers' trails that the question covers, whether or not their receipts are at hand.
	entries []uint64

	// unasked are leaves and slots yet to be looked up, and indexes where the others lie.
	unasked []sought
	indexes []uint64
	// reach is the largest tree for which a receipt carries a proof.
	reach uint64
	// hasReceipts is false while all the files are plain.
	hasReceipts bool
}

func (j Job) connect(ctx context.Context) (*recording, error) {
	j.Log.AcceptCopy = true
	config, err := j.Log.ForPolicy(ctx, j.Policy)
	if err != nil {
		return nil, err
	}
	r := &recording{issuers: receipt.NewIssuers(j.Receipts)}
	if r.log, err = client.New(config); err != nil {
		return nil, err
	}
	identity, err := r.log.Identity(ctx)
	if err != nil {
		return nil, err
	}
	if r.isCopy, _ = r.log.Copy(ctx); r.log.Stopped(ctx) {
		return nil, errors.New("the log has stopped signing and may have lost leaves, so a pack of it could hide receipts")
	}
	if r.witnesses, err = j.newWitnesses(r.log); err != nil {
		return nil, err
	}
	if err := r.witnesses.ask(ctx); errors.Is(err, errors.ErrUnsupported) {
		return nil, errors.New("this log speaks only agent-custody's protocol, which has no tiles, so it cannot be packed")
	} else if err != nil {
		return nil, err
	}
	// The bounds come first, so that the pack's head is no older than any of theirs.
	if err := r.findPeriod(ctx, j.Scope.Since, j.Scope.Until); err != nil {
		return nil, err
	}
	if r.began, err = r.log.Head(ctx); err != nil {
		return nil, err
	}
	r.handovers = len(identity.Handovers)
	return r, nil
}

func checkSize(head checkpoint.SignedHead) error {
	if head.Tree.Size > pack.MaxLeaves {
		return fmt.Errorf("the log has %d leaves, and a pack holds at most %d unless witnesses keep them: use the proofs of `logctl submit --proofs`", head.Tree.Size, pack.MaxLeaves)
	}
	return nil
}

func (r *recording) finish(ctx context.Context, w *pack.Writer, leftOut []pack.LeftOut, draft bool) (result Result, err error) {
	var needed uint64
	if len(r.indexes) > 0 {
		needed = slices.Max(r.indexes) + 1
	}
	if err := r.witnesses.await(ctx, max(needed, r.began.Tree.Size)); err != nil {
		return result, err
	}
	kept, err := r.log.KeptHeads(ctx, slices.Concat(r.indexes, r.entries), r.witnesses.suffices)
	if err != nil {
		return result, fmt.Errorf("fetching the heads that date the receipts: %w", err)
	}
	if result.Head, err = r.log.Head(ctx); err != nil {
		return result, err
	}
	if result.Log, err = r.witnesses.excludeLogKeys(ctx); err != nil {
		return result, err
	}
	if err := r.witnesses.require(needed); err != nil {
		return result, err
	}
	result.Began, result.Unwitnessed = r.began.Tree.Size, !r.witnesses.cover(needed, result.Head.Tree.Size)
	// A later head may hold receipts that were issued after the files were read.
	if began := result.Began; began < result.Head.Tree.Size && began >= max(needed, r.reach) &&
		r.witnesses.cover(needed, began) && len(result.Log.Handovers) == r.handovers {
		result.Head = r.began
	}
	head := result.Head
	var leaves iter.Seq2[[]checkpoint.Hash, error]
	if !draft {
		if err := checkSize(head); err != nil {
			return result, err
		}
		leaves = r.log.Leaves(ctx, head.Tree, 0)
	}
	heads := slices.DeleteFunc(slices.Concat(r.witnesses.heads, r.period.heads, pack.Thin(kept)), func(h checkpoint.SignedHead) bool { return h.Tree.Size > head.Tree.Size })
	log := pack.Log{Head: wire.HeadOf(head), Keys: result.Log.Keys, Handovers: trust.Envelopes(result.Log.Handovers), LeftOut: leftOut}
	if err := w.Finish(log, heads, leaves); err != nil {
		return result, err
	}
	return result, r.log.Remember(ctx)
}
