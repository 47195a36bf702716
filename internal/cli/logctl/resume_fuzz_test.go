package logctl

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
)

func FuzzParseTree(f *testing.F) {
	root := checkpoint.LeafHash([]byte("a"))
	f.Add("4:" + root.String())
	f.Add(" 04 : " + strings.ToUpper(root.String()) + "\r\n")
	f.Add("18446744073709551615:" + base64.StdEncoding.EncodeToString(root[:]))
	f.Add("4:abc")
	f.Fuzz(func(t *testing.T, text string) {
		tree, err := parseTree(text)
		if err != nil {
			return
		}
		for _, root := range []string{tree.Root.String(), base64.StdEncoding.EncodeToString(tree.Root[:])} {
			if again, err := parseTree(fmt.Sprintf("%d:%s", tree.Size, root)); err != nil || *again != *tree {
				t.Errorf("%q gives %v, which reads back as %v, %v", text, tree, again, err)
			}
		}
	})
}
