package api_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestAppendTakesALeafOrItsHash(t *testing.T) {
	s := start(t, logtest.Options{})
	euros := strings.Repeat("€", 65_000)
	for i, c := range []struct {
		body, leaf string
		index      uint64
	}{
		{`{"leaf":"a"}`, "a", 0},
		{`{"leaf":"\u00e9\ud800","other":1}`, "é\ufffd", 1},
		{fmt.Sprintf(`{"leaf":"ignored","leafHash":"%s"}`, checkpoint.LeafHash([]byte("b"))), "b", 2},
		{"\ufeff{\r\n\"leafHash\": null, \"slot\": null, \"leaf\": \"a\"\r\n}\r\n", "a", 0},
		{`{"leaf":"` + euros + `"}`, euros, 3},
	} {
		a := s.call("POST /append", c.body)
		if got := s.proved(a, checkpoint.LeafHash([]byte(c.leaf))); got.LeafIndex != c.index {
			t.Errorf("body %d got index %d", i, got.LeafIndex)
		}
		a.wantBody(encode(decode[wire.Proof](a))) // the hand-written JSON is the encoder's
	}
}

func TestASlotIsFilledOnce(t *testing.T) {
	s := start(t, logtest.Options{})
	leaf, slot, other := naivetree.Leaf(0), naivetree.Leaf(1), naivetree.Leaf(2)
	s.fill(naivetree.Leaves{leaf})
	for range 2 {
		if got := s.proved(s.call("POST /append", encode(wire.Entry{LeafHash: leaf, Slot: &slot})), leaf); got.LeafIndex != 2 || got.TreeSize != 3 {
			t.Errorf("got leaf %d of %d", got.LeafIndex, got.TreeSize)
		}
	}
	s.call("POST /append", encode(wire.Entry{LeafHash: other, Slot: &slot})).wantError(409, "filled only once")
	batch := wire.BatchRequest{Leaves: []wire.Entry{{LeafHash: other}, {LeafHash: other, Slot: &slot}}}
	refusal := s.call("POST /append-batch", encode(batch)).wantError(409, "nothing was appended")
	if want := (wire.SlotConflict{Entry: 1, Slot: slot, Holds: leaf}); *refusal.Conflict != want || s.Log.Log.View().Tree.Size != 3 {
		t.Errorf("got %+v in %v", refusal.Conflict, s.Log.Log.View().Tree)
	}
}

func TestAFullBatchWithSlotsFitsPrettyPrinted(t *testing.T) {
	s := start(t, logtest.Options{})
	var request wire.BatchRequest
	for i := range wire.MaxBatch {
		request.Leaves = append(request.Leaves, wire.Entry{LeafHash: naivetree.Leaf(2*i + 1), Slot: new(naivetree.Leaf(2 * i))})
	}
	body, _ := json.MarshalIndent(request, "", "    ")
	got := decode[wire.Batch](s.call("POST /append-batch", string(body)))
	if s.open(got.Head).Tree != naivetree.Range(0, 2*wire.MaxBatch).Tree() || got.Indexes[9_999] != 19_999 || got.Inclusions != nil {
		t.Errorf("got %v, last index %d", s.open(got.Head).Tree, got.Indexes[9_999])
	}
}

