package api

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/bits"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
)

const jsonType = "application/json"

// Every answer shares these values, which nothing changes in place.
var noSniff, noStore, jsonOnly = []string{"nosniff"}, []string{"no-store"}, []string{jsonType}

// startAnswer sets the headers. Nothing may be cached unless its route says so.
func startAnswer(w http.ResponseWriter, contentType string) {
	header := w.Header()
	if header["Content-Type"] = jsonOnly; contentType != jsonType {
		header["Content-Type"] = []string{contentType}
	}
	header["X-Content-Type-Options"] = noSniff
	if header["Cache-Control"] == nil {
		header["Cache-Control"] = noStore
	}
}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	startAnswer(w, contentType)
	w.Header()["Content-Length"] = []string{strconv.Itoa(len(body))}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has gone cannot be told
}

func writeJSON[Body any](w http.ResponseWriter, body Body) error {
	return writeJSONStatus(w, http.StatusOK, body)
}

func writeJSONStatus[Body any](w http.ResponseWriter, status int, body Body) error {
	encoded, err := json.Marshal(body)
	if err == nil {
		write(w, status, jsonType, append(encoded, '\n'))
	}
	return err
}

// headEncoder lets all the answers of one commit share the JSON of its head.
type headEncoder struct {
	last atomic.Pointer[encodedHead]
}

type encodedHead struct {
	view *tlog.View
	json []byte
}

func (e *headEncoder) encode(view *tlog.View) []byte {
	last := e.last.Load()
	if last == nil || last.view != view {
		encoded, _ := json.Marshal(wire.HeadOf(view.SignedHead)) // strings always encode
		last = &encodedHead{view: view, json: encoded}
		e.last.Store(last)
	}
	return last.json
}

var proofBuffers = sync.Pool{New: func() any { return new([]byte) }}

// writeProof answers with a [wire.Proof]. Every append waits for it, so it is
// written without reflection.
func (s *logServer) writeProof(w http.ResponseWriter, r *http.Request, view *tlog.View, index, position uint64) error {
	proofs, err := view.Inclusions(r.Context(), index)
	if err != nil {
		return err
	}
	buffer := proofBuffers.Get().(*[]byte)
	defer proofBuffers.Put(buffer)
	body := appendInclusion(append((*buffer)[:0], `{"inclusion":`...), proofs[0])
	if position > 0 {
		body = strconv.AppendUint(append(body, `,"position":`...), position, 10)
	}
	body = append(append(body, ','), s.heads.encode(view)[len("{"):]...)
	body = append(body, '\n')
	write(w, http.StatusOK, jsonType, body)
	*buffer = body
	return nil
}

func appendInclusion(body []byte, proof checkpoint.Inclusion) []byte {
	body = strconv.AppendUint(append(body, `{"leafIndex":`...), proof.LeafIndex, 10)
	body = strconv.AppendUint(append(body, `,"treeSize":`...), proof.TreeSize, 10)
	body = append(body, `,"hashes":[`...)
	for i := range proof.Hashes {
		if i > 0 {
			body = append(body, ',')
		}
		body = append(hex.AppendEncode(append(body, '"'), proof.Hashes[i][:]), '"')
	}
	return append(body, "]}"...)
}

// proofsPerWrite is about 100 KB in a log of ten million leaves.
const proofsPerWrite = 64

// writeBatchProofs answers with a wire.Batch that has inclusions. They are twenty times
// the size of the request, so they are made only as fast as the client reads them.
func (s *logServer) writeBatchProofs(w http.ResponseWriter, r *http.Request, placed tlog.Placed, firstHasSlot bool) error {
	view, indexes := placed.View, placed.Indexes
	start := wire.Batch{Indexes: indexes, Positions: placed.Positions}
	if firstHasSlot && placed.Positions != nil && placed.Positions[0] > 0 && indexes[0] >= 2 {
		marker, err := view.Inclusions(r.Context(), indexes[0]-2)
		if err != nil {
			return err
		}
		start.Marker = &marker[0]
	}
	body, _ := json.Marshal(start) // numbers and hashes always encode
	body = append(body[:len(body)-len("}")], `,"inclusions":[`...)
	end := fmt.Appendf(nil, "],%s\n", s.heads.encode(view)[len("{"):])
	length := len(body) + inclusionsBytes(indexes, view.Tree.Size) + len(end)
	started := false
	for some := range slices.Chunk(indexes, proofsPerWrite) {
		proofs, err := view.Inclusions(r.Context(), some...)
		if err != nil && !started {
			return err
		}
		if err != nil {
			if r.Context().Err() == nil {
				s.logger.Error("a batch was logged, but its proofs were cut short", "error", err)
			}
			panic(http.ErrAbortHandler) // the status is sent; a retry gets the same indexes
		}
		for i, proof := range proofs {
			if started || i > 0 {
				body = append(body, ',')
			}
			body = appendInclusion(body, proof)
		}
		if !started {
			startAnswer(w, jsonType)
			w.Header().Set("Content-Length", strconv.Itoa(length))
		}
		if _, gone := w.Write(body); gone != nil {
			return nil // a client that has gone cannot be told
		}
		body, started = body[:0], true
	}
	_, _ = w.Write(end)
	return nil
}

// inclusionsBytes returns the length of the proofs' JSON, with commas between them.
func inclusionsBytes(indexes []uint64, size uint64) int {
	const quotedHash = len(`""`) + 2*len(checkpoint.Hash{})
	length := len(indexes) - 1
	var empty []byte
	for _, index := range indexes {
		// A leaf has a sibling at each height until its path meets the last leaf's, and then only on its left.
		apart := bits.Len64(index ^ (size - 1))
		hashes := apart + bits.OnesCount64(index>>apart)
		empty = appendInclusion(empty[:0], checkpoint.Inclusion{LeafIndex: index, TreeSize: size})
		length += len(empty) + hashes*quotedHash + max(0, hashes-1)
	}
	return length
}
