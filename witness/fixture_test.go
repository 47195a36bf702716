package witness

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/verify"
)

const origin = "example.com/log"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// honest and forked are two histories that share their first two leaves.
func honest(size int) naivetree.Leaves { return naivetree.Range(0, size) }
func forked(size int) naivetree.Leaves {
	return slices.Concat(honest(2), naivetree.Range(9002, 9000+size))
}

// signer signs as a log does, with each of its keys.
type signer struct {
	id   string
	keys []*checkpoint.PrivateKey
}

func newSigner(id string) signer {
	return signer{id, []*checkpoint.PrivateKey{checkpoint.GenerateKey()}}
}

func (s signer) vkey() string { return s.keys[0].Public().VerifierKey(s.id) }

func (s signer) logs() Logs { return Logs{VerifierKeys: []string{s.vkey()}} }

func (s signer) and(other signer) signer { return signer{s.id, slices.Concat(s.keys, other.keys)} }

func (s signer) sign(tree checkpoint.Tree) checkpoint.SignedHead {
	signed := must(s.keys[0].Sign(checkpoint.Head{LogID: s.id, Tree: tree, Time: time.Now()}))
	for _, key := range s.keys[1:] {
		signed = must(key.AlsoSign(signed))
	}
	return signed
}

// request is a right add-checkpoint from the first old of leaves.
func (s signer) request(old int, leaves naivetree.Leaves) string {
	return request(old, leaves.Consistency(old), s.sign(leaves.Tree()).Checkpoint)
}

func (s signer) handOver(to signer, at naivetree.Leaves) checkpoint.Envelope {
	return must(s.keys[0].HandOver(to.keys[0], checkpoint.Head{LogID: s.id, Tree: at.Tree(), Time: time.Now()})).Envelope
}

func request(old int, proof []checkpoint.Hash, signed checkpoint.Note) string {
	body := fmt.Sprintf("old %d\n", old)
	for _, hash := range proof {
		body += base64.StdEncoding.EncodeToString(hash[:]) + "\n"
	}
	return body + "\n" + string(signed)
}

type logBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(words string) int {
	b.Lock()
	defer b.Unlock()
	return strings.Count(b.text.String(), words)
}

type fixture struct {
	*Witness
	t      testing.TB
	logged *logBuffer
	// skew is added to the witness's clock.
	skew *atomic.Int64
}

func start(t testing.TB, config Config) *fixture {
	t.Helper()
	f := &fixture{t: t, logged: new(logBuffer), skew: new(atomic.Int64)}
	if config.Dir == "" {
		config.Dir, config.Key = t.TempDir(), checkpoint.GenerateKey()
	}
	if config.Poll == 0 {
		config.Poll = 5 * time.Millisecond
	}
	started := time.Now()
	config.Now = func() time.Time { return started.Add(time.Duration(f.skew.Load())) }
	config.Logger = slog.New(slog.NewTextHandler(f.logged, nil))
	var err error
	f.Witness, err = Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, f.Close()) })
	return f
}

func (f *fixture) restart(logs Logs) *fixture {
	check(f.t, f.Close())
	return start(f.t, Config{Dir: f.config.Dir, Key: f.config.Key, Poll: f.config.Poll, Logs: logs})
}

// do gets path, or posts body to it if there is one.
func (f *fixture) do(path, body string) *httptest.ResponseRecorder {
	method, answer := http.MethodGet, httptest.NewRecorder()
	if body != "" {
		method = http.MethodPost
	}
	f.ServeHTTP(answer, httptest.NewRequest(method, path, strings.NewReader(body)))
	return answer
}

func (f *fixture) want(status int, path, body string) string {
	f.t.Helper()
	answer := f.do(path, body)
	if answer.Code != status {
		f.t.Fatalf("%s answered %d, want %d: %s", path, answer.Code, status, answer.Body)
	}
	return answer.Body.String()
}

// push returns the cosignature, which must come with a 200 and with nothing else.
func (f *fixture) push(status int, body string) checkpoint.Cosignature {
	f.t.Helper()
	answer := f.want(status, wire.AddCheckpointPath, body)
	_, signed, _ := strings.Cut(body, "\n\n")
	cosignature, valid := checkpoint.Note(signed + answer).Cosignature(f.Key())
	if valid != (status == http.StatusOK) {
		f.t.Fatalf("a %d came with %q", status, answer)
	}
	return cosignature
}

func (f *fixture) handOvers(status int, chain ...checkpoint.Envelope) {
	f.t.Helper()
	f.want(status, wire.HandoverPath, string(must(json.Marshal(wire.Handovers{Handovers: chain}))))
}

var originAlarm = fmt.Sprintf("/%v/ALARM.json", originHash(origin))

func (f *fixture) wantNoAlarm() {
	f.t.Helper()
	f.want(http.StatusNotFound, originAlarm, "")
}

func read[File any](f *fixture, path string) (file File) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.want(http.StatusOK, path, "")), &file))
	return file
}

// wantProven has the verifier confirm an alarm, as logctl audit does.
func (f *fixture) wantProven(path, words string) {
	f.t.Helper()
	file := filepath.Join(f.t.TempDir(), "ALARM.json")
	check(f.t, os.WriteFile(file, []byte(f.want(http.StatusOK, path, "")), 0o600))
	report, err := verify.AuditEvidence(f.t.Context(), verify.Config{}, file)
	check(f.t, err)
	if report.Verdict != verify.NotConsistent || !strings.Contains(fmt.Sprint(report.Checks), words) {
		f.t.Fatalf("the audit found %v, want %q: %v", report.Verdict, words, report.Checks)
	}
}

func (f *fixture) wantMetric(line string) {
	f.t.Helper()
	if text := f.want(http.StatusOK, "/metrics", ""); !strings.Contains(text, metricPrefix+line+"\n") {
		f.t.Fatalf("no %s in:\n%s", line, text)
	}
}

func errOf[T any](_ T, err error) error { return err }