func TestABatchGivesProofsOnRequest(t *testing.T) {
	s := start(t, logtest.Options{})
	leaves := append(naivetree.Range(0, 3), naivetree.Leaf(1))
	got := s.fill(leaves)
	for i, leaf := range leaves {
		if err := s.open(got.Head).Tree.VerifyInclusion(leaf, got.Inclusions[i]); err != nil || !slices.Equal(got.Indexes, []uint64{0, 1, 2, 1}) {
			t.Errorf("indexes %v: %v", got.Indexes, err)
		}
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	s := start(t, logtest.Options{})
	hash := naivetree.Leaf(0).String()
	good := `{"leafHash":"` + hash + `"}`
	for _, c := range []struct {
		route, body string
		status      int
		words       string
	}{
		{"append", ``, 400, "body must be JSON {leaf} or {leafHash}"},
		{"append", good + good, 400, "body must be JSON"},
		{"append", `[]`, 400, "body must be JSON"},
		{"append", strings.Repeat("[", 60_000), 400, "body must be JSON"},
		{"append", "{\"leaf\":\"\xff\"}", 400, "UTF-8"},
		{"append", `null`, 400, "leaf must be a non-empty string, or send leafHash"},
		{"append", `{"leaf":""}`, 400, "leaf must be"},
		{"append", `{"leaf":7,"leafHash":7}`, 400, "leaf must be"},
		{"append", `{"leaf":"a","leafHash":""}`, 400, "leafHash must be 64 lowercase hex characters"},
		{"append", `{"leafHash":"` + strings.ToUpper(hash) + `"}`, 400, "leafHash must be"},
		{"append", `{"leaf":"a","slot":""}`, 400, "slot must be"},
		{"append", `{"leaf":"a","slot":7}`, 400, "slot must be"},
		{"append", `{"leafHash":"` + hash + `","slot":"` + hash + `"}`, 400, "its own slot"},
		{"append", `{"leaf":"a","witnessed":"yes"}`, 400, "body must be JSON"},
		{"append", `{"leaf":"a","witnessed":true}`, 400, "no witnesses"},
		{"append", `{"leaf":"` + strings.Repeat("a", 65_530) + `"}`, 413, "append body larger than 65536 bytes"},
		{"append", strings.Repeat(" ", 200_000), 413, "append body larger"},
		{"append-batch", `{}`, 400, "1 to 10000"},
		{"append-batch", `{"leaves":{}}`, 400, "body must be JSON"},
		{"append-batch", `{"leaves":["` + hash + `"]}`, 400, "body must be JSON"},
		{"append-batch", `{"leaves":[` + good + `,null]}`, 400, "leaves[1]: leafHash"},
		{"append-batch", `{"leaves":[` + good + `,{"leaf":"a","leafHash":"` + hash + `"}]}`, 400, "leaves[1]: a batch takes leaf hashes only"},
		{"append-batch", `{"leaves":[{"leafHash":"` + hash + `","slot":"x"}]}`, 400, "leaves[0]: slot"},
		{"append-batch", `{"leaves":[` + strings.Repeat(good+",", wire.MaxBatch) + good + `]}`, 400, "more than 10000"},
		{"lookup", `{"leafHashes":[]}`, 400, "1 to 10000"},
		{"lookup", `{"leafHashes":[null]}`, 400, "leafHashes[0]"},
		{"lookup", `{"leafHashes":[` + strings.Repeat(`"",`, 1_000_000) + `""]}`, 400, "more than 10000"},
	} {
		s.call("POST /"+c.route, c.body).wantError(c.status, c.words)
	}
	// A body of unknown length is cut off at the limit.
	request := localRequest("/append-batch", bytes.Repeat([]byte(" "), 5<<20))
	request.ContentLength = -1
	if got := record(s.Handler, request); got.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("an endless body got %d", got.Code)
	}
	if size := s.Log.Log.View().Tree.Size; size != 0 {
		t.Errorf("the log has %d leaves", size)
	}
}

func TestHashOnlyRefusesContent(t *testing.T) {
	s := start(t, logtest.Options{HashOnly: true})
	leaf := naivetree.Leaf(0)
	s.call("POST /append", `{"leaf":"secret"}`).wantError(400, "this log accepts leaf hashes only;")
	s.call("POST /append", fmt.Sprintf(`{"leaf":"secret","leafHash":"%s"}`, leaf)).wantError(400, "hashes only")
	if got := s.proved(s.call("POST /append", encode(wire.Entry{LeafHash: leaf})), leaf); got.TreeSize != 1 {
		t.Errorf("the log has %d leaves", got.TreeSize)
	}
}

func localRequest(path string, body []byte) *http.Request {
	request := httptest.NewRequest(http.MethodPost, "http://127.0.0.1"+path, bytes.NewReader(body))
	request.RemoteAddr = "127.0.0.1:1234"
	return request
}

func record(handler http.Handler, request *http.Request) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder
}

func FuzzBodies(f *testing.F) {
	log := logtest.Start(f, logtest.Options{})
	f.Add([]byte(`{"leaf":"a","slot":null,"witnessed":false}`))
	f.Add([]byte(encode(wire.BatchRequest{Leaves: []wire.Entry{{Slot: new(naivetree.Leaf(1))}}, Proofs: true})))
	f.Add([]byte(encode(wire.LookupRequest{LeafHashes: naivetree.Range(0, 2)})))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, path := range []string{"/append", "/append-batch", "/lookup"} {
			before := log.Log.View().Tree
			got := record(log.Handler, localRequest(path, body))
			if got.Code >= 500 || !json.Valid(got.Body.Bytes()) || (got.Code != http.StatusOK && log.Log.View().Tree != before) {
				t.Errorf("%s answered %d %s", path, got.Code, got.Body)
			}
		}
	})
}
