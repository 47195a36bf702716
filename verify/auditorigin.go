package verify

import (
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/trust"
)

// An audit also takes the checkpoints of other projects' logs, whose origin need not be
// their key's name: Go's checksum database signs "go.sum database tree" as sum.golang.org.

// openUnderAnyName is [trust.Identity.Open], but lets a lone checkpoint's key have any name.
func openUnderAnyName(signers trust.Identity, signed checkpoint.SignedHead) (checkpoint.SignedHead, checkpoint.PublicKey, error) {
	head, signer, refusal := signers.Open(signed)
	// A log with tree heads or handovers is one of ours.
	if refusal == nil || signed.TreeHead.Payload != "" || len(signers.Handovers) > 0 {
		return head, signer, refusal
	}
	claimed, err := signed.Checkpoint.UnverifiedHead()
	for _, key := range signers.Keys {
		if _, ok := signed.Checkpoint.SignedAs(key); ok && err == nil {
			return checkpoint.SignedHead{Head: claimed, Checkpoint: signed.Checkpoint}, key, nil
		}
	}
	return head, signer, refusal
}

// isOfLog reports whether an opened head is of the log with that id. The key's name stands
// in only for an origin that cannot be a log id: any other may be a tenant's under the same key.
func isOfLog(head checkpoint.SignedHead, log trust.Identity) bool {
	return head.LogID == log.LogID || checkpoint.CheckLogID(head.LogID) != nil && slices.ContainsFunc(log.Keys, func(key checkpoint.PublicKey) bool {
		name, _ := head.Checkpoint.SignedAs(key)
		return name == log.LogID
	})
}
