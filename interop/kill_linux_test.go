package interop

import (
	"bytes"
	"fmt"
	"io"
	"maps"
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
	"time"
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
	target step
	// passed counts the steps since the killer was armed.
	passed map[string]int
	// appending is held from one side of an append to the other.
	appending sync.Mutex
}

// step is the nth of that name. Steps are not numbered in a row, since a result's sync races with its way to the client.
type step struct {
	name string
	n    int
}

func (k *killer) step(name string) (killed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.passed == nil {
		return false
	}
	k.passed[name]++
	return k.target == step{name, k.passed[name]} && k.victim.Kill() == nil
}

func (k *killer) arm(target step) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.target, k.passed = target, map[string]int{}
}

// disarm returns the steps that were reached, and whether the target was one.
func (k *killer) disarm() (passed map[string]int, killed bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	passed, k.passed = k.passed, nil
	return passed, k.target.n > 0 && passed[k.target.name] >= k.target.n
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
		k.appending.Lock()
		defer k.appending.Unlock()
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

// atEachStep learns the steps from a try with no kill, and then kills at each. They must include the wanted ones.
func atEachStep(t *testing.T, want []string, try func(step) (passed map[string]int)) {
	t.Helper()
	steps, kills := try(step{}), 0
	for _, name := range slices.Sorted(maps.Keys(steps)) {
		for n := 1; n <= steps[name]; n++ {
			passed := try(step{name, n})
			if t.Failed() {
				t.Fatalf("that was at step %d of those %q", n, name)
			}
			if passed[name] < n {
				break
			}
			kills++
			if i := slices.Index(want, name); i >= 0 {
				want = slices.Delete(slices.Clone(want), i, i+1)
			}
		}
	}
	t.Logf("%d kills, at the steps %v", kills, steps)
	if len(want) > 0 {
		t.Errorf("these steps are missing: %q", want)
	}
}

// awaitLogged returns once the file's last receipt is logged, and the append's steps are over.
func (r *recording) awaitLogged(k *killer) {
	for all := r.receipts(); !r.logged(all[len(all)-1]) && !r.t.Failed(); {
		time.Sleep(time.Millisecond)
	}
	k.appending.Lock()
	defer k.appending.Unlock()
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
	atEachStep(t, want, func(target step) map[string]int {
		var s *session
		r.checkGoesOn(func() {
			s = r.connect(sessionOptions{start: k.start, inTool: func() { k.step(inTool) }})
			s.checkCall("echo", fmt.Sprint("before ", target), fmt.Sprint("before ", target))
			r.awaitLogged(k)
		})
		k.arm(target)
		text := fmt.Sprint("killed at ", target)
		_, err := s.call(s.ctx, "echo", text)
		code := s.end()
		passed, killed := k.disarm()
		if (code != 0) != killed || err != nil && !killed {
			t.Errorf("the call gave %v, and the recorder exited with %d", err, code)
		}
		// The server may have read a call that it had no time to run.
		for _, call := range s.callsServed() {
			r.checkMayRun(call.Params.Arguments)
		}
		if err == nil {
			r.checkOutcomes("echo", text, "success")
		}
		return passed
	})
	r.checkGoesOn(func() { r.mustRun(r.hook("PreToolUse", "last")) })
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
			atEachStep(t, receiptSteps, func(target step) map[string]int {
				r := newRecording(t, log.url)
				r.recordURL = gate
				if event == "PostToolUse" {
					r.mustRun(r.hook("PreToolUse", "killed"))
				}
				k.arm(target)
				code := k.start(t, r.hook(event, "killed"))()
				passed, killed := k.disarm()
				if (code != 0) != killed {
					t.Errorf("the hook exited with %d", code)
				}
				if code == 0 || event == "PostToolUse" {
					r.checkMayRun(encode(t, argumentsFor("killed")))
				}
				r.checkGoesOn(func() {
					r.mustRun(r.hook("PreToolUse", "next"))
					r.checkMayRun(encode(t, argumentsFor("next")))
				})
				return passed
			})
		})
	}
}
