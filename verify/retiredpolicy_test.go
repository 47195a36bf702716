package verify

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func (s *stage) rotate() *checkpoint.PrivateKey {
	next := checkpoint.GenerateKey()
	must(0, s.log.Log.Overlap(s.t.Context(), next))
	must(0, s.log.Log.HandOver(s.t.Context()))
	return next
}

// showing returns a URL at which a witness shows its cosignature on key's checkpoint of tree.
func (s *stage) showing(witness int, key *checkpoint.PrivateKey, tree checkpoint.Tree) string {
	note := must(key.Sign(checkpoint.Head{LogID: stageID, Tree: tree})).Checkpoint
	text := string(note) + s.cosign(witness, note, time.Now())
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	s.t.Cleanup(server.Close)
	return server.URL
}

func TestAPolicyAcrossAHandover(t *testing.T) {
	s := newStage(t, 3)
	before, _ := s.receipt()
	must(s.client.Append(t.Context(), client.Entry{Leaf: naivetree.Leaf(0)}))
	handover := must(s.client.Head(t.Context())).Tree
	next := s.rotate()
	after, _ := s.receipt()
	current := must(s.client.Head(t.Context())).Tree

	// The policy names only the first key. Cosignatures from both sides make one quorum.
	mixed := s.policy(twoOfThree, s.showing(0, s.key, handover), s.showing(1, next, current))
	expect(t, s.online(mixed), before, Verified, "PASS  witness quorum")

	// What a policy's witness cosigned cannot be taken back by a handover, even if the rest have a quorum.
	for _, beyond := range []checkpoint.Tree{current, naivetree.Range(0, 9).Tree(), naivetree.Range(7, 9).Tree(), naivetree.Range(7, 8).Tree()} {
		stray := s.showing(0, s.key, beyond)
		policy := s.policy(twoOfThree, stray, s.showing(1, next, current), s.showing(2, next, current))
		if report := expect(t, s.online(policy), after, NotVerified, "was retired at size 2", "cosigned that head"); report.Evidence == "" {
			t.Errorf("a checkpoint of %v left no evidence", beyond)
		}
		// Anyone who has the retired key can make up a witness.
		outsider := s.online(nil)
		outsider.WitnessURLs = []string{stray}
		expect(t, outsider, after, Verified, "a retired key signed its checkpoint")
	}
}

func TestAFailedLogIsNotCalledAMissingKey(t *testing.T) {
	s := newStage(t, 0)
	path, _ := s.receipt()
	config := s.online(nil)
	config.Log.Keys = []checkpoint.PublicKey{checkpoint.GenerateKey().Public()}
	expect(t, config, path, NotVerified, "NOT CHECKED  tree head signature", "or the log has failed a check")
}
