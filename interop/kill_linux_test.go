package interop

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// The steps that the test must have killed at, for each receipt. It kills at any others too.
const (
	beforeLock   = "before flock of the receipts"
	beforeWrite  = "before write of the receipts"
	beforeSync   = "before sync of the receipts"
	beforeAppend = "before write of a socket"
	onItsWay     = "with the append on its way"
	unanswered   = "with the append committed and unanswered"
	beforePipe   = "before write of a pipe"
	inTool       = "while the tool runs"
)

var receiptSteps = []string{beforeLock, beforeWrite, beforeSync, beforeAppend, onItsWay, unanswered}

// killer sends a recorder SIGKILL at a chosen step. The recorder cannot pass a step before the killer has counted it.
type killer struct {
	mu     sync.Mutex
	victim *os.Process
	// left counts down to the kill.
	left int
	// last is the step that the victim was killed at.
	last string
}

func (k *killer) step(name string) (killed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.left--; k.left != 0 {
		return false
	}
	k.last = name
	return k.victim.Kill() == nil
}

// arm chooses the nth step from now, or none for 0, and says where the last kill was.
func (k *killer) arm(n int) (killedAt string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	killedAt, k.left, k.last = k.last, n, ""
	return killedAt
}

func (k *killer) start(t *testing.T, cmd *exec.Cmd) func() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	wait := startTraced(t, cmd, func(call, file string) {
		switch kind, _, _ := strings.Cut(file, ":"); {
		case kind == "anon_inode": // Go's scheduler wakes itself
		case kind == "socket", kind == "pipe":
			k.step("before " + call + " of a " + kind)
		case strings.Contains(filepath.Base(file), receiptsFile):
			k.step("before " + call + " of the receipts")
		default:
			k.step("before " + call + " of another file")
		}
	})
	k.victim = cmd.Process
	return wait
}

// gate returns the URL of a proxy for the log, which has a step on each side of an append.
// A log with no token takes appends through a proxy only if it is open.
func (k *killer) gate(t *testing.T, logURL string) string {
	target, err := url.Parse(logURL)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, "/append") {
			proxy.ServeHTTP(w, r)
			return
		}
		if k.step(onItsWay) {
			return
		}
		answer := httptest.NewRecorder()
		proxy.ServeHTTP(answer, r)
		k.step(unanswered)
		w.WriteHeader(answer.Code)
		_, _ = io.Copy(w, answer.Body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// atEachStep tries a kill at step 1, 2 and so on, until there is no such step.
// The steps that it killed at must include the wanted ones, in order.
func atEachStep(t *testing.T, want []string, try func(n int) (killedAt string)) {
	t.Helper()
	var steps []string
	for {
		step := try(len(steps) + 1)
		if t.Failed() {
			t.Fatalf("that was at step %d, %q, after %q", len(steps)+1, step, steps)
		}
		if step == "" {
			break
		}
		if steps = append(steps, step); len(want) > 0 && step == want[0] {
			want = want[1:]
		}
	}
	t.Logf("%d kills:\n%s", len(steps), strings.Join(steps, "\n"))
	if len(want) > 0 {
		t.Errorf("these steps are missing, or out of order: %q", want)
	}
}

// checkGoesOn wants restart to keep every receipt, and to leave the chain whole.
func (r *recording) checkGoesOn(restart func()) {
	r.t.Helper()
	before := r.receipts()
	restart()
	if after := r.receipts(); len(after) <= len(before) || !slices.Equal(after[:len(before)], before) {
		r.t.Errorf("after a restart, %d receipts do not go on from the earlier %d", len(after), len(before))
	}
	r.checkWhole()
}

// Each recorder makes its predecessor's work good with one call, and is killed during the next.
func TestKillTheRecorderAtEachStep(t *testing.T) {
	t.Parallel()
	r, k := newRecording(t, startLogd(t, "--open").url), new(killer)
	r.recordURL = k.gate(t, r.logURL)
	want := slices.Concat(receiptSteps, []string{beforePipe, inTool}, receiptSteps, []string{beforePipe})
	atEachStep(t, want, func(n int) string {
		var s *session
		r.checkGoesOn(func() {
			s = r.connect(sessionOptions{start: k.start, inTool: func() { k.step(inTool) }})
			s.checkCall("echo", fmt.Sprint("before ", n), fmt.Sprint("before ", n))
		})
		k.arm(n)
		text := fmt.Sprint("killed at ", n)
		_, err := s.call(s.ctx, "echo", text)
		step := k.arm(0)
		if code := s.end(); (code != 0) != (step != "") || (err != nil) != (step != "") {
			t.Errorf("the call gave %v, and the recorder exited with %d", err, code)
		}
		// The server may have read a call that it had no time to run.
		for _, call := range s.callsServed() {
			r.checkMayRun(call.Params.Arguments)
		}
		if err == nil {
			r.checkOutcomes("echo", text, "success")
		}
		return step
	})
	r.checkWhole()
}

// hook is the recorder as Claude Code runs it for one event.
func (r *recording) hook(event, text string) *exec.Cmd {
	input := map[string]any{
		"session_id": "session", "cwd": r.dir, "hook_event_name": event,
		"tool_name": "Bash", "tool_use_id": "toolu_" + text, "tool_input": argumentsFor(text),
	}
	if event == "PostToolUse" {
		input["tool_response"] = map[string]string{"stdout": text}
	}
	cmd := r.recorder("--hook")
	cmd.Stdin = bytes.NewReader(encode(r.t, input))
	return cmd
}

// Each try has a new key, so the hook before a call is also killed while it starts the file.
func TestKillAHookAtEachStep(t *testing.T) {
	t.Parallel()
	log := startLogd(t, "--open")
	for _, event := range []string{"PreToolUse", "PostToolUse"} {
		t.Run(event, func(t *testing.T) {
			k := new(killer)
			gate := k.gate(t, log.url)
			atEachStep(t, receiptSteps, func(n int) string {
				r := newRecording(t, log.url)
				r.recordURL = gate
				if event == "PostToolUse" {
					r.mustRun(r.hook("PreToolUse", "killed"))
				}
				k.arm(n)
				code := k.start(t, r.hook(event, "killed"))()
				step := k.arm(0)
				if (code != 0) != (step != "") {
					t.Errorf("the hook exited with %d", code)
				}
				if code == 0 || event == "PostToolUse" {
					r.checkMayRun(encode(t, argumentsFor("killed")))
				}
				r.checkGoesOn(func() {
					r.mustRun(r.hook("PreToolUse", "next"))
					r.checkMayRun(encode(t, argumentsFor("next")))
				})
				return step
			})
		})
	}
}
