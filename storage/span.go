package storage

import (
	"context"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// A span is the leaves under one node halfway up a tile. A proof needs only its own span's leaves.
const (
	SpanHeight = 4
	SpanWidth  = 1 << SpanHeight
)

// SpanReader is a store for which part of a tile is cheaper than all of it.
type SpanReader interface {
	ReadSpan(ctx context.Context, id TileID, first, count int) ([]checkpoint.Hash, error)
}
