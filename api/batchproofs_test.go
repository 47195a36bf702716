package api_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/api"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/storage/bolt"
	"github.com/receiptlog/receiptlog/tlog"
)

func batchWithProofs(leaves naivetree.Leaves) []byte {
	request := wire.BatchRequest{Proofs: true}
	for _, leaf := range leaves {
		request.Leaves = append(request.Leaves, wire.Entry{LeafHash: leaf})
	}
	return []byte(encode(request))
}

// pieces records the largest write, which is what a client that stops reading makes the server hold.
type pieces struct {
	*httptest.ResponseRecorder
	largest int
}

func (p *pieces) Write(piece []byte) (int, error) {
	p.largest = max(p.largest, len(piece))
	return p.ResponseRecorder.Write(piece)
}

func TestABatchsProofsAreWrittenInPiecesAsTheEncoderWould(t *testing.T) {
	s := start(t, logtest.Options{})
	for _, size := range []int{1, 2, 3, 7, 11, 63, 64, 65, 128, 257, 600} {
		leaves, got := naivetree.Range(0, size), pieces{ResponseRecorder: httptest.NewRecorder()}
		s.Handler.ServeHTTP(&got, localRequest("/append-batch", batchWithProofs(leaves)))
		body := got.Body.String()
		batch := decode[wire.Batch](answer{t, got.Code, got.Header(), body})
		if length := got.Header().Get("Content-Length"); body != encode(batch)+"\n" || length != strconv.Itoa(len(body)) || len(batch.Inclusions) != size {
			t.Fatalf("%d leaves got %d bytes, announced as %s: %.300s", size, len(body), length, body)
		}
		tree := s.open(batch.Head).Tree
		for i, proof := range batch.Inclusions {
			if err := tree.VerifyInclusion(leaves[i], proof); err != nil || proof.LeafIndex != batch.Indexes[i] {
				t.Fatalf("leaf %d of %d: %v", i, size, err)
			}
		}
		if got.largest > 100<<10 {
			t.Errorf("the proofs of %d leaves were written %d bytes at a time", size, got.largest)
		}
	}
}

// lostTile is a store that cannot reach its second tile of leaves.
type lostTile struct{ storage.Store }

func (s lostTile) ReadTile(ctx context.Context, id storage.TileID) ([]checkpoint.Hash, error) {
	if id == (storage.TileID{Index: 1}) {
		return nil, storage.ErrUnavailable
	}
	return s.Store.ReadTile(ctx, id)
}

func TestABatchWhoseProofsFailNeverLooksWhole(t *testing.T) {
	t.Parallel()
	quiet := slog.New(slog.DiscardHandler)
	store, err := bolt.Open(t.TempDir(), quiet)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	log, err := tlog.Open(t.Context(), tlog.Config{Store: lostTile{store}, Key: checkpoint.GenerateKey(), Create: true, CachedTiles: 1, Logger: quiet})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close(context.Background())
	served := httptest.NewServer(api.New(api.Config{Log: log, Logger: quiet}))
	defer served.Close()
	s := server{&logtest.Log{URL: served.URL}, t}
	for tile := range 3 { // each evicts the one before
		s.fill(naivetree.Range(256*tile, 256*(tile+1)))
	}
	s.call("POST /append-batch", string(batchWithProofs(naivetree.Range(256, 260)))).wantError(503, "a retry is safe")
	resp, err := served.Client().Post(served.URL+"/append-batch", "", strings.NewReader(string(batchWithProofs(naivetree.Range(128, 260)))))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if _, err := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an answer that failed halfway gave %d, %v", resp.StatusCode, err)
	}
}
