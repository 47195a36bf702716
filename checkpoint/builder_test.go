package checkpoint_test

import (
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestABuilderGivesEveryTreeAndResumesAtAnySize(t *testing.T) {
	leaves := naivetree.Range(0, 70)
	var builder checkpoint.TreeBuilder
	for size := range leaves {
		if want := leaves[:size].Tree(); builder.Tree() != want || builder.Size() != want.Size {
			t.Fatalf("got %v, want %v", builder.Tree(), want)
		}
		resumed, err := checkpoint.ResumeTree(builder.Size(), builder.Subtrees())
		if err != nil {
			t.Fatal(err)
		}
		if resumed.Add(leaves[size:]...); resumed.Tree() != leaves.Tree() {
			t.Errorf("resumed at %d: got %v", size, resumed.Tree())
		}
		if _, err := checkpoint.ResumeTree(builder.Size(), append(builder.Subtrees(), leaves[0])); err == nil {
			t.Errorf("resumed at %d with a subtree too many", size)
		}
		builder.Add(leaves[size])
	}
}
