package client_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// lie is a change to an honest answer, and words from the error that it must cause.
type lie[Answer any] struct {
	change func(*Answer)
	words  string
}

// tell has a new client make call for each lie, and once more without it.
func tell[Answer any](t *testing.T, s *site, route string, call func(*client.Client) error, lies map[string]lie[Answer]) {
	for name, lie := range lies {
		t.Run(route[1:]+"/"+name, func(t *testing.T) {
			c := s.connect(t, client.Config{})
			s.serve(alter(t, s.log, route, lie.change))
			wantCaught(t, call(c), lie.words)
			s.serve(s.log)
			check(t, call(c))
		})
	}
}

func TestFalseHeads(t *testing.T) {
	s, ctx := newSite(t, 5), t.Context()
	tree := naivetree.Range(0, 5).Tree()
	other := s.sign(t, checkpoint.Head{LogID: logID, Tree: naivetree.Range(1, 6).Tree()})
	stranger, err := checkpoint.GenerateKey().Sign(checkpoint.Head{LogID: logID, Tree: tree})
	check(t, err)
	swap := func(head checkpoint.SignedHead) func(*wire.Head) {
		return func(h *wire.Head) { h.TreeHead, h.Checkpoint = head.TreeHead, head.Checkpoint }
	}
	lies := map[string]lie[wire.Head]{
		"bad signature":         {func(h *wire.Head) { h.TreeHead.Signatures = other.TreeHead.Signatures }, "did not verify"},
		"another key":           {swap(stranger), "no trusted key"},
		"another log id":        {swap(s.sign(t, checkpoint.Head{LogID: "other", Tree: tree})), "names log other"},
		"no log id":             {func(h *wire.Head) { h.TreeHead = errtest.Must(s.key.SignTreeHead(checkpoint.Head{Tree: tree})) }, "names no log"},
		"a stranger's note":     {func(h *wire.Head) { h.Checkpoint = stranger.Checkpoint }, "no trusted key"},
		"another tree's note":   {func(h *wire.Head) { h.Checkpoint = other.Checkpoint }, "but its checkpoint"},
		"no note":               {func(h *wire.Head) { h.Checkpoint = "" }, "lacks"},
		"no tree head":          {func(h *wire.Head) { h.TreeHead = checkpoint.Envelope{} }, "lacks"},
		"an impossible nothing": {swap(s.sign(t, checkpoint.Head{LogID: logID})), "empty tree"},
	}
	inProof := map[string]lie[wire.Proof]{}
	inBatch := map[string]lie[wire.Batch]{}
	inLookup := map[string]lie[wire.Lookup]{}
	for name, l := range lies {
		inProof[name] = lie[wire.Proof]{func(a *wire.Proof) { l.change(&a.Head) }, l.words}
		inBatch[name] = lie[wire.Batch]{func(a *wire.Batch) { l.change(&a.Head) }, l.words}
		inLookup[name] = lie[wire.Lookup]{func(a *wire.Lookup) { l.change(&a.Head) }, l.words}
	}
	lies["a past head"] = lie[wire.Head]{swap(s.sign(t, checkpoint.Head{LogID: logID, Tree: tree, Superseded: true})), "past head"}
	tell(t, s, "/head", func(c *client.Client) error { return errOf(c.Head(ctx)) }, lies)
	tell(t, s, "/append", func(c *client.Client) error { return errOf(c.Append(ctx, entry(1))) }, inProof)
	tell(t, s, "/proof", func(c *client.Client) error { return errOf(c.Proof(ctx, naivetree.Leaf(1))) }, inProof)
	tell(t, s, "/append-batch", func(c *client.Client) error { return errOf(c.AppendBatch(ctx, []client.Entry{entry(1)})) }, inBatch)
	tell(t, s, "/lookup", func(c *client.Client) error { return errOf(c.Lookup(ctx, naivetree.Range(0, 1))) }, inLookup)
}

