//go:build unix

package record

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func TestEveryMessagePassesByteForByte(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes("\ufeff"+`{"id":0,"method":"initialize"}`, result("0", `{"serverInfo":{"name":"files"}}`))
	c.passes("", " \r", "noise from a library", `"tools/call"`, `[]`, "{\"method\":\"note\",\"params\":{\"a\":1,\"a\":\"\xff\\ud800\",\"n\":1e999}}")
	c.passes(` { "params" : {"arguments": {"b":1.0, "a":"secret\u00e9"}, "name":"read"}, "m\u0065thod":"tools\/call", "id":1 }` + "\r")
	c.passes(result("1", `{"content":[{"text":"hidden"}], "b":1E2}`))
	go func() { _, _ = io.WriteString(c.input, "no line end"); c.input.Close() }()
	if rest, _ := io.ReadAll(c.output); string(rest) != "no line end" || <-c.code != 0 {
		t.Errorf("the last bytes are %q", rest)
	}
	s.wantReceipts("read pending", "read success")
	first, second := s.receipts()[0], s.receipts()[1]
	if first.Action != second.Action || first.Correlation != second.Correlation || first.Action.Type != "mcp.files.read" ||
		first.Action.Arguments != digest(`{"a":"secreté","b":1}`) || second.Outcome.Result != digest(`{"b":100,"content":[{"text":"hidden"}]}`) {
		t.Errorf("the receipts are %+v", s.receipts())
	}
	if strings.Contains(s.text(), "secret") || strings.Contains(s.text(), "hidden") || len(s.warnings) > 0 {
		t.Errorf("values or warnings in %s %q", s.text(), s.warnings)
	}
	s.wantVerified()
}

func TestACallIsLoggedBeforeItGoesOnAndItsResultSoonAfter(t *testing.T) {
	s := newScene(t)
	c := s.start()
	for id := range 3 {
		c.passes(call(fmt.Sprint(id), "t", "{}"))
		s.wantVerified()
		c.passes(result(fmt.Sprint(id), "{}"))
		if len(s.receipts()) != 2*(id+1) {
			t.Fatalf("%d receipts after call %d", len(s.receipts()), id)
		}
		s.awaitLogged(uint64(2 * (id + 1)))
	}
	c.end()
}

func TestResultsAreMatchedToTheirCalls(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes(call("1", "number", "{}"), call(`"1"`, "string", "{}"), call(`"<"`, "escaped", "{}"), call("2.0", "float", "{}"),
		call("9007199254740993", "big", "{}"), call("9007199254740992", "bigtwin", "{}"), call("3", "asks", "{}"), call("4", "task", "{}"))
	c.refused(call("1", "again", "{}"), "1", "same id")
	c.passes(`{"id":1,"method":"sampling/createMessage"}`, result("77", "{}")) // the server's own request, and another's answer
	c.passes(result(`"1"`, `{"isError":true}`), `{"id":1,"error":{"code":-32602,"message":"secret"}}`, result(`"\u003c"`, "{}"), result("2", "{}"),
		result("9007199254740992", "{}"), result("9007199254740993", "{}"), result("3", `{"resultType":"input_required"}`), result("4", `{"task":{"taskId":"x"}}`))
	c.end()
	s.wantReceipts("number pending", "string pending", "escaped pending", "float pending", "big pending", "bigtwin pending", "asks pending", "task pending",
		"again failure refused", "string failure the tool", "number failure JSON-RPC error -32602", "escaped success", "float success",
		"bigtwin success", "big success", "asks pending", "task pending")
	s.wantVerified()
}

func TestBatchesAndCallsWithoutAnID(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes("["+call("1", "a", "{}")+`,{"id":2,"method":"ping"},`+call("3", "b", "null")+"]", `{"method":"tools/call","params":{"name":"silent"}}`)
	c.passes("[" + result("3", "{}") + "," + result("2", "{}") + "," + result("1", "{}") + "]")
	c.refused("["+call("4", "c", "{}")+`,{"id":5,"method":"ping"},`+call("6", "d", `{"n":1e999}`)+"]", "5", "too large")
	c.end()
	s.wantReceipts("a pending", "b pending", "silent pending", "b success", "a success", "c failure refused", "d failure refused")
	s.wantVerified()
}

