//go:build unix

package record

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/submit"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/verify"
)

// scene is a real log behind a front that a test may replace, and a recorder's config for it.
type scene struct {
	*testing.T
	log    *logtest.Log
	front  atomic.Pointer[http.HandlerFunc]
	config Config

	mu       sync.Mutex
	warnings []string
}

func newScene(t *testing.T) *scene {
	t.Parallel()
	s := &scene{T: t, log: logtest.Start(t, logtest.Options{})}
	s.up()
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.front.Load())(w, r) }))
	t.Cleanup(front.Close)
	s.config = Config{
		Key: checkpoint.GenerateKey(), Path: filepath.Join(t.TempDir(), "new", "calls.jsonl"), Timeout: time.Hour, Explain: error.Error,
		Open: func(ctx context.Context) (*submit.Submitter, error) {
			return submit.New(ctx, errtest.Must(client.New(client.Config{URL: front.URL, Attempts: 1})), submit.Config{})
		},
		Warn: func(err error) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.warnings = append(s.warnings, err.Error())
		},
	}
	return s
}

func (s *scene) serve(handler http.HandlerFunc) { s.front.Store(&handler) }

func (s *scene) up() { s.serve(s.log.Handler.ServeHTTP) }

func (s *scene) down() {
	s.serve(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
}

func (s *scene) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) text() string { return string(errtest.Must(os.ReadFile(s.config.Path))) }

func (s *scene) write(text string) { s.check(os.WriteFile(s.config.Path, []byte(text), 0o600)) }

type recorded struct {
	Action struct {
		ID, Type  string
		Arguments string `json:"parameters_hash"`
		Target    struct{ System, Resource string }
	}
	Outcome struct {
		Status, Error string
		Result        string `json:"response_hash"`
	}
	Chain struct {
		ID string `json:"chain_id"`
	}
	Correlation string `json:"correlation_id"`
	RawResult   string `json:"response_bytes_hash"`
}

func (s *scene) receipts() (all []recorded) {
	for decoder := json.NewDecoder(bytes.NewReader(withoutBOM([]byte(s.text())))); decoder.More(); {
		var r struct{ CredentialSubject recorded }
		s.check(decoder.Decode(&r))
		all = append(all, r.CredentialSubject)
	}
	return all
}

// wantReceipts takes each receipt as its tool, its status and the start of its error.
func (s *scene) wantReceipts(want ...string) {
	s.Helper()
	var got []string
	for _, r := range s.receipts() {
		got = append(got, strings.TrimSpace(fmt.Sprint(r.Action.Target.Resource, " ", r.Outcome.Status, " ", r.Outcome.Error)))
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		s.Fatalf("the receipts are %q, want %q", got, want)
	}
}

// awaitLogged returns once the key's trail has that many entries.
func (s *scene) awaitLogged(receipts uint64) {
	log := errtest.Must(client.New(client.Config{URL: s.log.URL}))
	for errtest.Must(log.TrailLength(s.Context(), s.config.Key.Public().Trail())) < receipts {
		time.Sleep(time.Millisecond)
	}
}

// wantVerified requires that the files are one key's whole trail.
func (s *scene) wantVerified(others ...string) {
	s.Helper()
	config := verify.Config{
		Receipts: receipt.Options{IssuerKeys: []checkpoint.PublicKey{s.config.Key.Public()}},
		Log:      client.Config{URL: s.log.URL}, Scope: verify.Scope{Issuers: true},
	}
	var reports []verify.Report
	summary, err := verify.Paths(s.Context(), config, append(others, s.config.Path), func(r verify.Report) error {
		reports = append(reports, r)
		return nil
	})
	if s.check(err); summary.Verdict() != verify.Verified {
		s.Fatalf("%v: %+v\n%+v", summary.Verdict(), summary, reports)
	}
}

// session is a client's side of a recorder. Its server is cat, so it answers its own calls.
type session struct {
	*scene
	input  *io.PipeWriter
	output *bufio.Reader
	code   chan int
}

func (s *scene) start(server ...string) *session {
	if len(server) == 0 {
		server = []string{"cat"}
	}
	stdin, input := io.Pipe()
	output, stdout := io.Pipe()
	c := &session{scene: s, input: input, output: bufio.NewReader(output), code: make(chan int, 1)}
	config := s.config
	go func() {
		code, err := Serve(context.Background(), config, exec.Command(server[0], server[1:]...), stdin, stdout)
		stdout.CloseWithError(err)
		c.code <- code
	}()
	s.Cleanup(func() { input.Close() })
	return c
}

// exchange sends text, and returns as many lines as it has.
func (c *session) exchange(text string) (answer string) {
	c.Helper()
	go func() { _, _ = io.WriteString(c.input, text) }() // the answer shows whether it arrived
	for range strings.Lines(text) {
		line, err := c.output.ReadString('\n')
		c.check(err)
		answer += line
	}
	return answer
}

// passes requires that lines come back from the server as they were sent.
func (c *session) passes(lines ...string) {
	c.Helper()
	text := strings.Join(lines, "\n") + "\n"
	if answer := c.exchange(text); answer != text {
		c.Fatalf("sent %.300q, and got %.300q", text, answer)
	}
}

// refused requires that the recorder answers a line itself.
func (c *session) refused(line, id, words string) {
	c.Helper()
	answer := c.exchange(line + "\n")
	if !strings.Contains(answer, `{"jsonrpc":"2.0","id":`+id+`,"error":{`) || !strings.Contains(answer, "refused this call") || !strings.Contains(answer, words) {
		c.Fatalf("sent %.300q, and got %.300q, want a refusal of %s with %q", line, answer, id, words)
	}
}

// end hangs up, and requires that nothing more comes.
func (c *session) end() {
	c.Helper()
	c.input.Close()
	if rest, err := io.ReadAll(c.output); err != nil || len(rest) > 0 || <-c.code != 0 {
		c.Fatalf("at the end came %.300q (%v), or an exit code", rest, err)
	}
}

func call(id, tool, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":%q,"arguments":%s}}`, id, tool, arguments)
}

func result(id, result string) string {
	return fmt.Sprintf(`{"result":%s,"jsonrpc":"2.0","id":%s}`, result, id)
}

func cancellation(id string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%s}}`, id)
}

func hookInput(event, tool, more string) string {
	return fmt.Sprintf(`{"session_id":"s1","cwd":"/","hook_event_name":%q,"tool_name":%q,"tool_use_id":"toolu_%[2]s","tool_input":{"b":1,"a":"secret"}%s}`, event, tool, more)
}

func (s *scene) hook(input string, code int, words string) {
	s.Helper()
	if got, message := Hook(s.Context(), s.config, nil, strings.NewReader(input)); got != code || !strings.Contains(message, words) || (message == "") != (code == 0) {
		s.Errorf("the hook gave %d and %q for %.200s, want %d and %q", got, message, input, code, words)
	}
}

func (s *scene) before(tool string) { s.Helper(); s.hook(hookInput("PreToolUse", tool, ""), 0, "") }
