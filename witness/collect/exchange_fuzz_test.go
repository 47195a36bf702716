package collect

import (
	"errors"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/tlog"
)

// FuzzWitnessAnswer wants whatever is taken from an answer to verify beside the checkpoint, alone.
func FuzzWitnessAnswer(f *testing.F) {
	key := checkpoint.GenerateKey()
	witness, keyErr := key.Public().WitnessKey("witness")
	signed, signErr := key.Sign(checkpoint.Head{LogID: "example.com/log", Tree: checkpoint.EmptyTree()})
	sound, cosignErr := key.Cosign("witness", signed.Checkpoint, time.Unix(1, 0))
	if err := errors.Join(keyErr, signErr, cosignErr); err != nil {
		f.Fatal(err)
	}
	f.Add("", "")
	f.Add("— other AAAAAAA=\n", "\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		got, err := exchange{peer: &peer{key: witness}}.cosignature(&tlog.View{SignedHead: signed}, before+sound.Line+after)
		if err != nil && before+after != "" {
			return
		}
		if alone, valid := (signed.Checkpoint + checkpoint.Note(got.Line)).Cosignature(witness); !valid || !alone.Time.Equal(sound.Time) {
			t.Errorf("took %q: %v", got.Line, err)
		}
	})
}
