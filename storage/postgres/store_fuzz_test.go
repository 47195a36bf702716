package postgres

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/storage"
)

// Only a NULL column may mean that there is no log: anything else would let a second tree start.
func FuzzDecodeState(f *testing.F) {
	sound, err := json.Marshal(storage.State{Key: checkpoint.GenerateKey().Public(), Tree: checkpoint.EmptyTree()})
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{string(sound), string(sound[:len(sound)/2]), "null", "{}", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		state, err := storage.DecodeState([]byte(text))
		if (state == nil) != errors.Is(err, storage.ErrDamaged) || (state != nil && err != nil) {
			t.Errorf("%q gives %+v, %v", text, state, err)
		}
	})
}
