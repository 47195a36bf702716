package witness

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// standIn is a synthetic agent-custody log: it signs tree heads only, afresh for
// each request, and has its key document at the root of its origin.
type standIn struct {
	url   string
	heads atomic.Int64

	mu        sync.Mutex
	signer    signer
	leaves    naivetree.Leaves
	listed    []checkpoint.PublicKey
	handovers []checkpoint.Envelope
	clock     time.Time
	// edit may change an answer, or give a status in its place.
	edit func(route string, answer map[string]any) int
}

func startStandIn(t *testing.T, prefix string, s signer, leaves naivetree.Leaves) *standIn {
	log := &standIn{signer: s, leaves: leaves, listed: []checkpoint.PublicKey{s.keys[0].Public()}, clock: time.Now()}
	routes := http.NewServeMux()
	routes.Handle(wire.KeyDocumentPath, log.route("keys", log.keys))
	routes.Handle(prefix+"/head", log.route("head", log.head))
	routes.Handle(prefix+"/consistency", log.route("consistency", log.consistency))
	routes.Handle(prefix+"/root", log.route("root", log.root))
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	log.url = server.URL + prefix
	return log
}

func (l *standIn) route(name string, build func(number func(string) int) map[string]any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		defer l.mu.Unlock()
		answer := build(func(name string) int { return must(strconv.Atoi(r.FormValue(name))) })
		if answer == nil {
			w.WriteHeader(http.StatusBadRequest)
		} else if l.edit != nil {
			if status := l.edit(name, answer); status != 0 {
				w.WriteHeader(status)
			}
		}
		_ = json.NewEncoder(w).Encode(answer)
	}
}

func (l *standIn) keys(func(string) int) map[string]any {
	var keys []map[string]string
	for _, key := range l.listed {
		keys = append(keys, map[string]string{"keyid": key.ID(), "alg": "ed25519", "publicKeyPem": string(key.PEM())})
	}
	return map[string]any{"keys": keys, "handovers": l.handovers}
}

func (l *standIn) head(func(string) int) map[string]any {
	l.heads.Add(1)
	l.clock = l.clock.Add(time.Second)
	envelope := must(l.signer.keys[0].SignTreeHead(checkpoint.Head{LogID: l.signer.id, Tree: l.leaves.Tree(), Time: l.clock}))
	for _, key := range l.signer.keys[1:] {
		envelope = must(key.Countersign(envelope))
	}
	return map[string]any{"treeHead": envelope}
}

func (l *standIn) consistency(number func(string) int) map[string]any {
	from, to := number("old"), number("new")
	if from > to || to > len(l.leaves) {
		return nil
	}
	return map[string]any{"oldSize": from, "newSize": to, "hashes": l.leaves[:to].Consistency(from)}
}

func (l *standIn) root(number func(string) int) map[string]any {
	if number("size") > len(l.leaves) {
		return nil
	}
	return map[string]any{"treeSize": number("size"), "rootHash": l.leaves[:number("size")].Tree().Root}
}

// set changes the log, and returns once a poll has begun and ended since.
func (l *standIn) set(t *testing.T, change func()) {
	t.Helper()
	l.mu.Lock()
	change()
	asked := l.heads.Load()
	l.mu.Unlock()
	// The second poll shows that the first has ended. One request may be a stopped witness's last.
	eventually(t, "the log is polled three times", func() bool { return l.heads.Load() >= asked+3 })
}

func (l *standIn) show(t *testing.T, leaves naivetree.Leaves) {
	t.Helper()
	l.set(t, func() { l.leaves = leaves })
}

// watch starts a witness that has polled the log.
func (l *standIn) watch(t *testing.T, vkeys ...string) *fixture {
	t.Helper()
	f := start(t, Config{Logs: Logs{URLs: []string{l.url}, VerifierKeys: vkeys}})
	l.set(t, func() {})
	return f
}

// wantCountersigned reads a file as agent-custody's audit and log-check do: with
// the keys of the witness's key document, and by the members' own names.
func (f *fixture) wantCountersigned(path string, log signer, leaves naivetree.Leaves) {
	f.t.Helper()
	document := read[struct{ Keys []map[string]string }](f, "/.well-known/agent-custody-witness.json")
	published := document.Keys[0]
	key := must(checkpoint.ParsePublicKey([]byte(published["publicKeyPem"])))
	if len(document.Keys) != 1 || published["keyid"] != key.ID() || published["alg"] != "ed25519" || published["vkey"] != f.Key().String() {
		f.t.Fatalf("the key document is %v", document)
	}
	file := read[map[string]json.RawMessage](f, path)
	var envelope checkpoint.Envelope
	check(f.t, json.Unmarshal(file["envelope"], &envelope))
	for _, signer := range []checkpoint.PublicKey{log.keys[0].Public(), key} {
		if head, _, err := envelope.OpenHead(signer); err != nil || head.Tree != leaves.Tree() || head.LogID != log.id {
			f.t.Fatalf("%s has %v (%v), want %v", path, head, err, leaves.Tree())
		}
	}
	_, named := file["logId"]
	if string(file["treeSize"]) != strconv.Itoa(len(leaves)) || string(file["rootHash"]) != strconv.Quote(leaves.Tree().Root.String()) ||
		named != (log.id != "") || file["tenant"] == nil || file["witness"] == nil || envelope.Signatures[len(envelope.Signatures)-1].KeyID != key.ID() {
		f.t.Fatalf("%s is %s", path, file)
	}
}