func TestCancellation(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes(call("1", "dropped", "{}"), call("2", "stopped", "{}"), call("3", "finished", "{}"), cancellation("1"))
	c.passes(cancellation("2"), cancellation("2"), cancellation("3"), cancellation("9"))
	c.passes(`{"id":2,"error":{"code":-32800}}`, result("3", "{}"))
	c.end()
	s.wantReceipts("dropped pending", "stopped pending", "finished pending",
		"dropped failure cancelled", "stopped failure cancelled", "finished failure cancelled", "finished success")
	s.wantVerified()
}

func TestAResultThatRacesWithItsCancellationHasTheLastWord(t *testing.T) {
	s := newScene(t)
	c := s.start()
	for n := range 100 {
		id := fmt.Sprint(n)
		c.passes(call(id, id, "{}"))
		errtest.Must(io.WriteString(c.input, result(id, "{}")+"\n"))
		c.exchange(cancellation(id) + "\n")
		errtest.Must(c.output.ReadString('\n'))
	}
	c.end()
	last := map[string]string{}
	for _, r := range s.receipts() {
		last[r.Action.Target.Resource] = r.Outcome.Status
	}
	for id, status := range last {
		if status != "success" {
			t.Errorf("call %s ends in %s", id, status)
		}
	}
}

func TestAServerFindsOutThatItsClientIsGone(t *testing.T) {
	s := newScene(t)
	gone, stdout := io.Pipe()
	gone.Close()
	script := `read -r call; echo noise; echo '` + result("1", "{}") + `'; exec yes`
	if code, err := Serve(t.Context(), s.config, exec.Command("sh", "-c", script), strings.NewReader(call("1", "t", "{}")+"\n"), stdout); code == 0 || err != nil {
		t.Errorf("the server ended with %d (%v)", code, err)
	}
	s.wantReceipts("t pending", "t success")
}

func TestACallIsRefusedIfTheLogLeavesItOutOfTheTrail(t *testing.T) {
	s := newScene(t)
	c := s.start()
	c.passes(call("1", "t", "{}"))
	s.serve(func(w http.ResponseWriter, r *http.Request) {
		body := regexp.MustCompile(`,"trail":"\w+"`).ReplaceAll(errtest.Must(io.ReadAll(r.Body)), nil)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		s.log.Handler.ServeHTTP(w, r)
	})
	c.refused(call("2", "t", "{}"), "2", "trail")
	s.up()
	c.passes(call("3", "t", "{}"))
	c.end()
}

func TestWhatCannotBeRecordedFaithfullyNeverReachesTheServer(t *testing.T) {
	s := newScene(t)
	c := s.start()
	hidden, receipts := call("1", "t", "{}"), 0
	for _, test := range []struct {
		line, id, words string
		receipt         bool
	}{
		{call("1", "t", `{"n":12345678901234567890}`), "1", "more digits", true},
		{call("1", "t", `{"n":0.1234567890123456789012}`), "1", "more digits", true},
		{call("1", "t", `{"secret":1,"secret":2}`), "1", "two members", true},
		{call("1", "t", `{"a":"secret\ud800"}`), "1", "surrogate", true},
		{call("1", "t", `{"\udc00":1}`), "1", "surrogate", true},
		{call("1", "t", "{\"a\":\"secret\xff\"}"), "1", "UTF-8", true},
		{call("1", "t", strings.Repeat("[", 1001)+strings.Repeat("]", 1001)), "1", "nested", true},
		{call("1", "t", `{"a":NaN}`), "1", "one JSON object", true},
		{call("1", strings.Repeat("x", maxName+1), "{}"), "1", "name", true},
		{`{"id":1,"method":"tools/call","params":{"name":7}}`, "1", "name", true},
		{`{"id":1,"method":"tools/call","params":{"name":"a","name":"b"}}`, "1", "twice", true},
		{`{"id":1,"method":"tools/call","params":{"name":"a","Argumentſ":{}}}`, "1", "letter case", true},
		{`{"id":1,"method":"tools/call","method":"ping","params":{"name":"t"}}`, "1", "twice", true},
		{`{"id":1,"METHOD":"tools/call","params":{"name":"t"}}`, "1", "letter case", true},
		{`{"id":2,"method":"ping"}` + hidden, "2", "one JSON object", false},
		{`{"a":` + "\r" + hidden + "\r}", "null", "carriage return", false},
		{`[[` + hidden + `]]`, "null", "one JSON object", false},
		{`{`, "null", "one JSON object", false},
		{`noise ` + hidden, "null", "one JSON object", false},
	} {
		if c.refused(test.line, test.id, test.words); test.receipt {
			receipts++
		}
		if got := s.receipts(); len(got) != receipts || got[receipts-1].Outcome.Status != "failure" {
			t.Fatalf("after %.100s the receipts are %+v", test.line, got)
		}
	}
	c.end() // cat has had nothing to say
	if all := s.text() + strings.Join(s.warnings, "\n"); strings.Contains(all, "secret") {
		t.Errorf("a value is quoted in %s", all)
	}
	s.wantVerified()
}

