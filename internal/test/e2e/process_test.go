package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
	"github.com/receiptlog/receiptlog/internal/cli/logd"
)

const patience = time.Minute

// TestMain puts the commands on PATH as copies of this binary, so that the race detector covers them.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"logd": logd.Main, "logctl": func() { os.Exit(logctl.Main()) }})
}

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output output
	exited chan struct{}
	url    string
}

// workspace is a directory in which commands run, with a state directory of its own.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

func newWorkspace(t *testing.T) *workspace {
	t.Parallel()
	return &workspace{t: t, dir: t.TempDir(), env: []string{"XDG_STATE_HOME=" + t.TempDir(), "GORACE=atexit_sleep_ms=0"}}
}

// spawn starts a command line whose arguments have no spaces.
func (w *workspace) spawn(format string, args ...any) *process {
	w.t.Helper()
	words := strings.Fields(fmt.Sprintf(format, args...))
	p := &process{t: w.t, cmd: exec.Command(words[0], words[1:]...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env = w.dir, append(os.Environ(), w.env...)
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	if err := p.cmd.Start(); err != nil {
		w.t.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait()
		close(p.exited)
	}()
	w.t.Cleanup(func() {
		if p.kill(); strings.Contains(p.output.String(), "DATA RACE") || strings.Contains(p.output.String(), "panic") {
			w.t.Errorf("%s printed:\n%s", p.cmd, &p.output)
		}
	})
	return p
}

// serve starts a server on a port that stays the test's after the server has ended, unless the command line names one.
func (w *workspace) serve(format string, args ...any) *process {
	w.t.Helper()
	if !strings.Contains(format, "--listen") {
		format += " --listen " + reservedAddress(w.t)
	}
	p := w.spawn(format, args...)
	p.url = p.await(`(?s)listening on (\S+).*Next: `)
	return p
}

// run waits for a command, and checks its exit code and that it printed each of the words.
func (w *workspace) run(command string, code int, words ...string) string {
	w.t.Helper()
	return w.spawn("%s", command).wait(code, words...)
}

// await returns the last group of a pattern, once the process has printed it.
func (p *process) await(pattern string) string {
	p.t.Helper()
	wanted := regexp.MustCompile(pattern)
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		over := p.hasExited() || time.Now().After(deadline)
		if match := wanted.FindStringSubmatch(p.output.String()); match != nil {
			return match[len(match)-1]
		}
		if over {
			p.t.Fatalf("%s did not print %s:\n%s", p.cmd, pattern, &p.output)
		}
	}
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) wait(code int, words ...string) string {
	p.t.Helper()
	eventually(p.t, p.cmd.String()+" exits", p.hasExited)
	text := p.output.String()
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.t.Fatalf("%s exited with %d, want %d:\n%s", p.cmd, got, code, text)
	}
	for _, word := range words {
		if !strings.Contains(text, word) {
			p.t.Fatalf("%s did not print %q:\n%s", p.cmd, word, text)
		}
	}
	return text
}

func (p *process) stop() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.wait(0)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: patience}

// proxyTo avoids the default transport, whose connections the end of any httptest server closes.
func proxyTo(target *url.URL) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }, Transport: httpClient.Transport}
}

type statusError struct {
	code int
	body string
}

func (e statusError) Error() string { return fmt.Sprintf("%d %s", e.code, e.body) }

// fetch gets url, or posts body to it if there is one.
func fetch(url, body string) (string, error) {
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(context.Background(), method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = statusError{resp.StatusCode, string(text)}
	}
	return string(text), err
}

func fetchJSON[Answer any](url, body string) (answer Answer, err error) {
	text, err := fetch(url, body)
	if err == nil {
		err = json.Unmarshal([]byte(text), &answer)
	}
	return answer, err
}

func (p *process) mustFetch(route, body string) string {
	p.t.Helper()
	text, err := fetch(p.url+route, body)
	check(p.t, err)
	return text
}

func (p *process) wantRefusal(route, body string, code int, words string) {
	p.t.Helper()
	_, err := fetch(p.url+route, body)
	if refusal, ok := errors.AsType[statusError](err); !ok || refusal.code != code || !strings.Contains(refusal.body, words) {
		p.t.Fatalf("%s: got %v, want %d with %q", route, err, code, words)
	}
}
