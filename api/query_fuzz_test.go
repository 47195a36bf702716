package api_test

import (
	"net/http"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/logtest"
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
