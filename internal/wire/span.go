package wire

import "golang.org/x/mod/sumdb/tlog"

const (
	// SpanHeight is that of a span: a tile of up to 16 hashes. A few leaves of a large
	// tree are proved from spans with a tenth of the bytes that their tiles have.
	SpanHeight = 4
	// MaxSpans is the most in one request, whose answer then has 2 MiB.
	MaxSpans = 4096
)

// SpansRequest is the body of POST spans. The answer is their hashes, end to end.
type SpansRequest struct {
	Spans []Span `json:"spans"`
}

// Span is a span's level, its index in that level, and its number of hashes.
type Span [3]uint64

// SpanOf returns a tile of [SpanHeight] as it is asked for.
func SpanOf(t tlog.Tile) Span { return Span{uint64(t.L), uint64(t.N), uint64(t.W)} }
