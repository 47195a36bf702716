package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// standIn is a synthetic log with only the routes that agent-custody's protocol
// has, for one tenant. It uses none of our wire types and repeats leaves.
type standIn struct {
	*http.ServeMux
	key *checkpoint.PrivateKey
	id  string

	mu     sync.Mutex
	leaves naivetree.Leaves
}

const standInURL = "https://log.example/t/acme/"

type object map[string]any

func newStandIn(id string) *standIn {
	s := &standIn{ServeMux: http.NewServeMux(), key: checkpoint.GenerateKey(), id: id}
	for pattern, answer := range map[string]func(*http.Request) (int, object){
		"GET /.well-known/agent-custody-log.json": s.keys,
		"GET /t/acme/head":                        func(*http.Request) (int, object) { return http.StatusOK, object{"treeHead": s.head()} },
		"GET /t/acme/consistency":                 s.consistency,
		"POST /t/acme/append":                     s.append,
		"/":                                       func(*http.Request) (int, object) { return http.StatusNotFound, object{"error": "not found"} },
	} {
		s.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, body := answer(r)
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	return s
}

func (s *standIn) head() checkpoint.Envelope {
	tree := s.leaves.Tree()
	head := object{"rootHash": tree.Root.String(), "timestamp": time.Now().UTC().Format(checkpoint.TimeLayout), "treeSize": tree.Size}
	if s.id != "" {
		head["log"] = s.id
	}
	payload, _ := json.Marshal(head)
	return errtest.Must(s.key.SignEnvelope("application/vnd.agent-custody.treehead+json", payload))
}

func (s *standIn) keys(*http.Request) (int, object) {
	key := s.key.Public()
	return http.StatusOK, object{"log": "main", "keys": []object{{"keyid": key.ID(), "alg": "ed25519", "publicKeyPem": string(key.PEM())}}}
}

func (s *standIn) append(r *http.Request) (int, object) {
	var body map[string]checkpoint.Hash
	if json.NewDecoder(r.Body).Decode(&body) != nil {
		return http.StatusBadRequest, object{"error": "body must be JSON {leaf} or {leafHash}"}
	}
	s.leaves = append(s.leaves, body["leafHash"])
	size := len(s.leaves)
	inclusion := object{"leafIndex": size - 1, "treeSize": size, "hashes": s.leaves.Inclusion(size - 1).Hashes}
	return http.StatusOK, object{"inclusion": inclusion, "treeHead": s.head()}
}

func (s *standIn) consistency(r *http.Request) (int, object) {
	older, _ := strconv.Atoi(r.FormValue("old"))
	newer, _ := strconv.Atoi(r.FormValue("new"))
	if older > newer || newer > len(s.leaves) {
		return http.StatusBadRequest, object{"error": "sizes out of range"}
	}
	return http.StatusOK, object{"oldSize": older, "newSize": newer, "hashes": s.leaves[:newer].Consistency(older)}
}

// inMemory is a transport that opens no socket, whatever host a request names.
type inMemory struct{ http.Handler }

func (m inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	m.ServeHTTP(recorder, r.Clone(r.Context()))
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

func TestAMinimalLog(t *testing.T) {
	for _, id := range []string{"acme", ""} {
		t.Run(fmt.Sprintf("id %q", id), func(t *testing.T) {
			log := newStandIn(id)
			config := client.Config{URL: standInURL, Transport: inMemory{log}, StateDir: t.TempDir()}
			first := newClient(t, config)
			var heads []checkpoint.SignedHead
			for i, leaf := range append(naivetree.Range(0, 8), naivetree.Leaf(0)) {
				proof, err := first.Append(t.Context(), client.Entry{Leaf: leaf})
				if err != nil || proof.Inclusion.LeafIndex != uint64(i) {
					t.Fatalf("append %d: index %d, %v", i, proof.Inclusion.LeafIndex, err)
				}
				heads = append(heads, proof.Head)
			}
			check(t, first.Remember(t.Context()))

			later := newClient(t, config)
			if head, err := later.Confirm(t.Context(), heads...); err != nil || head.Tree != log.leaves.Tree() || head.LogID != id {
				t.Errorf("Confirm() = %+v, %v", head.Head, err)
			}
			if proof, err := later.Consistency(t.Context(), heads[2], heads[6]); err != nil || !slices.Equal(proof, log.leaves[:7].Consistency(3)) {
				t.Errorf("Consistency() = %v, %v", proof, err)
			}
			log.leaves[4] = naivetree.Leaf(99)
			wantFork(t, errOf(newClient(t, config).Head(t.Context())), 9, 9)
		})
	}
}

func TestWhatAMinimalLogLacksIsUnsupported(t *testing.T) {
	log, ctx := newStandIn("acme"), t.Context()
	c := newClient(t, client.Config{URL: standInURL, Transport: inMemory{log}})
	leaves := naivetree.Range(0, 9)
	for name, err := range map[string]error{
		"slot":        errOf(c.Append(ctx, client.Entry{Leaf: leaves[0], Slot: &leaves[1]})),
		"trail":       errOf(c.Append(ctx, inTrail(entry(0)))),
		"its length":  errOf(c.TrailLength(ctx, issuerKey.Trail())),
		"batch":       errOf(c.AppendBatch(ctx, entries(leaves))),
		"proof":       errOf(c.Proof(ctx, leaves[0])),
		"few proofs":  errOf(c.Proofs(ctx, leaves[:2])),
		"many proofs": errOf(c.Proofs(ctx, leaves)),
		"lookup":      errOf(c.Lookup(ctx, leaves)),
	} {
		if !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, client.ErrCheckFailed) {
			t.Errorf("%s: got %v, want ErrUnsupported", name, err)
		}
	}
	if len(log.leaves) != 0 {
		t.Errorf("%d leaves were logged", len(log.leaves))
	}
}
