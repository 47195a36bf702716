package logtest

import (
	"context"
	"errors"

	"github.com/receiptlog/receiptlog/tlog"
)

// Append asks again while the log is overloaded, as an issuer must. One slow
// sync is enough to expire the requests that wait behind it.
func Append(ctx context.Context, log *tlog.Log, entries ...tlog.Entry) ([]uint64, *tlog.View, error) {
	for {
		indexes, view, err := log.Append(ctx, entries...)
		if !errors.Is(err, tlog.ErrOverloaded) || ctx.Err() != nil {
			return indexes, view, err
		}
	}
}
