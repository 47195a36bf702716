// Package lookups asks a log and its witnesses where hashes first occur in one tree, and weighs their signed answers.
package lookups

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// Tree is the tree that is asked about, and whose word may count for it.
type Tree struct {
	checkpoint.Tree
	LogID string
	Keys  []checkpoint.PublicKey
	// LeavesAt returns leaves of the tree, checked against its root.
	LeavesAt func(ctx context.Context, indexes []uint64) (map[uint64]checkpoint.Hash, error)
}

// Finding is what the answers to one question come to.
type Finding struct {
	Question []checkpoint.Hash
	// Indexes has the earliest place that any answer gives for a hash. That the hash is there is proved.
	Indexes map[checkpoint.Hash]uint64
	// Agreed are the keys that signed just that, in Answers. Refuted signed something else, which the tree disproves.
	Agreed, Refuted []checkpoint.PublicKey
	Answers         []checkpoint.Envelope
}

type answer struct {
	wire.LookupStatement
	envelope checkpoint.Envelope
	signer   checkpoint.PublicKey
}

// Weigh passes over an answer that none of the keys signed, or that is about another tree or
// question. A nil question is that of the first answer that counts. One proof outweighs any number of absences.
func (t Tree) Weigh(ctx context.Context, question []checkpoint.Hash, envelopes []checkpoint.Envelope) (Finding, error) {
	var answers []answer
	var claimed []uint64
	for _, envelope := range envelopes {
		a, err := t.open(envelope)
		if err != nil || question != nil && !slices.Equal(a.LeafHashes, question) {
			continue
		}
		question, answers = a.LeafHashes, append(answers, a)
		for _, index := range a.Indexes {
			if index != nil && *index < t.Size {
				claimed = append(claimed, *index)
			}
		}
	}
	leaves, err := t.LeavesAt(ctx, claimed)
	if err != nil {
		return Finding{}, err
	}
	f := Finding{Question: question, Indexes: map[checkpoint.Hash]uint64{}}
	for _, a := range answers {
		for i, index := range a.Indexes {
			if first, found := f.Indexes[question[i]]; index != nil && *index < t.Size && leaves[*index] == question[i] && (!found || *index < first) {
				f.Indexes[question[i]] = *index
			}
		}
	}
	for _, a := range answers {
		if f.agrees(a) {
			f.Agreed, f.Answers = append(f.Agreed, a.signer), append(f.Answers, a.envelope)
		} else {
			f.Refuted = append(f.Refuted, a.signer)
		}
	}
	return f, nil
}

func (f Finding) agrees(a answer) bool {
	for i, index := range a.Indexes {
		if first, found := f.Indexes[f.Question[i]]; found != (index != nil) || found && *index != first {
			return false
		}
	}
	return true
}

func (t Tree) open(envelope checkpoint.Envelope) (a answer, err error) {
	payload, signer, err := envelope.Open(t.Keys...)
	if err == nil {
		err = json.Unmarshal(payload, &a.LookupStatement)
	}
	a.envelope, a.signer = envelope, signer
	if err == nil && (envelope.PayloadType != wire.LookupType || a.Log != t.LogID || a.TreeSize != t.Size || a.RootHash != t.Root ||
		len(a.Indexes) != len(a.LeafHashes) || len(a.LeafHashes) == 0) {
		err = errors.New("it is no lookup in this tree")
	}
	return a, err
}
