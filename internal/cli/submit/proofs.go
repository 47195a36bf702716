package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/intake"
)

// keepProofs waits for any witnesses, and writes the proofs that are missing,
// damaged or short of cosignatures. A good one stays: it is what holds the log
// to its earlier word.
func (s *Submitter) keepProofs(ctx context.Context, leaves []checkpoint.Hash, indexes map[checkpoint.Hash]uint64) error {
	if s.proofs == "" {
		_, _, err := s.witness(ctx, leaves, indexes)
		return err
	}
	if err := os.MkdirAll(string(s.proofs), 0o755); err != nil {
		return fmt.Errorf("the files are logged, but their proofs cannot be kept: %w", err)
	}
	wanted, err := s.lackingProofs(ctx, leaves)
	if err != nil || len(wanted) == 0 {
		return err
	}
	proofs, err := s.fetchProofs(ctx, wanted, indexes)
	if err != nil || proofs == nil {
		return err
	}
	if len(proofs) != len(wanted) {
		return fmt.Errorf("%w: it now denies %d leaves that it had just proved", client.ErrCheckFailed, len(wanted)-len(proofs))
	}
	errs := make([]error, len(wanted))
	intake.InParallel(len(wanted), func(i int) { errs[i] = s.proofs.Write(wanted[i], proofs[wanted[i]]) })
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("the files are logged, but their proofs cannot be kept: %w", err)
	}
	return nil
}

// fetchProofs returns nil if the leaves must be witnessed and are not.
func (s *Submitter) fetchProofs(ctx context.Context, leaves []checkpoint.Hash, indexes map[checkpoint.Hash]uint64) (map[checkpoint.Hash]client.Proof, error) {
	if s.witnesses == nil {
		return s.client.Proofs(ctx, leaves)
	}
	head, witnessed, err := s.witness(ctx, leaves, indexes)
	if !witnessed {
		return nil, err
	}
	wanted := make(map[checkpoint.Hash]uint64, len(leaves))
	for _, leaf := range leaves {
		wanted[leaf] = indexes[leaf]
	}
	return s.client.ProofsUnder(ctx, head, wanted)
}

// witness returns one cosigned head that covers all the leaves. A missing quorum
// is no error here, so that the remaining files are still logged.
func (s *Submitter) witness(ctx context.Context, leaves []checkpoint.Hash, indexes map[checkpoint.Hash]uint64) (head checkpoint.SignedHead, witnessed bool, err error) {
	if s.witnesses == nil || len(leaves) == 0 {
		return head, false, nil
	}
	last := slices.MaxFunc(leaves, func(a, b checkpoint.Hash) int { return cmp.Compare(indexes[a], indexes[b]) })
	head, err = s.witnessedHead(ctx, last, indexes[last])
	if errors.Is(err, client.ErrNotWitnessed) {
		s.witnesses.miss(leaves, indexes, err)
		return head, false, nil
	}
	return head, err == nil, err
}

// lackingProofs also has the log stand by the sound proofs that are to be
// replaced, which may be the only evidence of another history.
func (s *Submitter) lackingProofs(ctx context.Context, leaves []checkpoint.Hash) ([]checkpoint.Hash, error) {
	stored, errs := make([]checkpoint.SignedHead, len(leaves)), make([]error, len(leaves))
	intake.InParallel(len(leaves), func(i int) { stored[i], errs[i] = s.storedHead(leaves[i]) })
	var wanted []checkpoint.Hash
	outdone := map[checkpoint.Tree]checkpoint.SignedHead{}
	for i, head := range stored {
		if head.Checkpoint == "" {
			wanted = append(wanted, leaves[i])
		} else if !s.witnesses.meets(head.Checkpoint) {
			wanted, outdone[head.Tree] = append(wanted, leaves[i]), head
		}
	}
	err := cmp.Or(errs...)
	if err == nil && len(outdone) > 0 {
		_, err = s.client.Confirm(ctx, slices.Collect(maps.Values(outdone))...)
	}
	return wanted, err
}

// storedHead is zero if there is no sound proof. It fails rather than let a
// proof of another log or key be overwritten.
func (s *Submitter) storedHead(leaf checkpoint.Hash) (checkpoint.SignedHead, error) {
	stored, err := s.proofs.Read(leaf)
	claimed, _ := stored.Checkpoint.UnverifiedHead() // reading has parsed it
	if sound := err == nil && claimed.Tree.VerifyInclusion(leaf, stored.Inclusion) == nil; !sound {
		return checkpoint.SignedHead{}, nil
	}
	head, _, err := s.opener.Open(s.log, stored.Checkpoint)
	if err != nil {
		// Not wrapped: the fault is not this log's.
		return head, fmt.Errorf("%s is a proof that this log did not sign (%s), and is not overwritten: "+
			"use one directory of proofs for each log, or remove the file", s.proofs.Path(leaf), err.Error())
	}
	return head, nil
}