func TestAResultThatHasNoCanonicalFormIsHashedAsItCame(t *testing.T) {
	s := newScene(t)
	c := s.start()
	const odd = `{"id": 12345678901234567890}`
	large := `{"text":"` + strings.Repeat("x", 3<<20) + `"}`
	c.passes(call("1", "odd", "{}"), call("2", "large", large))
	c.passes(result("1", odd), result("2", large))
	c.end()
	got := s.receipts()
	if got[2].RawResult != digest(odd) || got[2].Outcome.Result != "" || got[3].Outcome.Result != digest(large) || got[3].Action.Arguments != digest(large) {
		t.Errorf("the receipts are %+v", got)
	}
	s.wantVerified()
}

func TestAServerThatDiesFailsItsCallsAndGivesItsExitCode(t *testing.T) {
	s := newScene(t)
	for script, want := range map[string]int{"exit 7": 7, "kill -KILL $$": 137, "exec 3<&0; cat <&3 & exit 0": 0} {
		c := s.start("sh", "-c", "read line; printf 'last words'; "+script)
		_, err := io.WriteString(c.input, call("1", "t", "{}")+"\n")
		s.check(err)
		if rest, _ := io.ReadAll(c.output); string(rest) != "last words" || <-c.code != want {
			t.Errorf("%s: got %q, or not the code %d", script, rest, want)
		}
	}
	failed := "t failure the server ended"
	s.wantReceipts("t pending", failed, "t pending", failed, "t pending", failed)
	s.wantVerified()
}

func TestCallsAreRefusedWhileTheLogIsAway(t *testing.T) {
	s := newScene(t)
	s.down()
	c := s.start()
	c.passes(`{"id":0,"method":"ping"}`)
	c.refused(call("1", "early", "{}"), "1", "did not run")
	s.up()
	c.passes(call("1", "running", "{}"))
	s.wantVerified()
	s.down()
	c.refused(call("2", "late", "{}"), "2", "did not run")
	c.passes(result("1", "{}")) // it has run, so its result is not held back
	s.up()
	c.end()
	s.wantReceipts("early pending", "early failure refused", "running pending", "late pending", "late failure refused", "running success")
	s.wantVerified()
}

func TestALogThatHangsGetsARefusalInTime(t *testing.T) {
	s := newScene(t)
	s.config.Timeout = 200 * time.Millisecond
	s.serve(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c := s.start()
	c.refused(call("1", "t", "{}"), "1", "did not answer in time")
	c.end()
}

func TestAnOptionalLogGetsTheReceiptsWhenItIsBack(t *testing.T) {
	s := newScene(t)
	s.config.LogOptional, s.config.Clock = true, clocktest.At(time.Now())
	s.down()
	c := s.start()
	c.passes(call("1", "t", "{}"))
	c.passes(result("1", "{}"))
	c.refused(call("2", "odd", `{"n":1e999}`), "2", "too large")
	s.up()
	s.awaitLogged(3) // with no further call
	s.wantVerified()
	c.end()
	s.wantReceipts("t pending", "t success", "odd failure refused")
}

func TestRecordersShareAFile(t *testing.T) {
	s := newScene(t)
	const recorders, calls = 3, 8
	var all sync.WaitGroup
	for range recorders {
		c := s.start()
		all.Go(func() {
			for id := range calls {
				c.passes(call(fmt.Sprint(id), "t", "{}"))
				c.passes(result(fmt.Sprint(id), "{}"))
			}
			c.end()
		})
		all.Go(func() {
			for range calls {
				s.before("hooked")
			}
		})
	}
	if all.Wait(); len(s.receipts()) != 3*recorders*calls || len(s.warnings) > 0 {
		t.Errorf("%d receipts, and the warnings %q", len(s.receipts()), s.warnings)
	}
	s.wantVerified()
}
