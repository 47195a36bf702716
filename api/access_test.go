package api_test

import (
	"net/http"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

var leafA = checkpoint.LeafHash([]byte("a"))

func remoteAppend(s server) int {
	request := localRequest("/append", []byte(`{"leaf":"a"}`))
	request.RemoteAddr = "192.0.2.1:1234"
	return record(s.Handler, request).Code
}

func TestWithoutATokenOnlyDirectLoopbackClientsAppend(t *testing.T) {
	s := start(t, logtest.Options{})
	for _, header := range [][]string{
		{"X-Forwarded-For", "127.0.0.1"}, {"Forwarded", "for=192.0.2.1"}, {"X-Real-IP", ""}, {"Via", "1.1 proxy"},
		{"Host", "log.example.com"}, {"Host", "localhost.example.com:80"}, {"Origin", "https://example.com"}, {"Origin", "null"},
	} {
		for _, route := range []string{"/append", "/append-batch", "/t/default/append"} {
			s.call("POST "+route, `{"leaf":"a"}`, header...).wantError(403, "--token-env")
		}
	}
	if status := remoteAppend(s); status != http.StatusForbidden || s.Log.Log.View().Tree.Size != 0 {
		t.Errorf("a remote client got %d", status)
	}
	for _, header := range [][]string{{"Host", "LOCALHOST:1"}, {"Host", "[::1]:1"}, {"Origin", s.URL}} {
		s.proved(s.call("POST /append", `{"leaf":"a"}`, header...), leafA)
	}
}

func TestAnOpenLogTakesAppendsFromAnyone(t *testing.T) {
	if status := remoteAppend(start(t, logtest.Options{Open: true})); status != http.StatusOK {
		t.Errorf("got %d", status)
	}
}

func TestATokenGuardsAppendsAndTheIssuersOwnReads(t *testing.T) {
	s := start(t, logtest.Options{Token: "sesame", Open: true})
	for _, request := range []string{"POST /append", "POST /append-batch", "GET /leaves", "GET /usage", "GET /audit", "GET /t/default/policies"} {
		for _, authorization := range []string{"", "Bearer", "Bearer sesam", "Basic sesame", "sesame"} {
			s.call(request, `{"leaf":"a"}`, "Authorization", authorization).wantError(401, "unauthorized")
		}
	}
	s.proved(s.call("POST /append", `{"leaf":"a"}`, "Authorization", "Bearer sesame", "X-Forwarded-For", "192.0.2.1"), leafA)
	s.call("GET /audit", "", "Authorization", "bearer sesame").wantBody(`{"entries":[]}`)
	for _, path := range []string{"/head", "/root", "/consistency", "/checkpoints", "/checkpoint", "/tile/0/000.p/1", "/proof/" + leafA.String(), "/health", "/ready"} {
		if a := s.get(path); a.status != http.StatusOK || a.header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("%s answered %d, %v", path, a.status, a.header)
		}
	}
}

func TestWebPagesOfAnyOriginAppend(t *testing.T) {
	s, local, open := start(t, logtest.Options{Token: "sesame"}), server{logtest.Start(t, logtest.Options{}), t}, server{logtest.Start(t, logtest.Options{Open: true}), t}
	want := func(s server, request, token string, status int, shared bool) answer {
		t.Helper()
		a := s.call(request, `{"leaf":"a","leaves":[{"leafHash":"`+leafA.String()+`"}]}`, "Origin", "https://example.com", "Authorization", "Bearer "+token)
		if a.status != status || (a.header.Get("Access-Control-Allow-Origin") == "*") != shared || (a.header.Get("Access-Control-Expose-Headers") == "Retry-After") != shared {
			t.Errorf("%s got %d, %v", request, a.status, a.header)
		}
		return a
	}
	for _, path := range []string{"/append", "/append-batch", "/lookup", "/spans", "/t/nobody/append"} {
		header := want(s, "OPTIONS "+path, "", 204, true).header
		if header.Get("Access-Control-Allow-Headers") != "Authorization, Content-Type" || header.Get("Access-Control-Allow-Methods") != "POST" {
			t.Errorf("the preflight of %s got %v", path, header)
		}
	}
	for _, path := range []string{"/append", "/append-batch"} {
		want(s, "POST "+path, "sesame", 200, true)
		want(s, "POST "+path, "wrong", 401, true)
		want(s, "POST /t/nobody"+path, "sesame", 404, true)
		want(local, "POST "+path, "", 403, true)
		want(open, "POST "+path, "", 200, true)
	}
	want(s, "GET /ready", "", 200, true)
	want(s, "GET /leaves", "sesame", 200, false)
	want(s, "GET /admin/tenants", "sesame", 404, false)
	want(s, "OPTIONS /admin/tenants", "", 404, true) // as any unknown route, so the preflight fails
	if a := open.call("POST /append", `{"leaf":"a"}`); a.header.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("an append with no Origin paid for %v", a.header)
	}
}
