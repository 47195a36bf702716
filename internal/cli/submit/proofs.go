package submit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/parallel"
)

// finish does what follows the logging of leaves.
func (s *Submitter) finish(ctx context.Context, leaves []loggedLeaf) error {
	return s.retry(func() error {
		if err := s.updateKeys(ctx); err != nil {
			return err
		}
		return s.keepProofs(ctx, leaves)
	})
}

// keepProofs waits for any witnesses, and writes the proofs that are missing, damaged,
// short of cosignatures, or signed only by a retired key. A good one stays: it is what
// holds the log to its earlier word.
func (s *Submitter) keepProofs(ctx context.Context, leaves []loggedLeaf) error {
	if s.proofs == "" {
		_, _, err := s.awaitWitnesses(ctx, leaves)
		return err
	}
	if err := os.MkdirAll(string(s.proofs), 0o755); err != nil {
		return fmt.Errorf("the files are logged, but their proofs cannot be kept: %w", err)
	}
	wanted, err := s.lackingProofs(ctx, leaves)
	if err != nil || len(wanted) == 0 {
		return err
	}
	proofs, err := s.fetchProofs(ctx, wanted)
	if err != nil || proofs == nil {
		return err
	}
	if denied := slices.DeleteFunc(slices.Clone(wanted), func(leaf loggedLeaf) bool { _, proved := proofs[leaf.hash]; return proved }); len(denied) > 0 {
		return fmt.Errorf("%w: it now denies %d leaves that it had just proved", client.ErrCheckFailed, len(denied))
	}
	errs := make([]error, len(wanted))
	parallel.OnAllCores(len(wanted), func(i int) {
		proof := proofs[wanted[i].hash]
		errs[i] = s.proofs.Write(wanted[i].hash, proof.Inclusion, proof.Head.Checkpoint)
	})
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("the files are logged, but their proofs cannot be kept: %w", err)
	}
	return nil
}

// fetchProofs returns nil if the leaves must be witnessed and are not.
func (s *Submitter) fetchProofs(ctx context.Context, leaves []loggedLeaf) (map[checkpoint.Hash]client.Proof, error) {
	indexes := make(map[checkpoint.Hash]uint64, len(leaves))
	for _, leaf := range leaves {
		indexes[leaf.hash] = leaf.index
	}
	if s.witnesses == nil {
		return s.client.Proofs(ctx, slices.Collect(maps.Keys(indexes)))
	}
	head, witnessed, err := s.awaitWitnesses(ctx, leaves)
	if !witnessed {
		return nil, err
	}
	return s.client.ProofsUnder(ctx, head, indexes)
}

// lackingProofs returns the leaves that need a new proof. It first checks a valid one that
// is to be replaced against the log, since it may be the only evidence of another history.
func (s *Submitter) lackingProofs(ctx context.Context, leaves []loggedLeaf) ([]loggedLeaf, error) {
	stored, errs := make([]checkpoint.SignedHead, len(leaves)), make([]error, len(leaves))
	signers := make([]checkpoint.PublicKey, len(leaves))
	parallel.OnAllCores(len(leaves), func(i int) { stored[i], signers[i], errs[i] = s.storedHead(leaves[i].hash) })
	var wanted []loggedLeaf
	replaced := map[checkpoint.Tree]checkpoint.SignedHead{}
	for i, head := range stored {
		if _, retired := s.log.Retired(signers[i]); head.Checkpoint == "" {
			wanted = append(wanted, leaves[i])
		} else if retired || s.witnesses != nil && !s.witnesses.quorum.MetBy(head.Checkpoint) {
			wanted, replaced[head.Tree] = append(wanted, leaves[i]), head
		}
	}
	err := cmp.Or(errs...)
	if err == nil && len(replaced) > 0 {
		_, err = s.client.Confirm(ctx, slices.Collect(maps.Values(replaced))...)
	}
	return wanted, err
}

// storedHead returns a valid proof's head and the newest key that signed it, or zeros.
// It fails rather than let a proof of another log or key be overwritten.
func (s *Submitter) storedHead(leaf checkpoint.Hash) (checkpoint.SignedHead, checkpoint.PublicKey, error) {
	stored, err := s.proofs.Read(leaf)
	claimed, _ := stored.Checkpoint.UnverifiedHead() // reading has parsed it
	if valid := err == nil && claimed.Tree.VerifyInclusion(leaf, stored.Inclusion) == nil; !valid {
		return checkpoint.SignedHead{}, checkpoint.PublicKey{}, nil
	}
	head, signer, err := s.opener.Open(s.log, stored.Checkpoint)
	if err != nil {
		// Not wrapped: the fault is not this log's.
		return head, signer, fmt.Errorf("%s is a proof that this log did not sign (%s), and is not overwritten: "+
			"use one directory of proofs for each log, or remove the file", s.proofs.Path(leaf), err.Error())
	}
	return head, signer, nil
}
