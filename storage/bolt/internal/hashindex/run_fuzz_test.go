package hashindex

import (
	"bytes"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// FuzzDamagedRun writes over part of a run. The index must still give every right answer.
func FuzzDamagedRun(f *testing.F) {
	f.Add(uint16(blockBytes), make([]byte, entryBytes), false)
	f.Add(uint16(3), bytes.Repeat([]byte{0xFF}, blockBytes), true)
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut bool) {
		l := newLog(t, 100)
		l.grow(t, 0, 110)
		l.Close()
		edit(t, l.files(t)[0], func(content []byte) []byte {
			from := int(at) % len(content)
			if end := from + copy(content[from:], patch); cut {
				return content[:end]
			}
			return content
		})
		l.reopen(t)
		for i := range 120 {
			must(t, l.compare(naivetree.Range(i, i+1)))
		}
	})
}
