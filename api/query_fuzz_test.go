package api_test

import (
	"net/http"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func FuzzPathsAndQueries(f *testing.F) {
	log := logtest.Start(f, logtest.Options{})
	for _, leaf := range []string{"a", "b", "c"} {
		record(log.Handler, localRequest("/append", []byte(`{"leaf":"`+leaf+`"}`)))
	}
	for path, query := range map[string]string{
		"/consistency": "old=1&new=3", "/root": "size=2", "/leaves": "since=1&limit=1", "/checkpoints": "since=0&limit=2",
		"/t/default/usage": "month=2026-01", "/checkpoints/default/1.json": "", "/tile/0/000.p/3": "", "/api/proof/verify": "hash=sha256:00",
	} {
		f.Add(path, query)
	}
	f.Fuzz(func(t *testing.T, path, query string) {
		request := localRequest("/", nil)
		request.Method, request.URL.Path, request.URL.RawQuery = http.MethodGet, path, query
		if got := record(log.Handler, request); got.Code >= 500 {
			t.Errorf("%q with %q answered %d %s", path, query, got.Code, got.Body)
		}
	})
}

func FuzzSpans(f *testing.F) {
	log := logtest.Start(f, logtest.Options{})
	entries := make([]wire.Entry, 300)
	for i, leaf := range naivetree.Range(0, 300) {
		entries[i].LeafHash = leaf
	}
	record(log.Handler, localRequest("/append-batch", []byte(encode(wire.BatchRequest{Leaves: entries}))))
	for _, span := range []wire.Span{{0, 18, 12}, {1, 0, 16}, {2, 0, 1}, {0, 18, 13}, {0, 0, 0}, {0, 0, 17}, {64, 0, 1}, {0, 1 << 60, 16}, {1 << 63, 1 << 63, 1 << 63}} {
		f.Add(span[0], span[1], span[2])
	}
	f.Fuzz(func(t *testing.T, level, index, width uint64) {
		got := record(log.Handler, localRequest("/spans", []byte(encode(wire.SpansRequest{Spans: []wire.Span{{level, index, width}}}))))
		exists := level < 3 && index < 300 && width >= 1 && width <= 16 && index*16+width <= 300>>(4*level)
		if exists != (got.Code == http.StatusOK) || got.Code >= 500 || exists && got.Body.Len() != int(width)*32 {
			t.Errorf("span %d/%d of width %d: status %d, with %d bytes", level, index, width, got.Code, got.Body.Len())
		}
	})
}
