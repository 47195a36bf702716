package verify

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/proofdir"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/receipt"
)

const stageID = "acme"

// stage is a real log, its issuer, and real witnesses called w0, w1 and so on.
type stage struct {
	t         *testing.T
	key       *checkpoint.PrivateKey
	witnesses []*witnesstest.Witness
	log       *logtest.Log
	client    *client.Client
	issuer    *custodytest.Issuer
}

// newStage starts a log that asks no witness itself.
func newStage(t *testing.T, witnesses int) *stage {
	s := &stage{t: t, key: checkpoint.GenerateKey(), issuer: custodytest.NewIssuer()}
	for range witnesses {
		s.witnesses = append(s.witnesses, witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{s.key.Public().VerifierKey(stageID)}}))
	}
	return s.another(nil)
}

// another starts an empty log with the same key, id, issuer and witnesses.
func (s stage) another(policy *checkpoint.Policy) *stage {
	s.log = logtest.Start(s.t, logtest.Options{Key: s.key, LogID: stageID, Policy: policy})
	s.client, s.issuer = must(client.New(client.Config{URL: s.log.URL})), new(*s.issuer)
	s.issuer.Append = func(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
		proof := must(s.client.Append(s.t.Context(), client.Entry{Leaf: leaf}))
		return proof.Head.TreeHead, proof.Inclusion
	}
	return &s
}

// policy names the log and every witness. urls gives those of the first witnesses.
func (s *stage) policy(rest string, urls ...string) *checkpoint.Policy {
	text := "log " + s.key.Public().VerifierKey(stageID) + "\n"
	for i, w := range s.witnesses {
		text += fmt.Sprintf("witness w%d %v %s\n", i, w.WitnessKey, append(urls, make([]string, i+1)...)[i])
	}
	return must(checkpoint.ParsePolicy([]byte(text + rest)))
}

func (s *stage) urls() (urls []string) {
	for _, w := range s.witnesses {
		urls = append(urls, w.URL)
	}
	return urls
}

func (s *stage) online(policy *checkpoint.Policy) Config {
	return Config{
		Receipts: receipt.Options{IssuerKeys: []checkpoint.PublicKey{s.issuer.Key.Public()}},
		Log:      client.Config{URL: s.log.URL, StateDir: s.t.TempDir(), Attempts: 1},
		Policy:   policy,
	}
}

// withoutWaiting has a wait for a quorum take no time.
func withoutWaiting(config Config) Config {
	config.Clock = clocktest.At(time.Now())
	return config
}

func (s *stage) receipt() (path string, leaf checkpoint.Hash) {
	bundle := s.issuer.SDKReceipt()
	return bundle.Write(s.t, s.t.TempDir()), bundle.Leaf()
}

// show has a witness that has seen nothing yet cosign the newest head, and returns its line.
func (s *stage) show(witness int) string {
	note := must(s.client.Head(s.t.Context())).Checkpoint
	answer := httptest.NewRecorder()
	s.witnesses[witness].Handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/add-checkpoint", strings.NewReader("old 0\n\n"+string(note))))
	if answer.Code != http.StatusOK {
		s.t.Errorf("witness %d answered %d: %v", witness, answer.Code, answer.Body)
	}
	return answer.Body.String()
}

// cosign returns the line that a witness whose clock shows at would give a note.
func (s *stage) cosign(witness int, note checkpoint.Note, at time.Time) string {
	w := s.witnesses[witness]
	return must(w.Key.Cosign(w.Name, note, at)).Line
}

// offline stores the leaf's proof with these lines around the log's signature, which is "log" among them.
func (s *stage) offline(policy *checkpoint.Policy, leaf checkpoint.Hash, lines ...string) Config {
	proof := must(s.client.Proof(s.t.Context(), leaf))
	text, signature, _ := strings.Cut(string(proof.Head.Checkpoint), "\n\n")
	lines = slices.Clone(lines)
	lines[slices.Index(lines, "log")] = signature
	proof.Head.Checkpoint = checkpoint.Note(text + "\n\n" + strings.Join(lines, ""))
	config := s.online(policy)
	config.Log, config.ProofsDir = client.Config{}, s.t.TempDir()
	if err := proofdir.Dir(config.ProofsDir).Write(leaf, proof.Inclusion, proof.Head.Checkpoint); err != nil {
		s.t.Fatal(err)
	}
	return config
}

// expect verifies one file, whose full report must hold all the phrases.
func expect(t *testing.T, config Config, path string, verdict Verdict, phrases ...string) Report {
	t.Helper()
	all, _, err := reports(t, config, path)
	if err != nil {
		t.Fatal(err)
	}
	text := all[0].String()
	if all[0].Verdict != verdict || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(text, phrase) }) {
		t.Errorf("want %q and %q, got:\n%s", verdict, phrases, text)
	}
	return all[0]
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// gate leads to a witness until it is shut.
func gate(t *testing.T, witness http.Handler) (url string, shut *atomic.Bool) {
	shut = new(atomic.Bool)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if shut.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		witness.ServeHTTP(w, r)
	}), shut
}

// countRequests counts the requests whose path ends in suffix.
func countRequests(config *Config, suffix string) *atomic.Int64 {
	requests := new(atomic.Int64)
	config.Log.Transport = transportFunc(func(r *http.Request) (*http.Response, error) {
		if strings.HasSuffix(r.URL.Path, suffix) {
			requests.Add(1)
		}
		return http.DefaultTransport.RoundTrip(r)
	})
	return requests
}

func strangeLine(name string, bytes int) string {
	return "— " + name + " " + base64.StdEncoding.EncodeToString([]byte(strings.Repeat("x", bytes))) + "\n"
}
