package checkpoint_test

import (
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func TestAHandoverNeedsBothKeys(t *testing.T) {
	old, next, thief := checkpoint.GenerateKey(), checkpoint.GenerateKey(), checkpoint.GenerateKey()
	head := headOfSize(t, old, 3)
	signed := errtest.Must(old.HandOver(next, head.Head)).Envelope
	got, err := signed.OpenHandover()
	if err != nil || got.From != old.Public() || got.To != next.Public() || got.Tree != head.Tree || got.LogID != head.LogID || !got.Time.Equal(head.Time) {
		t.Errorf("got %+v, %v", got, err)
	}
	bad := []checkpoint.Envelope{head.TreeHead, errtest.Must(old.HandOver(old, head.Head)).Envelope, errtest.Must(old.SignEnvelope(signed.PayloadType, []byte("{}")))}
	for i := range signed.Signatures {
		half := signed
		half.Signatures = signed.Signatures[i : i+1]
		half, _ = thief.Countersign(half)
		bad = append(bad, half)
	}
	for i, envelope := range bad {
		if _, err := envelope.OpenHandover(); err == nil {
			t.Errorf("envelope %d opened", i)
		}
	}
}

func FuzzOpenHandover(f *testing.F) {
	old, next := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	signed := errtest.Must(old.HandOver(next, headOfSize(f, old, 3).Head)).Envelope
	seed, _ := signed.UnverifiedPayload()
	f.Add(seed)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if got, err := errtest.Must(next.SignEnvelope(signed.PayloadType, payload)).OpenHandover(); err == nil {
			t.Errorf("one key made %+v", got)
		}
	})
}
