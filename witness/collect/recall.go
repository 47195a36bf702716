package collect

import (
	"context"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
)

// recalledTrees bounds the search for a witness's last cosignature, which anyone can ask for.
const recalledTrees = 64

// lastKeyOf returns m's key or, until that is learnt, the one that the log remembers for its URL.
func (c *Collector) lastKeyOf(m *member) checkpoint.WitnessKey {
	if m.key.String() == "" && c.earlier != nil {
		if i := slices.IndexFunc(c.earlier.Witnesses, func(w checkpoint.PolicyWitness) bool { return w.URL == storedURL(m.url) }); i >= 0 {
			return c.earlier.Witnesses[i].Key
		}
	}
	return m.key
}

// Recall completes the status of a log that signs nothing, as far as its store can be read: it adds the remembered
// witnesses if none is listed, and the last kept cosignature of each that has given none since the start.
func Recall(ctx context.Context, log *tlog.Log, status *wire.Witnesses) {
	if len(status.Witnesses) == 0 {
		remembered, _ := log.Witnesses(ctx)
		if policy, _ := rememberedPolicy(remembered); policy != nil {
			status.Policy = policyText(policy)
			for _, w := range policy.Witnesses {
				status.Witnesses = append(status.Witnesses, wire.WitnessStatus{Name: w.Name, VerifierKey: w.Key.String()})
			}
		}
	}
	heads, _ := log.RecentHeads(ctx, recalledTrees)
	for i := range status.Witnesses {
		w := &status.Witnesses[i]
		key, err := checkpoint.ParseWitnessKey(w.VerifierKey)
		for _, head := range slices.Backward(heads) {
			if err != nil || w.Checkpoint != "" {
				break
			}
			if found, ok := head.Checkpoint.Cosignature(key); ok {
				w.Checkpoint = head.Checkpoint.WithoutCosignatures() + checkpoint.Note(found.Line)
				w.TreeSize, w.CosignedAt = head.Tree.Size, found.Time.Format(checkpoint.TimeLayout)
			}
		}
	}
}