func TestFalseProofs(t *testing.T) {
	s, ctx, leaves := newSite(t, 7), t.Context(), naivetree.Range(0, 7)
	const words = "not for this leaf"
	lies := map[string]lie[wire.Proof]{
		"another leaf's":   {func(a *wire.Proof) { a.Inclusion = leaves.Inclusion(3) }, words},
		"wrong index":      {func(a *wire.Proof) { a.Inclusion.LeafIndex++ }, words},
		"index beyond":     {func(a *wire.Proof) { a.Inclusion.LeafIndex = 1<<64 - 1 }, words},
		"for another size": {func(a *wire.Proof) { a.Inclusion.TreeSize = 8 }, words},
		"a flipped bit":    {func(a *wire.Proof) { a.Inclusion.Hashes[1][0] ^= 1 }, words},
		"none":             {func(a *wire.Proof) { a.Inclusion = checkpoint.Inclusion{} }, words},
	}
	tell(t, s, "/append", func(c *client.Client) error { return errOf(c.Append(ctx, entry(2))) }, lies)
	tell(t, s, "/proof", func(c *client.Client) error { return errOf(c.Proof(ctx, leaves[2])) }, lies)
}

func TestFalseBatchIndexes(t *testing.T) {
	s := newSite(t, 300)
	batch := []client.Entry{entry(2), entry(299), slotted(300, 301)}
	const words = "does not have it there"
	tell(t, s, "/append-batch", func(c *client.Client) error { return errOf(c.AppendBatch(t.Context(), batch)) }, map[string]lie[wire.Batch]{
		"swapped":              {func(a *wire.Batch) { a.Indexes[0], a.Indexes[1] = a.Indexes[1], a.Indexes[0] }, words},
		"beyond the tree":      {func(a *wire.Batch) { a.Indexes[1] = 1<<64 - 1 }, words},
		"too few":              {func(a *wire.Batch) { a.Indexes = a.Indexes[:2] }, "2 indexes for 3"},
		"too many":             {func(a *wire.Batch) { a.Indexes = append(a.Indexes, 0) }, "4 indexes for 3"},
		"the slot's own index": {func(a *wire.Batch) { a.Indexes[2]-- }, words},
		"no room for the slot": {func(a *wire.Batch) { a.Indexes[2] = 0 }, "not right before"},
	})
}

func TestALogThatIgnoresASlot(t *testing.T) {
	s, leaves := newSite(t, 7), naivetree.Range(0, 7)
	signed := s.sign(t, checkpoint.Head{LogID: logID, Tree: leaves.Tree()})
	head := wire.Head{TreeHead: signed.TreeHead, Checkpoint: signed.Checkpoint}
	c := s.connect(t, client.Config{})
	for _, index := range []int{0, 3, 4} {
		answer, err := json.Marshal(struct {
			wire.Proof
			Indexes []int `json:"indexes"`
		}{wire.Proof{Inclusion: leaves.Inclusion(index), Head: head}, []int{index}})
		check(t, err)
		s.serve(divert(s.log, "/append", reply(http.StatusOK, string(answer))))
		for _, slot := range []int{1, 99} { // elsewhere, and nowhere
			wantCaught(t, errOf(c.Append(t.Context(), slotted(slot, index))), "not right before")
			wantCaught(t, errOf(c.AppendBatch(t.Context(), []client.Entry{slotted(slot, index)})), "index")
		}
	}
}

func TestAFalseSlotConflict(t *testing.T) {
	s := newSite(t, 0)
	c, sent := s.connect(t, client.Config{}), slotted(1, 2)
	for _, conflict := range []wire.SlotConflict{{Entry: -1, Slot: *sent.Slot}, {Entry: 1, Slot: *sent.Slot}, {}, {Slot: *sent.Slot, Holds: sent.Leaf}} {
		body, err := json.Marshal(wire.Error{Error: "taken", Conflict: &conflict})
		check(t, err)
		s.serve(reply(http.StatusConflict, string(body)))
		wantCaught(t, errOf(c.Append(t.Context(), sent)), "does not fit the request")
	}
}

