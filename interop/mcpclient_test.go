package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// transcript is a buffer that goroutines share.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	return len(p), nil
}

func (t *transcript) bytes() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text
}

// session is the SDK's client, a recorder, and the SDK's server.
type session struct {
	*recording
	ctx    context.Context
	client *mcp.ClientSession
	// connectErr is why there is no client.
	connectErr error
	// progress gets the server's notifications of progress.
	progress chan string

	serverDir      string
	sent, received transcript
	stdin          io.Closer
	stderr         transcript
	// serverGone closes when every process that had the recorder's stderr has ended.
	serverGone chan struct{}
	wait       func() int
}

type sessionOptions struct {
	// protocol is the SDK's newest by default.
	protocol string
	// inTool is called while each tool runs.
	inTool func()
	// start is [startPlainly] by default.
	start func(*testing.T, *exec.Cmd) (wait func() (exitCode int))
}

func startPlainly(t *testing.T, cmd *exec.Cmd) func() int {
	t.Helper()
	check(t, cmd.Start())
	return func() int {
		_ = cmd.Wait() // the state has the outcome
		return cmd.ProcessState.ExitCode()
	}
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

func (r *recording) connect(o sessionOptions) *session {
	t := r.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	s := &session{recording: r, ctx: ctx, serverDir: t.TempDir(), progress: make(chan string, 1), serverGone: make(chan struct{})}
	watcher := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if args, err := io.ReadAll(req.Body); err == nil { // else the server has ended
			r.checkMayRun(args)
		}
		if o.inTool != nil {
			o.inTool()
		}
	}))
	t.Cleanup(watcher.Close)

	self, err := os.Executable()
	check(t, err)
	cmd := r.recorder("--", self, serverArgument, s.serverDir, watcher.URL)
	stdin, toRecorder := pipe(t)
	fromRecorder, stdout := pipe(t)
	complaints, stderr := pipe(t)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, s.stdin = stdin, stdout, stderr, toRecorder
	if o.start == nil {
		o.start = startPlainly
	}
	s.wait = sync.OnceValue(o.start(t, cmd))
	stdin.Close()
	stdout.Close()
	stderr.Close()
	go func() {
		_, _ = io.Copy(&s.stderr, complaints)
		close(s.serverGone)
	}()
	t.Cleanup(func() {
		if s.end(); t.Failed() && len(s.stderr.bytes()) > 0 {
			t.Logf("a recorder said:\n%s", s.stderr.bytes())
		}
	})

	client := mcp.NewClient(&mcp.Implementation{Name: "agent", Version: "1"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept"}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) { s.progress <- req.Params.Message },
	})
	s.client, s.connectErr = client.Connect(ctx, tapped(fromRecorder, toRecorder, &s.received, &s.sent), &mcp.ClientSessionOptions{ProtocolVersion: o.protocol})
	return s
}

// end closes the recorder's input, as a client does, and waits for all three to finish.
func (s *session) end() (exitCode int) {
	s.stdin.Close()
	exitCode = s.wait()
	<-s.serverGone
	if s.client != nil {
		_ = s.client.Wait() // a broken connection shows in the calls
	}
	return exitCode
}

func (s *session) call(ctx context.Context, tool, text string) (*mcp.CallToolResult, error) {
	if s.connectErr != nil {
		return nil, s.connectErr
	}
	params := &mcp.CallToolParams{Name: tool, Arguments: argumentsFor(text)}
	params.SetProgressToken(text)
	return s.client.CallTool(ctx, params)
}

// checkCall wants the tool to answer with that text. Any goroutine may call it.
func (s *session) checkCall(tool, text, want string) {
	s.t.Helper()
	result, err := s.call(s.ctx, tool, text)
	if err != nil {
		s.t.Errorf("%s %q: %v", tool, text, err)
	} else if got := result.Content[0].(*mcp.TextContent).Text; got != want || result.IsError != (tool == "fail") {
		s.t.Errorf("%s %q: got %.100q, with isError %v", tool, text, got, result.IsError)
	}
}

// serverCopy returns the server's input or output, which it lacks if it never started.
func (s *session) serverCopy(name string) []byte {
	text, _ := os.ReadFile(filepath.Join(s.serverDir, name))
	return text
}

// message is as much of JSON-RPC as the tests read.
type message struct {
	ID     json.RawMessage
	Method string
	Params struct {
		Name      string
		Arguments json.RawMessage
	}
	Result json.RawMessage
}

func (s *session) messages(stream []byte, keep func(message) bool) (kept []message) {
	s.t.Helper()
	for line := range bytes.Lines(stream) {
		var m message
		if check(s.t, json.Unmarshal(line, &m)); keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

// callsServed returns the calls that reached the server.
func (s *session) callsServed() []message {
	return s.messages(s.serverCopy(serverInput), func(m message) bool { return m.Method == "tools/call" })
}

// checkBytes wants each side to have read just what the other wrote.
func (s *session) checkBytes() {
	s.t.Helper()
	for _, way := range [][2][]byte{{s.sent.bytes(), s.serverCopy(serverInput)}, {s.serverCopy(serverOutput), s.received.bytes()}} {
		if !bytes.Equal(way[0], way[1]) || len(way[0]) == 0 {
			s.t.Errorf("one side wrote\n%.20000s\nand the other read\n%.20000s", way[0], way[1])
		}
	}
}

// checkResultHashes wants each result that the client read to have its hash in a receipt of that call.
func (s *session) checkResultHashes() {
	s.t.Helper()
	results := s.messages(s.received.bytes(), func(m message) bool { return m.Result != nil })
	for _, call := range s.callsServed() {
		i := slices.IndexFunc(results, func(m message) bool { return bytes.Equal(m.ID, call.ID) })
		if i < 0 || call.Params.Name == "stop" { // the cancellation was its end
			continue
		}
		want := hash(s.t, results[i].Result)
		if !slices.ContainsFunc(s.of(call.Params.Arguments), func(one receipt) bool { return one.Outcome.Response == want }) {
			s.t.Errorf("no receipt of call %s has the hash of its result, %.200s", call.ID, results[i].Result)
		}
	}
}

// finish is for a session in which the recorder had nothing of its own to say.
func (s *session) finish() {
	s.t.Helper()
	if code := s.end(); code != 0 {
		s.t.Errorf("the recorder exited with %d", code)
	}
	s.checkBytes()
	s.checkResultHashes()
}
