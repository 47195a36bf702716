package verify

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/receipt"
)

// takeCarriedProofs keeps the log's heads among those in the receipt, and
// reports whether the proof for the item's own leaf, if any, was acceptable.
func (s *subject) takeCarriedProofs(issuers []checkpoint.PublicKey) (ownAccepted bool) {
	var err error
	for i, leaf := range s.item.Leaves {
		switch err = nil; {
		case leaf.Proof == nil:
		case headTrust(s.log, issuers, leaf.Proof.TreeHead).LocalLog:
			s.noteSetAside(leaf)
		default:
			err = s.takeCarried(i)
		}
		// The format has normally said so already, under its own check's name.
		if err != nil && s.Status() != receipt.Fail {
			s.add(checkHeld, "", fmt.Errorf("the proof of the %s: %w", leaf.Role, err))
		}
	}
	return err == nil
}

func (s *subject) noteSetAside(leaf receipt.Leaf) {
	switch leaf.Role {
	case receipt.Own:
		s.note("the receipt's tree head is of its issuer's local log, and is set aside")
	case receipt.Precommit:
		s.note("that the call was authorized before it ran is the issuer's word: its local log gives the order")
	}
}

func (s *subject) takeCarried(i int) error {
	leaf := s.item.Leaves[i]
	head, signer, err := s.log.Open(checkpoint.SignedHead{TreeHead: leaf.Proof.TreeHead})
	if err != nil {
		return err
	}
	return s.take(i, head, signer, leaf.Proof.Inclusion)
}

func (v *verifier) takeStored(s *subject, i int, stored checkpoint.ProofFile) error {
	head, signer, err := v.opener.Open(s.log, stored.Checkpoint)
	if errors.Is(err, client.ErrRetiredKey) {
		return err
	}
	if err != nil {
		return fmt.Errorf("%w, so the named log did not sign it", err)
	}
	return s.take(i, head, signer, stored.Inclusion)
}

// take checks that one of the log's heads covers the item's i-th leaf. The head
// is kept even if the proof fails: the log must still stand by it.
func (s *subject) take(i int, head checkpoint.SignedHead, signer checkpoint.PublicKey, inclusion checkpoint.Inclusion) error {
	leaf, p := s.item.Leaves[i], &s.places[i]
	if last := len(s.heads) - 1; last < 0 || head.Checkpoint == "" || s.heads[last].Checkpoint != head.Checkpoint {
		s.heads = append(s.heads, head)
	}
	if err := head.Tree.VerifyInclusion(leaf.Hash, inclusion); err != nil {
		return fmt.Errorf("%w, so it is another file's proof, or was altered", err)
	}
	head = s.weighSigner(leaf.Hash, head, signer)
	if !mustBeLogged(leaf) {
		return nil
	}
	if !p.found {
		p.found, p.index = true, inclusion.LeafIndex
	}
	s.signer = cmp.Or(s.signer, signer)
	p.brought = p.brought.earliest(datingOf(head, nil))
	if head.Checkpoint != "" {
		p.stored = head.Checkpoint
	}
	return nil
}

// takeStoredProofs adds a check for each proof, or one for all those of a chain or a bundle.
func (v *verifier) takeStoredProofs(s *subject) {
	var numbered, absent int
	for i, leaf := range s.item.Leaves {
		stored, err := v.proofs.Read(leaf.Hash)
		if errors.Is(err, fs.ErrNotExist) {
			if mustBeLogged(leaf) && (s.places[i].found || v.log.client != nil) {
				absent++
			}
			continue
		}
		if err == nil {
			if err = v.takeStored(s, i, stored); err != nil {
				err = fmt.Errorf("%s: %w", v.proofs.Path(leaf.Hash), err)
			}
		}
		if err != nil && mustBeLogged(leaf) && v.log.client == nil {
			s.wantsLog = false
		}
		switch {
		case leaf.Position == 0:
			s.add(storedCheckName(leaf), fmt.Sprintf("leaf %d of %d, %s", stored.Inclusion.LeafIndex, stored.Inclusion.TreeSize, logName(s.log.LogID)), err)
		case err != nil:
			s.add(checkStored, "", fmt.Errorf("sequence %d: %w", leaf.Position, err))
			return
		default:
			numbered++
		}
	}
	if numbered > 0 {
		s.add(checkStored, fmt.Sprintf("%d leaves, %s", numbered, logName(s.log.LogID)), nil)
	}
	if absent == 1 {
		s.note("no proof is stored in %s", v.proofs)
	} else if absent > 1 {
		s.note("no proof is stored in %s for %d leaves", v.proofs, absent)
	}
}

func storedCheckName(leaf receipt.Leaf) string {
	if leaf.Role == receipt.Own {
		return checkStored
	}
	return checkStored + " of the " + string(leaf.Role)
}

// sightings are the roots that the proofs at hand give for each size of each log.
type sightings map[sightingKey]sighting

type sightingKey struct {
	logID string
	size  uint64
}

type sighting struct {
	root checkpoint.Hash
	path string
}

// compare finds the one kind of fork that shows without the log: two roots for one size.
func (seen sightings) compare(subjects []*subject) error {
	for _, s := range subjects {
		for _, head := range s.heads {
			key := sightingKey{head.LogID, head.Tree.Size}
			first, known := seen[key]
			if !known {
				seen[key] = sighting{head.Tree.Root, s.Path}
			} else if first.root != head.Tree.Root {
				return fmt.Errorf("the log signed two different trees of %d leaves, one for %s and one for %s, so it has shown two histories. "+
					"Keep both files and their proofs", key.size, first.path, s.Path)
			}
		}
	}
	return nil
}
