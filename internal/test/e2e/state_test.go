package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestADisabledOrOverQuotaLogIsNotReadyAndStillVerifies(t *testing.T) {
	onBothStores(t, "", func(t *testing.T, n *tenancy) {
		reader := *n
		if strings.Contains(n.command, "--db-env") {
			reader.log = n.serve("logd --data other --db-env DB --key d/log.key")
		}
		n.write("logged", []byte("logged"))
		n.write("absent", []byte("absent"))
		for _, name := range []string{"acme", "default"} {
			n.enrol(name)
			base, url := "GET /t/"+name, " --log-url "+reader.log.url+"/t/"+name
			wantOnly := func(flag string) {
				t.Helper()
				if a := reader.ask(base+"/ready", "", "").want(503, `"`+flag+`":true`); strings.Count(a.body, ":true") != 1 {
					t.Errorf("ready says %s", a.body)
				}
				reader.ask(base+"/health", "", "").want(503, `"ok":false`)
				n.run("logctl verify logged"+url, 0, "LOGGED")
				n.run("logctl verify absent"+url, 1, "the log does not hold leaf")
				n.run("logctl monitor --once"+url, 0)
			}
			n.admin("plan "+name+" --quota 1", 0)
			reader.ask(base+"/ready", "", "").want(200)
			n.run("logctl submit logged --token-env "+name+" --log-url "+n.log.url+"/t/"+name, 0)
			wantOnly("overQuota")
			n.admin("disable "+name, 0)
			wantOnly("disabled")
			n.admin("plan "+name+" --quota 2", 0)
			n.admin("enable "+name, 0)
			reader.ask(base+"/ready", "", "").want(200)
			reader.ask(base+"/health", "", "").want(200)
		}
	})
}

func TestALogThatSignsNothingKeepsItsWitnesses(t *testing.T) {
	w := newWorkspace(t)
	witness := w.serve("logd witness --data w --name w")
	n := newTenancy(w, "--witness "+witness.url)
	tokens := map[string]string{"default": n.enrol("default"), "acme": n.enrol("acme")}
	before := map[string]wire.Witnesses{}
	for name := range tokens {
		n.run("logd witness add --data w --log-url "+n.log.url+"/t/"+name, 0)
	}
	appendToBoth := func(leaf string) {
		for name, token := range tokens {
			n.ask("POST /t/"+name+"/append", token, witnessedLeaf(leaf)).want(200)
		}
	}
	appendToBoth("first")
	appendToBoth("a") // a log stores its witnesses after their first round, and before the next
	for name := range tokens {
		before[name] = decoded[wire.Witnesses](n.ask("GET /t/"+name+"/witnesses", "", ""))
	}
	wantKept := func(reason string) {
		t.Helper()
		for name := range tokens {
			n.ask("GET /t/"+name+"/ready", "", "").want(503, `"stopped":true`, reason)
			answer := n.ask("GET /t/"+name+"/witnesses", "", "").want(200, `"name"`)
			status, was := decoded[wire.Witnesses](answer), before[name].Witnesses[0]
			key, err := checkpoint.ParseWitnessKey(was.VerifierKey)
			check(t, err)
			got := status.Witnesses[0]
			if _, cosigned := got.Checkpoint.Cosignature(key); !cosigned || got.Checkpoint.WithoutCosignatures() != was.Checkpoint.WithoutCosignatures() ||
				got.Name != was.Name || got.VerifierKey != was.VerifierKey || got.TreeSize != 2 || got.CosignedAt == "" || status.Quorum || status.Policy != before[name].Policy {
				t.Errorf("after %s, %s has %s", n.command, name, answer.body)
			}
		}
	}
	n.log.stop()
	n.copyDir("old", "d")
	n.log = n.serve("%s --listen %s", n.command, n.log.address())
	appendToBoth("b")

	// The copy, which has no file with the witness's key, waits for the witness and is then stopped by it.
	witness.stop()
	saved, _ := filepath.Glob(n.path("old/witness-*.vkey"))
	check(t, os.Remove(saved[0]))
	n.command = strings.Replace(n.command, "--data d", "--data old", 1)
	n.restart()
	n.admin("disable acme", 0) // which must not hide the stop
	wantKept("waits to hear")
	n.serve("logd witness --data w --name w --listen %s", witness.address())
	n.restart()
	wantKept("stopped signing")
	n.restart()
	wantKept("stopped signing")
	n.ask("GET /t/acme/checkpoint", "", "").want(200, "— w ")
	n.command = "logd --data old"
	n.restart()
	wantKept("stopped signing")
}
