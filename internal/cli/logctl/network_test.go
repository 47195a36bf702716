package logctl

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

// fakeNetwork answers every request of the process, so that no host is dialled.
type fakeNetwork struct {
	log    http.Handler
	tokens atomic.Int64
}

func (n *fakeNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Authorization") != "" {
		n.tokens.Add(1)
	}
	answer := httptest.NewRecorder()
	n.log.ServeHTTP(answer, r)
	return answer.Result(), nil
}

func TestNoCommandSendsATokenOverPlainHTTPUnasked(t *testing.T) {
	const url = "http://log.invalid"
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("TOKEN", "s3cret")
	t.Setenv("GITHUB_API_URL", url)
	log, dir := logtest.Start(t, logtest.Options{Token: "s3cret"}), t.TempDir()
	network, standard := &fakeNetwork{log: log.Handler}, http.DefaultTransport
	http.DefaultTransport = network
	defer func() { http.DefaultTransport = standard }()
	note := write(t, dir, "note.txt", []byte("hello"))
	wantExit(t, 0, "", "keygen", "--dir", dir, "--name", "agent")
	event, stdin := errtest.Must(os.Open(write(t, dir, "event.json", []byte(`{"hook_event_name":"PreToolUse","tool_name":"Read"}`)))), os.Stdin
	defer event.Close()
	os.Stdin = event
	defer func() { os.Stdin = stdin }()
	commands := map[string][]string{
		"record":  {"--hook", "--key", filepath.Join(dir, "agent.key"), "--out", filepath.Join(dir, "calls.jsonl"), "--log-url", url, "--pin", log.Key.Public().ID()},
		"submit":  {note, "--log-url", url, "--pin", log.Key.Public().ID()},
		"admin":   {"tenants", "--log-url", url},
		"backup":  {"--log-url", url, "--out", filepath.Join(dir, "backup")},
		"comment": {note, "--repo", "example/shop", "--pr", "1"},
	}
	for _, command := range rootCommand().Commands() {
		if command.Flag("token-env") == nil {
			continue
		}
		args := append([]string{command.Name(), "--token-env", "TOKEN"}, commands[command.Name()]...)
		network.tokens.Store(0)
		if _, stdout, stderr := logctl(t, args...); network.tokens.Load() > 0 || !strings.Contains(stdout+stderr, "give --allow-http") {
			t.Errorf("%q sent %d tokens: %s%s", args, network.tokens.Load(), stdout, stderr)
		}
		errtest.Must(event.Seek(0, io.SeekStart))
		if _, stdout, stderr := logctl(t, append(args, "--allow-http")...); network.tokens.Load() == 0 {
			t.Errorf("%q sent no token though it may: %s%s", args, stdout, stderr)
		}
	}
}

func TestEveryCommandSaysHowToTrustAPrivateCA(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("TOKEN", "s3cret")
	plain, dir := logtest.Start(t, logtest.Options{}), t.TempDir()
	private := httptest.NewUnstartedServer(plain.Handler)
	private.Config.ErrorLog = log.New(io.Discard, "", 0)
	private.StartTLS()
	defer private.Close()
	t.Setenv("GITHUB_API_URL", private.URL)
	note, url := write(t, dir, "note.txt", []byte("hello")), "--log-url="+private.URL
	wantExit(t, 0, "logged", "submit", note, "--log-url", plain.URL)
	head := write(t, dir, "checkpoint", []byte("origin\n0\n"+strings.Repeat("A", 43)+"=\n\n— origin AAAAAAAA\n"))
	for _, args := range [][]string{
		{"submit", note, url},
		{"verify", note, url},
		{"verify", note, "--log-url", plain.URL, "--witness-url", private.URL},
		{"pack", note, url, "--out", filepath.Join(dir, "a.pack")},
		{"audit", "--older", head, "--newer", head, url},
		{"audit", "--older", head, "--newer", head, "--witness-url", private.URL},
		{"monitor", "--once", url},
		{"monitor", "--once", "--log-url", plain.URL, "--witness-url", private.URL},
		{"admin", "tenants", url, "--token-env", "TOKEN"},
		{"backup", url, "--out", filepath.Join(dir, "backup")},
		{"comment", note, "--repo", "example/shop", "--pr", "1", "--token-env", "TOKEN"},
	} {
		if _, stdout, stderr := logctl(t, args...); !strings.Contains(stdout+stderr, "SSL_CERT_FILE") {
			t.Errorf("%q: %s%s", args, stdout, stderr)
		}
	}
}
