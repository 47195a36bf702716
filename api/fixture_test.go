package api_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

type server struct {
	*logtest.Log
	t *testing.T
}

func start(t *testing.T, options logtest.Options) server {
	t.Parallel()
	return server{logtest.Start(t, options), t}
}

// caller has a transport of its own. Closing any test's server closes the default
// one's idle connections, which can fail a request whose answer has no body.
var caller = &http.Client{Transport: new(http.Transport)}

type answer struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// call sends a request such as "GET /head". headers are names and values in turn.
func (s server) call(request, body string, headers ...string) answer {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := caller.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return answer{s.t, resp.StatusCode, resp.Header, string(text)}
}

func (s server) get(path string) answer {
	s.t.Helper()
	return s.call("GET "+path, "")
}

func (s server) fill(leaves naivetree.Leaves) wire.Batch {
	s.t.Helper()
	request := wire.BatchRequest{Proofs: true}
	for _, leaf := range leaves {
		request.Leaves = append(request.Leaves, wire.Entry{LeafHash: leaf})
	}
	return decode[wire.Batch](s.call("POST /append-batch", encode(request)))
}

// open checks that both forms of a head are the log's, and agree.
func (s server) open(signed wire.Head) checkpoint.Head {
	s.t.Helper()
	head, _, err := signed.TreeHead.OpenHead(s.Key.Public())
	if err != nil || head.LogID != s.LogID {
		s.t.Fatalf("tree head of log %q: %v", head.LogID, err)
	}
	if tree, _, err := signed.Checkpoint.Open(s.LogID, s.Key.Public()); err != nil || tree != head.Tree {
		s.t.Fatalf("checkpoint for %v beside a head for %v: %v", tree, head.Tree, err)
	}
	return head
}

func (s server) proved(a answer, leaf checkpoint.Hash) checkpoint.Inclusion {
	s.t.Helper()
	proof := decode[wire.Proof](a)
	if err := s.open(proof.Head).Tree.VerifyInclusion(leaf, proof.Inclusion); err != nil {
		s.t.Fatal(err)
	}
	return proof.Inclusion
}

func encode[Body any](body Body) string {
	text, _ := json.Marshal(body)
	return string(text)
}

func decode[Body any](a answer) (body Body) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(a.body), &body); err != nil || a.status != http.StatusOK {
		a.t.Fatalf("got %d %.300s (%v)", a.status, a.body, err)
	}
	return body
}

func (a answer) wantBody(want string) {
	a.t.Helper()
	if a.status != http.StatusOK || strings.TrimSpace(a.body) != want {
		a.t.Errorf("got %d %.300s, want %s", a.status, a.body, want)
	}
}

func (a answer) wantError(status int, words string) wire.Error {
	a.t.Helper()
	var body wire.Error
	err := json.Unmarshal([]byte(a.body), &body)
	if err != nil || a.status != status || !strings.Contains(body.Error, words) || a.header.Get("Content-Type") != "application/json" {
		a.t.Errorf("got %d %.300s, want %d with %q", a.status, a.body, status, words)
	}
	return body
}
