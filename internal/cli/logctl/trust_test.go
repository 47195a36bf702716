package logctl

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
)

func TestNoWitnessIsLearntOverPlainHTTP(t *testing.T) {
	key := checkpoint.GenerateKey()
	w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{key.Public().VerifierKey("acme")}})
	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w", Key: w.WitnessKey, URL: w.URL})
	// The client asks the log on loopback. The other URL is only judged.
	ask := func(options logtest.Options) (string, error) {
		var stderr strings.Builder
		log := errtest.Must(client.New(client.Config{URL: logtest.Start(t, options).URL}))
		_, err := witnessesOf(t.Context(), log, "http://log.example.com", &stderr)
		return stderr.String(), err
	}
	if _, err := ask(logtest.Options{Key: key, LogID: "acme", Policy: policy}); err == nil || !strings.Contains(err.Error(), "not learnt over plain HTTP") {
		t.Errorf("with a witness: %v", err)
	}
	if warning, err := ask(logtest.Options{}); err != nil || !strings.Contains(warning, "could have removed them") {
		t.Errorf("with none: %q, %v", warning, err)
	}
}

func TestATrustFileForAgentCustodysOwnLog(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir, issuer := t.TempDir(), custodytest.NewIssuer()
	key, file := write(t, dir, "ci.pub", issuer.Key.Public().PEM()), filepath.Join(dir, "team.trust")
	log := &custodytest.Log{Key: checkpoint.GenerateKey(), ID: "theirs"}
	issuer.Append = log.Append
	path := issuer.SDKReceipt().Write(t, dir)
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"trust", "--log-url", serveMinimal(t, &custodytest.Log{Key: log.Key}), "--out", file}, 2, "has no id"},
		{[]string{"trust", "--log-url", serveMinimal(t, log), "--issuer", key, "--out", file}, 0, "quorum none"},
		{[]string{"verify", path, "--trust", file}, 0, "RESULT: VERIFIED"},
	} {
		if code, stdout, stderr := logctl(t, c.args...); code != c.code || !strings.Contains(stdout+stderr, c.says) {
			t.Errorf("%q: exit code %d, want %d and %q:\n%s%s", c.args, code, c.code, c.says, stdout, stderr)
		}
	}
}

func TestAWitnessIsNotNamedByItsAddress(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	key := checkpoint.GenerateKey()
	w := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{key.Public().VerifierKey("acme")}})
	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: strings.TrimPrefix(w.URL, "http://"), Key: w.WitnessKey, URL: w.URL})
	log := logtest.Start(t, logtest.Options{Key: key, LogID: "acme", Policy: policy})
	name, _, _ := strings.Cut(w.WitnessKey.String(), "+")
	code, stdout, stderr := logctl(t, "trust", "--log-url", log.URL, "--out", filepath.Join(t.TempDir(), "team.trust"))
	if code != exitOK || !strings.Contains(stdout, "witness "+name+" "+name+"+") {
		t.Errorf("exit code %d:\n%s%s", code, stdout, stderr)
	}
}
