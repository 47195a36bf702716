package hashindex

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestCheckRecomputesEveryRun(t *testing.T) {
	for want, damage := range map[string]func(*testing.T, *testLog){
		"":                                   func(*testing.T, *testLog) {},
		"bytes 256 to 511 fail their":        editFirstRun(func(content []byte) []byte { content[300] ^= 1; return content }),
		"its length or its first block":      editFirstRun(func(content []byte) []byte { return content[1:] }),
		"it is empty":                        editFirstRun(func([]byte) []byte { return nil }),
		"0 to 99): it does not find leaf 40": func(_ *testing.T, l *testLog) { l.leaves[40] = naivetree.Leaf(-1) },
	} {
		l := newLog(t, 100)
		l.commit(append(append(naivetree.Range(0, 70), naivetree.Range(0, 30)...), naivetree.Range(100, 210)...))
		l.reopen(t)
		l.Close()
		damage(t, l)
		faults, err := Check(t.Context(), l.config, uint64(len(l.leaves)))
		if must(t, err); len(faults) != min(len(want), 1) || !strings.Contains(strings.Join(faults, ""), want) {
			t.Errorf("got %q, want %q", faults, want)
		}
	}
}
