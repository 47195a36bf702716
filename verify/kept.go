package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/internal/wire/lookups"
)

var errNoKeepers = errors.New("the witnesses that keep the leaves make no quorum")

// keptLookups finds hashes by the signed lookups of witnesses that keep the log's leaves.
type keptLookups struct {
	log     *connection
	servers *lookups.Servers
	// failed says that they once made no quorum, so they are not asked again. used says that they once did.
	failed, used bool
	refuted      []checkpoint.PublicKey
}

// lookup returns [errNoKeepers] unless a quorum agrees with every answer.
func (k *keptLookups) lookup(ctx context.Context, hashes []checkpoint.Hash) (client.Found, error) {
	if k.failed {
		return client.Found{}, errNoKeepers
	}
	head, err := k.log.Head(ctx)
	if err != nil {
		return client.Found{}, err
	}
	t, found := k.log.trust, client.Found{Indexes: make(map[checkpoint.Hash]uint64, len(hashes)), AsOf: head}
	for some := range slices.Chunk(hashes, wire.MaxAsked) {
		finding, err := k.servers.Ask(ctx, t.lookupsIn(head.Tree, t.settled.Keys[0], k.log), some)
		if err != nil {
			return found, err
		}
		k.refuted = append(k.refuted, finding.Refuted...)
		if k.failed = !t.quorum.MetByKeys(finding.Agreed); k.failed {
			return found, errNoKeepers
		}
		maps.Copy(found.Indexes, finding.Indexes)
		k.used = true
	}
	return found, nil
}

// lookupsIn says whose lookups count in a tree of the settled log: those of its signer, and of the policy's witnesses.
func (t *trusted) lookupsIn(tree checkpoint.Tree, signer checkpoint.PublicKey, log leafReader) lookups.Tree {
	keys := []checkpoint.PublicKey{signer}
	for _, witness := range t.quorum.Keys() {
		if key, ok := witness.PublicKey(); ok && t.needsWitnesses() {
			keys = append(keys, key)
		}
	}
	return lookups.Tree{Tree: tree, LogID: t.settled.LogID, Keys: keys, LeavesAt: log.LeavesAt}
}

// falseLookups names those who signed a lookup that the tree disproves.
func (t *trusted) falseLookups(keys []checkpoint.PublicKey) (remarks []error) {
	for i, key := range keys {
		who := "the log"
		if !slices.Contains(t.settled.Keys, key) {
			who = fmt.Sprintf("witness %.100q", t.policy.Witnesses[slices.IndexFunc(t.policy.Witnesses, func(w checkpoint.PolicyWitness) bool { return w.Key.Is(key) })].Name)
		}
		if !slices.Contains(keys[:i], key) {
			remarks = append(remarks, fmt.Errorf("%s (key %s) signed a lookup that the log's tree disproves, so its word was not used", who, trust.KeyName(key)))
		}
	}
	return remarks
}
