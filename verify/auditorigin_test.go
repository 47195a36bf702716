package verify

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/mod/sumdb/note"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func TestAuditOfALogWhoseOriginIsNotItsKeysName(t *testing.T) {
	const name, spaced, tenant = "sum.example.org", "an example tree", "sum.example.org/tenant"
	secret, vkey, _ := note.GenerateKey(rand.Reader, name)
	key := must(checkpoint.ImportPublicKeys([]byte(vkey)))[0].Key
	file := func(origin string, firstLeaf int) string {
		root := naivetree.Range(firstLeaf, firstLeaf+3).Tree().Root
		text := fmt.Sprintf("%s\n3\n%s\n", origin, base64.StdEncoding.EncodeToString(root[:]))
		return write(t, t.TempDir(), "checkpoint", must(note.Sign(&note.Note{Text: text}, must(note.NewSigner(secret)))))
	}
	otherLog := []string{"both tree heads name the expected log"}
	for _, c := range []struct {
		id, older, newer string
		key              checkpoint.PublicKey
		want             []string
	}{
		{name, file(spaced, 0), file(spaced, 0), key, nil},
		{"", file(spaced, 0), file(spaced, 0), key, nil},
		{spaced, file(spaced, 0), file(spaced, 0), key, nil},
		{tenant, file(tenant, 0), file(tenant, 0), key, nil},
		{name, file(spaced, 0), file(spaced, 1), key, []string{checkExtends}},
		{name, file(spaced, 0), file("another tree", 0), key, otherLog},
		{"other.example.org", file(spaced, 0), file(spaced, 0), key, otherLog},
		{name, file(tenant, 0), file(tenant, 0), key, otherLog},
		{name, file(spaced, 0), file(spaced, 0), checkpoint.GenerateKey().Public(), []string{"older tree head signature", "newer tree head signature"}},
	} {
		report := must(Audit(t.Context(), Config{Log: client.Config{LogID: c.id, Keys: []checkpoint.PublicKey{c.key}}}, c.older, c.newer))
		if (report.Verdict == Extends) != (c.want == nil) || !slices.Equal(failing(report.Checks), c.want) {
			t.Errorf("as log %q, want %q to fail:\n%v", c.id, c.want, report)
		}
	}
}
