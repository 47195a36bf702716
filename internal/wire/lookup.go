package wire

import "github.com/receiptlog/receiptlog/checkpoint"

// LookupType is the DSSE payload type of a [LookupStatement].
const LookupType = "application/vnd.receiptlog.lookup.v1+json"

// LookupRequest is the body of POST lookup.
type LookupRequest struct {
	LeafHashes []checkpoint.Hash `json:"leafHashes"`
}

// Lookup answers POST lookup.
type Lookup struct {
	// Indexes holds each hash's first occurrence, or nil when it is absent.
	Indexes []*uint64 `json:"indexes"`
	// Signature is an envelope around a [LookupStatement]. A witness's copy of the log has the witness sign it, and a mirror has none.
	Signature checkpoint.Envelope `json:"signature,omitzero"`
	Head
}

// LookupStatement is what the log signs about a lookup. One inclusion proof
// for this tree refutes a false "absent". Members are in canonical order.
type LookupStatement struct {
	Indexes    []*uint64         `json:"indexes"`
	LeafHashes []checkpoint.Hash `json:"leafHashes"`
	Log        string            `json:"log"`
	RootHash   checkpoint.Hash   `json:"rootHash"`
	Timestamp  string            `json:"timestamp"`
	TreeSize   uint64            `json:"treeSize"`
}