func TestFalseLookups(t *testing.T) {
	s, ctx := newSite(t, 9), t.Context()
	asked := naivetree.Range(4, 10) // the last is absent
	signed := func(key *checkpoint.PrivateKey, payloadType string, change func(*wire.LookupStatement)) func(*wire.Lookup) {
		return func(a *wire.Lookup) {
			var statement wire.LookupStatement
			payload, _ := a.Signature.UnverifiedPayload()
			_ = json.Unmarshal(payload, &statement)
			change(&statement)
			payload, _ = json.Marshal(statement)
			a.Indexes, a.Signature = statement.Indexes, errtest.Must(key.SignEnvelope(payloadType, payload))
		}
	}
	stated := func(change func(*wire.LookupStatement)) func(*wire.Lookup) {
		return signed(s.key, wire.LookupType, change)
	}
	asIs := func(*wire.LookupStatement) {}
	lies := map[string]lie[wire.Lookup]{
		"an unsigned absence": {func(a *wire.Lookup) { a.Indexes[0] = nil }, "not the one that it signed"},
		"no signature":        {func(a *wire.Lookup) { a.Signature = checkpoint.Envelope{} }, "signature on a lookup"},
		"another key":         {signed(checkpoint.GenerateKey(), wire.LookupType, asIs), "signature on a lookup"},
		"another type":        {signed(s.key, checkpoint.HeadType, asIs), "not a lookup statement"},
		"another question":    {stated(func(l *wire.LookupStatement) { l.LeafHashes[5][0] ^= 1 }), "other leaves"},
		"too few answers":     {stated(func(l *wire.LookupStatement) { l.Indexes = l.Indexes[1:] }), "not the one that it signed"},
		"another log":         {stated(func(l *wire.LookupStatement) { l.Log = "other" }), "another log or tree"},
		"an older tree":       {stated(func(l *wire.LookupStatement) { l.TreeSize-- }), "another log or tree"},
		"another root":        {stated(func(l *wire.LookupStatement) { l.RootHash[0] ^= 1 }), "another log or tree"},
		"a false presence":    {stated(func(l *wire.LookupStatement) { l.Indexes[5] = new(uint64(2)) }), "does not have it there"},
		"beyond the tree":     {stated(func(l *wire.LookupStatement) { l.Indexes[5] = new(uint64(9)) }), "does not have it there"},
	}
	tell(t, s, "/lookup", func(c *client.Client) error { return errOf(c.Lookup(ctx, asked)) }, lies)
	tell(t, s, "/lookup", func(c *client.Client) error { return errOf(c.Proofs(ctx, asked)) }, lies)
}

func TestFalseTiles(t *testing.T) {
	const size = 3*256 + 7 // the tree's edge has more subtrees than tiles
	s, asked := newSite(t, size), naivetree.Range(300, 306)
	for _, tile := range []string{"/tile/0/001", "/tile/0/003.p/7", "/tile/1/000.p/3"} {
		for name, spoil := range map[string]func([]byte) []byte{
			"a flipped bit": func(data []byte) []byte { data[len(data)-1] ^= 1; return data },
			"cut short":     func(data []byte) []byte { return data[:len(data)-32] },
			"too long":      func(data []byte) []byte { return append(data, 0) },
		} {
			t.Run(fmt.Sprint(tile[1:], " ", name), func(t *testing.T) {
				c := s.connect(t, client.Config{})
				s.serve(divert(s.log, tile, func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write(spoil(record(s.log, r))) }))
				wantCaught(t, errOf(c.Lookup(t.Context(), asked)), "tile")
				wantCaught(t, errOf(c.Proofs(t.Context(), asked)), "tile")
				wantCaught(t, errOf(c.AppendBatch(t.Context(), entries(asked))), "tile")
				s.serve(s.log)
				check(t, errOf(c.Proofs(t.Context(), asked))) // no bad tile was cached
			})
		}
	}
	s.serve(divert(s.log, "/tile/", http.NotFound))
	wantUnchecked(t, errOf(s.connect(t, client.Config{}).Lookup(t.Context(), asked)), "404")
}
