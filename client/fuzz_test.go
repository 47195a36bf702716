package client_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// No bytes make Append return anything but what the log signed. A patch is laid
// over the honest answer, since each fuzzing process has a key of its own.
func FuzzAppendAnswer(f *testing.F) {
	log := newStandIn("acme")
	log.leaves = naivetree.Range(0, 5)
	request := httptest.NewRequest(http.MethodPost, standInURL+"append", strings.NewReader(`{"leafHash":"`+naivetree.Leaf(5).String()+`"}`))
	honest := string(record(log, request))
	f.Add(uint(0), uint(0), "")
	f.Add(uint(strings.Index(honest, `"leafIndex":`)+12), uint(1), "4")
	f.Add(uint(0), uint(len(honest)), `{"inclusion":null,"treeHead":{"payload":"e30","signatures":[{"keyid":"\u001b"}]}}`)
	f.Fuzz(func(t *testing.T, at, cut uint, patch string) {
		at %= uint(len(honest))
		answer := honest[:at] + patch + honest[at+min(cut, uint(len(honest))-at):]
		c := newClient(t, client.Config{URL: standInURL, Transport: inMemory{divert(log, "/append", reply(http.StatusOK, answer))}})
		proof, err := c.Append(t.Context(), entry(5))
		switch {
		case err != nil && (answer == honest || printable.Line(err.Error()) != err.Error()):
			t.Errorf("got the error %q", err)
		case err == nil && (proof.Head.Tree != log.leaves.Tree() || !sameInclusion(proof.Inclusion, log.leaves.Inclusion(5))):
			t.Errorf("accepted %+v", proof)
		}
	})
}
