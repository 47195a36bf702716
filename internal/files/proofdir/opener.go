package proofdir

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

const recentCheckpoints = 256

// Opener checks the checkpoints in proofs. Thousands of proofs share one, so it
// remembers those that opened. It is safe for concurrent use.
type Opener struct {
	recent *lru.Cache[checkpoint.Note, opened]
}

type opened struct {
	head   checkpoint.SignedHead
	signer checkpoint.PublicKey
}

// NewOpener returns an Opener that has seen nothing.
func NewOpener() *Opener {
	recent, _ := lru.New[checkpoint.Note, opened](recentCheckpoints) // fails only for a size below 1
	return &Opener{recent: recent}
}

// Open is [client.Identity.Open] for a checkpoint. One log id must always come with the same keys.
func (o *Opener) Open(log client.Identity, note checkpoint.Note) (checkpoint.SignedHead, checkpoint.PublicKey, error) {
	if known, ok := o.recent.Get(note); ok && known.head.LogID == log.LogID {
		return known.head, known.signer, nil
	}
	head, signer, err := log.Open(checkpoint.SignedHead{Checkpoint: note})
	if err == nil {
		o.recent.Add(note, opened{head, signer})
	}
	return head, signer, err
}
