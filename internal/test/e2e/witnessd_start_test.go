package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const witnessdPolicyLine = `(?m)^witness \S+ (\S+) http\S+$`

func TestWitnessdStartsWithNoSetUp(t *testing.T) {
	w := newWorkspace(t)
	first := w.serve("logd witness")
	line, vkey := first.await(`(?m)^witness .*$`), first.await(witnessdPolicyLine)
	_, err := checkpoint.ParsePolicy([]byte(line + "\nquorum " + strings.Fields(line)[1] + "\n"))
	check(t, err)
	public, err := disk.ReadPublicKey(filepath.Join(w.dir, first.await(`public key +(\S+)`)))
	check(t, err)
	document, err := fetchJSON[wire.KeyDocument](first.url+wire.WitnessKeysPath, "")
	check(t, err)
	if got := document.Keys[0]; got.PublicKey != public || got.VerifierKey != vkey || !strings.HasSuffix(line, " "+first.url) {
		t.Errorf("it printed %q and serves %v", line, got)
	}
	w.run("logd witness --listen 127.0.0.1:0", 1, "in use by another process", "--data")
	first.stop()
	if again := w.serve("logd witness").await(witnessdPolicyLine); again != vkey {
		t.Errorf("it was %s, and is now %s", vkey, again)
	}
}

func TestWitnessdRefusesWhatCouldCosignAFork(t *testing.T) {
	w := newWorkspace(t)
	const start = "logd witness --listen 127.0.0.1:0 --data d"
	in := func(name string) string { return filepath.Join(w.dir, "d", name) }
	_, err := disk.GenerateKey(w.dir, "other")
	check(t, err)
	w.serve(start + " --name example.org/w").stop()
	w.run(start+" --name example.org/x", 1, "is called example.org/w", "leave the name out")
	w.run(start+" --key other.key", 1, "signs with key", "its own key")

	check(t, os.Rename(in("witness.key"), in("moved.key")))
	w.run(start, 1, "witness.key is missing", "--key")
	w.serve(start + " --key d/moved.key").stop()
	check(t, os.Rename(in("moved.key"), in("witness.key")))

	database, err := os.ReadFile(in("witness.db"))
	check(t, err)
	for _, damaged := range []string{"", string(database[:5000]), strings.ReplaceAll(string(database), "example.org/w", "example.org/x")} {
		check(t, os.WriteFile(in("witness.db"), []byte(damaged), 0o600))
		w.run(start, 1, "witness.db", "Nothing was signed", "new key")
	}
	check(t, os.Remove(in("witness.db")))
	w.run(start, 1, "not its witness.db", "put the file back")
	w.run(start+" --key d/witness.key", 1, "not its witness.db")
	check(t, os.WriteFile(in("witness.db"), database, 0o600))
	w.serve(start).await("witness example.org/w ")
}

func TestWitnessdUsage(t *testing.T) {
	w := newWorkspace(t)
	for arguments, words := range map[string]string{
		"--log-vkey mistyped":   "not a verifier key",
		"--log-url log.invalid": "https://",
		"--name a+b":            "cannot name a witness",
		"--key=":                "--key is empty",
		"--poll 0":              "--poll must be",
		"add":                   "log-vkey",
	} {
		w.run("logd witness "+arguments, 2, words)
	}
	vkey := checkpoint.GenerateKey().Public().VerifierKey("example.com/log")
	w.run("logd witness add --log-vkey "+vkey, 1, "holds no witness")
	w.run("logd witness --key absent.key", 1, "--key", "absent.key")
	if left, _ := os.ReadDir(w.dir); len(left) > 0 {
		t.Errorf("refused commands left %v", left)
	}
}

func TestWitnessdPollsALogThatIsAddedWhileItRuns(t *testing.T) {
	w := newWorkspace(t)
	witness, log := w.serve("logd witness --poll 20ms"), w.serve("logd")
	w.run("logd witness add --log-url "+log.url, 0, "no restart")
	for size := 1; size <= 2; size++ {
		log.mustFetch("/append", fmt.Sprintf(`{"leaf":"%d"}`, size))
		eventually(t, "the head is countersigned", func() bool {
			latest, _ := fetchJSON[checkpoint.Tree](witness.url+"/default/latest.json", "")
			return latest.Size == uint64(size)
		})
		witness.kill()
		witness = w.serve("logd witness --poll 20ms")
	}
}
