package pack

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"

	"github.com/receiptlog/receiptlog/internal/wire"
)

// URL stands for a pack's log. No such host can exist.
const URL = "https://pack.invalid/"

// RoundTrip answers as the log at [URL] did when it was packed, with no network.
// It serves the head, the keys and the tiles, and so no lookup.
func (a *Archive) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	status := http.StatusOK
	body, err := a.answer(r.URL.Path)
	if err != nil {
		status, body = http.StatusNotFound, nil
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, nil
}

func (a *Archive) answer(path string) ([]byte, error) {
	switch path {
	case "/head":
		return json.Marshal(a.Log.Head)
	case wire.KeyDocumentPath:
		document := wire.KeyDocument{Handovers: a.Log.Handovers}
		for _, key := range a.Log.Keys {
			document.Keys = append(document.Keys, wire.PublishedKey{KeyID: key.ID(), PublicKey: key})
		}
		return json.Marshal(document)
	}
	tile, err := wire.ParseTilePath(path[min(1, len(path)):])
	if err != nil || tile.N > MaxLeaves {
		return nil, fs.ErrNotExist
	}
	return a.hashes(tile.L, uint64(tile.N)*tileWidth, uint64(tile.W))
}
