package interop

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/mod/sumdb/note"
)

// litewitness is torchwood's witness, running as its own process.
type litewitness struct {
	dir, url string
	verifier *torchwood.CosignatureVerifier
}

func startLitewitness(t *testing.T) litewitness {
	const name = "example.org/litewitness"
	w := litewitness{dir: t.TempDir()}
	// Built as a release is, it shares the release tests' compiled SQLite.
	build := exec.Command("go", "build", "-race=false", "-trimpath", "-o", w.dir, "filippo.io/torchwood/cmd/litewitness", "filippo.io/torchwood/cmd/witnessctl")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	mustRun(t, build)
	_, secret, err := ed25519.GenerateKey(nil)
	check(t, err)
	signer, err := torchwood.NewCosignatureSigner(name, secret)
	check(t, err)
	w.verifier = signer.Verifier()
	socket, fingerprint := serveSSHAgent(t, secret)

	// litewitness does not say which port it got, so one is picked for it.
	address := reservedAddress(t)
	w.url = "http://" + address
	server := exec.CommandContext(t.Context(), filepath.Join(w.dir, "litewitness"),
		"-name", name, "-ssh-agent", socket, "-key", fingerprint, "-listen", address)
	server.Dir = w.dir
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			check(t, conn.Close())
			return w
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// serveSSHAgent holds the key, which is the only way that litewitness takes one.
func serveSSHAgent(t *testing.T, secret ed25519.PrivateKey) (socket, fingerprint string) {
	keyring := agent.NewKeyring()
	check(t, keyring.Add(agent.AddedKey{PrivateKey: secret}))
	public, err := ssh.NewPublicKey(secret.Public())
	check(t, err)
	socket = filepath.Join(t.TempDir(), "a")
	listener, err := net.Listen("unix", socket)
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_ = agent.ServeAgent(keyring, conn) // it ends when litewitness does
		}
	}()
	return socket, ssh.FingerprintSHA256(public)
}

func mustRun(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

func (w litewitness) control(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.Command(filepath.Join(w.dir, "witnessctl"), args...)
	cmd.Dir = w.dir
	mustRun(t, cmd)
}

func (l logd) appendWitnessed(t *testing.T, leaf string) (checkpoint string) {
	t.Helper()
	resp, err := http.Post(l.url+"/append", "application/json", strings.NewReader(fmt.Sprintf(`{"leaf":%q,"witnessed":true}`, leaf)))
	check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	var answer struct{ Checkpoint string }
	if resp.StatusCode != http.StatusOK || json.Unmarshal(body, &answer) != nil {
		t.Fatalf("%d %s", resp.StatusCode, body)
	}
	return answer.Checkpoint
}

func TestLitewitnessCosignsOurLog(t *testing.T) {
	const origin = "example.com/log"
	witness := startLitewitness(t)
	policy := filepath.Join(t.TempDir(), "policy")
	check(t, os.WriteFile(policy, fmt.Appendf(nil, "witness lite %s %s\nquorum lite\n", witness.verifier, witness.url), 0o600))
	keys := t.TempDir()
	vkeyOf := func(name string) string {
		mustRun(t, exec.Command(logctlProgram, "keygen", "--dir", keys, "--name", name))
		text, err := os.ReadFile(filepath.Join(keys, name+".pub"))
		check(t, err)
		block, _ := pem.Decode(text)
		vkey, err := note.NewEd25519VerifierKey(origin, block.Bytes[len(block.Bytes)-ed25519.PublicKeySize:])
		check(t, err)
		return vkey
	}
	first, next := vkeyOf("first"), vkeyOf("next")
	witness.control(t, "add-log", "-origin", origin)
	witness.control(t, "add-key", "-origin", origin, "-key", first)
	log := startLogd(t, "--log-id", origin, "--policy", policy, "--key", filepath.Join(keys, "first.key"), "--init")

	logVerifier, err := note.NewVerifier(log.verifierKey)
	check(t, err)
	for round := range int64(4) {
		log.grow(t, round*300, round*300+299)
		opened, err := note.Open([]byte(log.appendWitnessed(t, fmt.Sprint("witnessed ", round))), note.VerifierList(logVerifier, witness.verifier))
		check(t, err)
		checkpoint, err := torchwood.ParseCheckpoint(opened.Text)
		if err != nil || checkpoint.N != (round+1)*300 || len(opened.Sigs) != 2 {
			t.Fatalf("got %d signatures on %q: %v", len(opened.Sigs), opened.Text, err)
		}
	}

	// It follows no handover, so a rotation waits until its operator has replaced the key.
	rotate := exec.Command(logdProgram, "rotate", "--data", log.dir, "--key", filepath.Join(keys, "next.key"), "--overlap", "0")
	if said, err := rotate.CombinedOutput(); err != nil || !strings.Contains(string(said), "have not accepted the new key: lite (for default)") {
		t.Fatalf("%s: %v", said, err)
	}
	signedByFirst := func(leaf string) bool {
		_, err := note.Open([]byte(log.appendWitnessed(t, leaf)), note.VerifierList(logVerifier))
		return err == nil
	}
	if !signedByFirst("during") {
		t.Fatal("the log has handed over without its quorum")
	}
	witness.control(t, "add-key", "-origin", origin, "-key", next)
	witness.control(t, "del-key", "-origin", origin, "-key", first)
	eventually(t, "the log hands over", func() bool { return !signedByFirst("during") })
	log.appendWitnessed(t, "after")
}
