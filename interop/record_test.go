package interop

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// firstStateless has no initialize, and no requests from the server.
const firstStateless = "2026-07-28"

func TestRecordInEachProtocol(t *testing.T) {
	t.Parallel()
	log := startLogd(t)
	for _, protocol := range mcp.SupportedProtocolVersions() {
		t.Run(protocol, func(t *testing.T) {
			r := newRecording(t, log.url)
			s := r.connect(sessionOptions{protocol: protocol})
			check(t, s.connectErr)
			if got := s.client.InitializeResult().ProtocolVersion; got != protocol {
				t.Fatalf("the two sides agreed on %s", got)
			}
			if list, err := s.client.ListTools(s.ctx, nil); err != nil || len(list.Tools) != len(tools) {
				t.Fatalf("tools/list: %v, %v", list, err)
			}

			cancelStop, cancelFinish := s.beginCall("stop"), s.beginCall("finish")
			s.checkCall("echo", "plain", "plain")
			s.checkCall("fail", "failing", "the tool failed")
			s.checkCall("ask", "asking", "accept")
			if _, err := s.call(s.ctx, "absent", "unknown"); !hasRPCError(err, "unknown tool") {
				t.Errorf("a call of no tool gave %v", err)
			}
			cancelStop("stopped")
			cancelFinish("finished")
			s.finish()

			r.checkOutcomes("stop", "stop", "failure")
			r.checkOutcomes("finish", "finish", "failure", "success")
			r.checkOutcomes("echo", "plain", "success")
			r.checkOutcomes("fail", "failing", "failure")
			r.checkOutcomes("absent", "unknown", "failure")
			stateless := protocol >= firstStateless
			if bytes.Contains(s.sent.bytes(), []byte(`"initialize"`)) == stateless {
				t.Errorf("the session is not of this protocol:\n%s", s.sent.bytes())
			}
			asked := r.of(encode(t, argumentsFor("asking")))
			if stateless && len(asked) > 2 {
				// The first result asks for input, so the work is not done. The client's answer is a new call.
				r.checkCallReceipts(asked[:2], "ask", "pending")
				asked = asked[2:]
			} else if requests := s.messages(s.received.bytes(), func(m message) bool { return m.Method == "elicitation/create" }); len(requests) != 1 {
				t.Errorf("the server made %d requests", len(requests))
			}
			r.checkCallReceipts(asked, "ask", "success")
			if got, want := len(r.receipts()), 2*len(s.callsServed())+1; got != want {
				t.Errorf("%d receipts, want %d", got, want)
			}
			r.checkWhole()
		})
	}
}

// beginCall returns once the tool has reported progress. cancel returns once the server has answered with those words.
func (s *session) beginCall(tool string) (cancel func(answer string)) {
	s.t.Helper()
	ctx, stop := context.WithCancel(s.ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := s.call(ctx, tool, tool)
		ended <- err
	}()
	select {
	case <-s.progress:
	case err := <-ended:
		s.t.Fatalf("%s ended with no progress: %v", tool, err)
	}
	return func(answer string) {
		if stop(); !errors.Is(<-ended, context.Canceled) {
			s.t.Errorf("%s ended before it was cancelled", tool)
		}
		// The SDK sends the cancellation in the background, and its server answers even so.
		eventually(s.t, "the server hears of the cancellation", func() bool { return bytes.Contains(s.received.bytes(), []byte(answer)) })
	}
}

func hasRPCError(err error, words string) bool {
	rpc, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && strings.Contains(rpc.Message, words)
}

// Two recorders share the file, and their clients use the same ids. No tool ends before all have begun.
func TestRecordConcurrentCalls(t *testing.T) {
	t.Parallel()
	const each = 12
	r := newRecording(t, startLogd(t).url)
	var begun atomic.Int64
	together := sessionOptions{inTool: func() {
		begun.Add(1)
		eventually(t, "every tool has begun", func() bool { return begun.Load() == 2*each })
	}}
	sessions := []*session{r.connect(together), r.connect(together)}
	var calls sync.WaitGroup
	for i := range 2 * each {
		calls.Go(func() { sessions[i%2].checkCall("echo", fmt.Sprint(i), fmt.Sprint(i)) })
	}
	calls.Wait()
	for _, s := range sessions {
		s.finish()
	}
	for i := range 2 * each {
		r.checkOutcomes("echo", fmt.Sprint(i), "success")
	}
	r.checkWhole()
}

func TestRecordALargeResult(t *testing.T) {
	t.Parallel()
	r := newRecording(t, startLogd(t).url)
	s := r.connect(sessionOptions{})
	s.checkCall("large", "large", strings.Repeat("x", largeResult))
	s.finish()
	r.checkOutcomes("large", "large", "success")
	r.checkWhole()
}

func TestRecordAServerThatDies(t *testing.T) {
	t.Parallel()
	r := newRecording(t, startLogd(t).url)
	s := r.connect(sessionOptions{})
	if result, err := s.call(s.ctx, "die", "dying"); err == nil || s.ctx.Err() != nil {
		t.Fatalf("got %v, %v", result, err)
	}
	// The client's side is still open.
	if code := s.wait(); code != deathCode {
		t.Errorf("the recorder exited with %d", code)
	}
	r.checkOutcomes("die", "dying", "failure")
	r.checkWhole()
}

func TestRecordWhileTheLogIsAway(t *testing.T) {
	t.Parallel()
	address := reservedAddress(t)
	args := []string{"--data", t.TempDir(), "--listen", address}
	r := newRecording(t, "http://"+address)
	var s *session
	t.Run("until the log stops", func(t *testing.T) {
		start(t, logdProgram, args, urlPattern)
		s = r.connect(sessionOptions{})
		s.checkCall("echo", "before", "before")
	})
	if _, err := s.call(s.ctx, "echo", "meanwhile"); !hasRPCError(err, "refused") {
		t.Errorf("with no log, a call gave %v", err)
	}
	if _, err := s.client.ListTools(s.ctx, nil); err != nil {
		t.Errorf("with no log, tools/list gave %v", err)
	}
	start(t, logdProgram, args, urlPattern)
	s.checkCall("echo", "after", "after")
	if code := s.end(); code != 0 || len(s.callsServed()) != 2 {
		t.Errorf("the recorder exited with %d, and the server read\n%s", code, s.serverCopy(serverInput))
	}
	r.checkOutcomes("echo", "before", "success")
	r.checkOutcomes("echo", "meanwhile", "failure")
	r.checkOutcomes("echo", "after", "success")
	r.checkWhole()
}
