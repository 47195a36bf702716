package logctl

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
)

// startwitness NAME KEYFILE ID runs a witness for that log. It sets $NAME to its
// URL and $NAME_VKEY, and writes NAME.pub. stopwitness NAME ends it.
func witnessCommands(t *testing.T) (start, stop func(*testscript.TestScript, bool, []string)) {
	running := func(ts *testscript.TestScript) map[string]*witnesstest.Witness {
		return ts.Value(worldKey{}).(*world).witnesses
	}
	start = func(ts *testscript.TestScript, _ bool, args []string) {
		logKey, err := disk.ReadPublicKey(ts.MkAbs(args[1]))
		ts.Check(err)
		w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{logKey.VerifierKey(args[2])}})
		running(ts)[args[0]] = w
		ts.Setenv(args[0], w.URL)
		ts.Setenv(args[0]+"_VKEY", w.WitnessKey.String())
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+".pub"), w.Key.Public().PEM(), 0o600))
	}
	return start, func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(running(ts)[args[0]].Close()) }
}

// impatient NAME URL sets $NAME to a proxy for that log, which refuses a witnessed
// append at once, as a log without its quorum does after five seconds.
func impatient(ts *testscript.TestScript, _ bool, args []string) {
	target, err := url.Parse(args[1])
	ts.Check(err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if bytes.Contains(body, []byte(`"witnessed":true`)) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	ts.Defer(proxy.Close)
	ts.Setenv(args[0], proxy.URL)
}

// fill FILE... replaces the variables in files.
func fill(ts *testscript.TestScript, _ bool, args []string) {
	for _, name := range args {
		ts.Check(os.WriteFile(ts.MkAbs(name), []byte(os.Expand(ts.ReadFile(name), ts.Getenv)), 0o600))
	}
}

// download URL FILE saves an answer.
func download(ts *testscript.TestScript, _ bool, args []string) {
	answer, err := http.Get(args[0])
	ts.Check(err)
	defer answer.Body.Close()
	body, err := io.ReadAll(answer.Body)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), body, 0o600))
}

func TestAuditTakesACountersignedTreeHead(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir, witness := t.TempDir(), witnesstest.Start(t, witnesstest.Options{})
	log := &custodytest.Log{Key: checkpoint.GenerateKey(), ID: "theirs"}
	older, _ := log.Append(naivetree.Leaf(0))
	newer, _ := log.Append(naivetree.Leaf(1))
	countersigned, err := witness.Key.Countersign(newer)
	if err != nil {
		t.Fatal(err)
	}
	misplaced, _ := witness.Key.Countersign(older)
	misplaced.Payload, misplaced.Signatures[0] = newer.Payload, newer.Signatures[0]
	file := func(name string, head checkpoint.Envelope) string {
		return write(t, dir, name, custodytest.Canon(custodytest.Object{"envelope": head}))
	}
	audit := []string{"audit", "--json", "--log-url", serveMinimal(t, log), "--older", file("older", older), "--newer"}
	failed := []string{"newer tree head countersigned by a witness"}
	for _, flag := range []string{
		"--witness-key=" + write(t, dir, "w.pub", witness.Key.Public().PEM()), "--witness-key=" + witness.WitnessKey.String(),
		"--witness-key=" + write(t, dir, "w.vkey", []byte("\ufeff"+witness.WitnessKey.String()+"\r\n")), "--witness-url=" + witness.URL,
	} {
		wantFailing(t, append(audit, file("newer", countersigned), flag), nil)
		wantFailing(t, append(audit, file("newer", newer), flag), failed)
		wantFailing(t, append(audit, file("newer", misplaced), flag), failed)
	}
	wantFailing(t, append(audit, file("newer", newer), "--witness-key", write(t, dir, "log.pub", log.Key.Public().PEM())), failed)
}

func FuzzReadWitnessKey(f *testing.F) {
	key := checkpoint.GenerateKey().Public()
	named, _ := key.WitnessKey("w")
	f.Add(key.PEM())
	f.Add([]byte(named.String()))
	f.Fuzz(func(t *testing.T, text []byte) {
		if keys, err := parseWitnessKeys(text); err == nil && !strings.Contains(keys[0].String(), "+") {
			t.Errorf("%q gave the keys %q", text, keys)
		}
	})
}
