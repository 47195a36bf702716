package logctl

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

func (r review) export(code int, out string, flags ...string) string {
	r.t.Helper()
	got, stdout, stderr := logctl(r.t, append([]string{"export", "--receipts", r.dir, "--out", out, "--issuer-key", r.key}, flags...)...)
	if got != code {
		r.t.Fatalf("exit code %d, want %d:\n%s%s", got, code, stdout, stderr)
	}
	return stdout + stderr
}

func (r review) requireFiles(dir string, want map[string][]byte) {
	r.t.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != len(want) {
		r.t.Errorf("%s holds %v, want %d files", dir, entries, len(want))
	}
	for id, content := range want {
		if got, err := os.ReadFile(filepath.Join(dir, id+".json")); !bytes.Equal(got, content) {
			r.t.Errorf("%s differs: %v", id, err)
		}
	}
}

// private returns a receipt whose arguments and result are withheld.
func (r review) private() custodytest.Bundle {
	withheld := custodytest.Object{"$custody": "withheld", "sha256": strings.Repeat("ab", 32)}
	return r.issuer.Seal(r.issuer.SDK().Set("request.args", custodytest.Object{"$rest": withheld}).Set("execution.result", withheld).
		Set("capture", custodytest.Object{"mode": "digest", "withheld": [][]string{{"request", "args", "$rest"}, {"execution", "result"}}}))
}

func TestExportCopiesOnlyWhatVerifiesAndIsPrivate(t *testing.T) {
	r, out := newReview(t), filepath.Join(t.TempDir(), "new", "receipts")
	r.requireText(r.export(1, out), r.dir+" is empty", "0 copied, 0 refused, 0 skipped\n")
	private, open := r.private(), r.issuer.SDKReceipt()
	saved := append([]byte("\ufeff"), bytes.ReplaceAll(private.JSON(), []byte("\n"), []byte("\r\n"))...)
	write(t, r.dir, private.ID+".json", saved)
	granted, authorization := r.issuer.GatewayReceipt()
	write(t, r.dir, granted.ID+".authorization.json", authorization.JSON())
	write(t, r.dir, "log.jsonl", nil)
	r.ok(os.Mkdir(filepath.Join(r.dir, "salts"), 0o700))
	write(t, r.dir, "salts/"+private.ID+".json", []byte("{}"))
	r.requireText(r.export(0, out), "copied  "+private.ID+".json\n", "skipped "+granted.ID+".authorization.json (an authorization whose call has no receipt): it is only partly",
		"skipped log.jsonl: it is no receipt\n", "skipped salts: ", "1 copied, 0 refused, 3 skipped\n")

	forged := custodytest.NewIssuer().SDKReceipt()
	for _, bundle := range []custodytest.Bundle{open, granted, forged} {
		bundle.Write(t, r.dir)
	}
	write(t, r.dir, "copy.json", private.JSON())
	write(t, r.dir, "cut.json", private.JSON()[:900])
	write(t, r.dir, "a\nb.json", []byte("{}"))
	r.ok(os.Symlink("copy.json", filepath.Join(r.dir, "link.json")))
	r.requireText(r.export(1, out),
		"refused "+open.ID+".json: it holds request.args, execution.result in clear",
		"refused "+granted.ID+".json: it is only partly checked: delegation signature",
		"refused "+forged.ID+".json: it does not verify: receipt signature",
		"refused copy.json: the file name does not match", "refused cut.json: this agent-custody receipt is damaged",
		`refused a\nb.json: it is no receipt`, "skipped link.json", "skipped "+granted.ID+".authorization.json: it is an authorization, not a receipt\n",
		"1 copied, 6 refused, 4 skipped\n")
	r.requireFiles(out, map[string][]byte{private.ID: saved})
	r.export(1, out, "--allow-clear")
	r.requireFiles(out, map[string][]byte{private.ID: saved, open.ID: open.JSON()})
}

func TestExportOverwritesNothing(t *testing.T) {
	r, out := newReview(t), t.TempDir()
	differs, linked := r.private(), r.private()
	differs.Write(t, r.dir)
	linked.Write(t, r.dir)
	write(t, out, differs.ID+".json", []byte("mine"))
	r.ok(os.Symlink(write(t, t.TempDir(), "target", []byte("theirs")), filepath.Join(out, linked.ID+".json")))
	r.requireText(r.export(1, out), "exists and differs", "0 copied, 2 refused")
	r.requireFiles(out, map[string][]byte{differs.ID: []byte("mine"), linked.ID: []byte("theirs")})
}

