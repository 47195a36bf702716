package tiles

import (
	"context"
	"errors"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	// cachedSpans, of at most 512 bytes each, are 8 MiB.
	cachedSpans = 16384
	// A tree of up to smallTree leaves has so few tiles that they are read, and cached on the way.
	smallTree = 64 * Width
	// denseTile is how many of a tile's 16 spans cost about as much as the tile.
	denseTile = 12
)

// Spans returns the hashes of each of some tiles of [wire.SpanHeight], unchecked. If there
// are none to be had, the error matches [errors.ErrUnsupported].
type Spans func(ctx context.Context, spans []tlog.Tile) ([][]byte, error)

// NewSpanReader returns a reader that has only spans, and so no [Reader.Leaves].
func NewSpanReader(spans Spans) *Reader { return newReader(wire.SpanHeight, cachedSpans, spans) }

// WithSpans has a new reader use spans for hashes that lie far apart.
func (r *Reader) WithSpans(spans Spans) *Reader {
	r.spans = NewSpanReader(spans)
	return r
}

// bySpansIfScattered calls read with the reader that needs fewer bytes for what lies at some leaves.
func bySpansIfScattered[T any](r *Reader, tree checkpoint.Tree, leaves []uint64, read func(*Reader) (T, error)) (T, error) {
	if r.spans == nil || tree.Size <= smallTree || r.noSpans.Load() {
		return read(r)
	}
	tiles, spans := map[uint64]bool{}, map[uint64]bool{}
	for _, index := range leaves {
		tiles[index>>wire.TileHeight], spans[index>>wire.SpanHeight] = true, true
	}
	if len(spans) > denseTile*len(tiles) {
		return read(r)
	}
	result, err := read(r.spans)
	if errors.Is(err, errors.ErrUnsupported) {
		r.noSpans.Store(true)
		return read(r)
	}
	return result, err
}
