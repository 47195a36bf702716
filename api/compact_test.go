package api

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// FuzzCompact holds the quick reader to the JSON decoder's answers.
func FuzzCompact(f *testing.F) {
	plain, slotted := wire.Entry{LeafHash: naivetree.Leaf(0)}, wire.Entry{LeafHash: naivetree.Leaf(1), Slot: new(naivetree.Leaf(2))}
	inTrail, inAnother := slotted, plain
	inTrail.Trail, inAnother.Trail = new(naivetree.Leaf(3)), new(naivetree.Leaf(4))
	for _, sent := range []any{
		wire.AppendRequest{Entry: inTrail}, wire.BatchRequest{Leaves: []wire.Entry{inTrail, inTrail, plain, inAnother}},
		wire.AppendRequest{Entry: plain}, wire.AppendRequest{Entry: slotted, Witnessed: true},
		wire.BatchRequest{Leaves: []wire.Entry{plain}}, wire.BatchRequest{Leaves: []wire.Entry{slotted, plain}, Proofs: true, Witnessed: true},
	} {
		body, _ := json.Marshal(sent)
		_, single := compactAppend(body)
		if _, batch := compactBatch(body); single == batch {
			f.Fatalf("what our own client sends is not read quickly: %s", body)
		}
		for cut := range body {
			f.Add(body[:cut+1])
		}
		f.Add(append(body, "\r\n"...))
		f.Add([]byte(strings.NewReplacer(",", ", ", ":", ": ", "true", "false").Replace(string(body))))
		f.Add(bytes.ReplaceAll(body, []byte(`:"`), []byte(`:" `)))
		f.Add(append(body[:len(body):len(body)], '}'))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if quick, ok := compactAppend(body); ok {
			if decoded, err := decodeAppend(body, true); err != nil || !reflect.DeepEqual(quick, decoded) {
				t.Errorf("read %+v, and decoded %+v (%v)", quick, decoded, err)
			}
		}
		if quick, ok := compactBatch(body); ok {
			if decoded, err := decodeBatch(body); err != nil || !reflect.DeepEqual(quick, decoded) {
				t.Errorf("read %+v, and decoded %+v (%v)", quick, decoded, err)
			}
		}
	})
}