func TestExportSince(t *testing.T) {
	r := newReview(t)
	r.issuer.Now = time.Date(2026, 9, 30, 23, 59, 59, 0, time.UTC)
	old := r.issuer.SDKReceipt()
	old.Write(t, r.dir)
	r.issuer.Now = r.issuer.Now.Add(time.Second)
	r.private().Write(t, r.dir)
	for _, since := range []string{"2026-10-01", "2026-10-01T00:00:00.000Z", "2026-10-01 02:00+02:00", "2026-09-30t19:00:00-0500", "2026-10-01 02:00:00 +0200"} {
		r.requireText(r.export(0, t.TempDir(), "--since", since), "skipped "+old.ID+".json: issued before 2026-10-01T00:00:00Z", "1 copied, 0 refused, 1 skipped")
	}
	r.requireText(r.export(2, t.TempDir(), "--since", "01/10/2026"), "a date with the year first")
	r.requireText(r.export(2, t.TempDir(), "--since", "2026-10-01T00:00:00"), "a time needs its zone")
}

func TestExportTakesALogsHeads(t *testing.T) {
	r, out := newReview(t), t.TempDir()
	log := &custodytest.Log{Key: checkpoint.GenerateKey(), ID: "example.com/log"}
	r.issuer.Append = log.Append
	bundle := r.private()
	bundle.Write(t, r.dir)
	vkey := log.Key.Public().VerifierKey(log.ID)
	r.requireText(r.export(1, out), "tree head signature")
	r.export(1, out, "--log-key", vkey, "--pin", r.issuer.Key.Public().ID())
	r.requireFiles(out, nil)
	r.export(0, out, "--log-key", vkey)
	r.export(0, out, "--log-url", serveMinimal(t, log))
	r.export(0, out, "--policy", write(t, t.TempDir(), "policy.txt", []byte("log "+vkey+"\nquorum none\n")))
	r.requireFiles(out, map[string][]byte{bundle.ID: bundle.JSON()})
}

func TestExportCopiesTheBytesThatItVerified(t *testing.T) {
	r, out := newReview(t), t.TempDir()
	log, bundle := logtest.Start(t, logtest.Options{}), r.private()
	path := bundle.Write(t, r.dir)
	logctl(t, "submit", path, "--log-url", log.URL)
	meanwhile := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if err := os.WriteFile(path, []byte("changed"), 0o600); err != nil {
			t.Error(err)
		}
		log.Handler.ServeHTTP(w, request)
	}))
	defer meanwhile.Close()
	r.export(0, out, "--log-url", meanwhile.URL)
	r.requireFiles(out, map[string][]byte{bundle.ID: bundle.JSON()})

	bundle.Write(t, r.dir)
	r.ok(log.Close())
	out = t.TempDir()
	r.export(2, out, "--log-url", log.URL)
	r.requireFiles(out, nil)
}

func TestExportTakesAnAuthorizationWhoseCallLeftNoReceipt(t *testing.T) {
	m, out := newTeam(t), t.TempDir()
	m.gateway.Now = m.clock.Now()
	answered, itsAuthorization := m.gateway.GatewayReceipt()
	lost, authorization := m.gateway.GatewayReceipt()
	m.files[answered.ID+".json"], m.files[answered.ID+".authorization.json"] = answered.JSON(), itsAuthorization.JSON()
	m.files[lost.ID+".authorization.json"] = authorization.JSON()
	for name, content := range m.files {
		m.submit(name, content, "--trust", m.logsWord)
	}
	principal := "--principal-key=" + write(t, m.keys, "principal.pub", m.gateway.Principal.Public().PEM())
	args := []string{"export", "--receipts", m.handOver(), "--out", out, "--trust", m.trust, principal}

	if _, stdout, _ := m.logctl(args...); !strings.Contains(stdout, "--allow-clear. A complete set needs it\n") || !strings.Contains(stdout, "0 copied") {
		t.Errorf("with its arguments in clear:\n%s", stdout)
	}
	if code, stdout, stderr := m.logctl(append(args, "--allow-clear")...); code != exitOK || !strings.HasSuffix(stdout, "2 copied, 0 refused, 1 skipped\n") {
		t.Fatalf("exit code %d:\n%s%s", code, stdout, stderr)
	}
	m.shown(exitOK, "verify", out, "--repository --complete=issuer "+principal)
	m.shown(exitOK, "verify", out, "--repository "+principal)
}
