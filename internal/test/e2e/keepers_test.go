package e2e

import (
	"regexp"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func (p *process) awaitCopy(directory string, size uint64) {
	p.t.Helper()
	eventually(p.t, "the witness has the leaves", func() bool {
		tree, _ := fetchJSON[checkpoint.Tree](p.url+directory+"/root", "")
		return tree.Size == size
	})
}

func TestAWitnessKeepsTheHistoryThatItCosigned(t *testing.T) {
	w, issuer := newWorkspace(t), chaintest.NewKey()
	issuer.Write(t, w.dir, "issuer.pub")
	chain := chaintest.New("build", issuer).Add(2)
	w.write("cut.jsonl", chaintest.JSONL(chain.Receipts...))
	w.write("forged.jsonl", chaintest.JSONL(chain.Fork(2).Add(2).Receipts...))
	w.write("whole.jsonl", chaintest.JSONL(chain.Add(1).Receipts...))

	address := reservedAddress(t)
	witness := w.serve("logd witness --keep-leaves --poll 50ms --log-url http://%s", address)
	const command = "logd --log-id example.com/log --data d --listen %s --witness %s"
	log := w.serve(command, address, witness.url)
	w.run("logctl submit cut.jsonl --issuer-key issuer.pub --witnessed --log-url "+log.url, 0)
	w.run("logctl trust --issuer ci=issuer.pub --out team.trust --log-url "+log.url, 0)
	log.stop()
	w.copyDir("fork", "d")
	log = w.serve(command, address, witness.url)
	w.run("logctl submit whole.jsonl --trust team.trust", 0)
	witness.awaitCopy("/default", 9)
	log.kill()

	fork := w.serve("logd --data fork --forget-witnesses --listen %s", address)
	w.asStranger()
	w.run("logctl submit forged.jsonl --issuer-key issuer.pub --log-url "+fork.url, 0)
	witness.await("ALARM")
	fork.kill()
	witness.kill()

	witness = w.serve("logd witness --keep-leaves")
	w.asStranger()
	at := " --trust team.trust --log-url " + witness.url + wire.WitnessedDirectory("example.com/log")
	w.run("logctl verify whole.jsonl --complete=issuer"+at, 0, "RESULT: VERIFIED", "by a copy of it")
	w.run("logctl verify cut.jsonl"+at, 1, "ends at 2 here; the log holds 3")
	w.run("logctl verify forged.jsonl"+at, 1, "NOT VERIFIED")
	w.run("logctl pack whole.jsonl --out audit.pack"+at, 0)
	witness.stop()
	w.run("logctl verify audit.pack --trust team.trust", 0, "RESULT: VERIFIED")

	// What a witness keeps is a mirror.
	kept := "receiptlog-witness/kept" + wire.WitnessedDirectory("example.com/log")
	w.run("logctl verify whole.jsonl --trust team.trust --mirror "+kept, 0, "RESULT: VERIFIED")
	w.run("logctl import "+kept+" --data refilled", 0, "9 were missing")
}

func TestOneCommandEnrolsTheTenantsAndPollsOpenNone(t *testing.T) {
	w := newWorkspace(t)
	w.env = append(w.env, "ADMIN=secret")
	witness := w.serve("logd witness --poll 20ms")
	log := w.serve("logd --admin-token-env ADMIN --witness %s", witness.url)
	admin := " --token-env ADMIN --log-url " + log.url
	names := []string{"a", "b", "c"}
	printed := w.run("logctl admin add a"+admin, 0)
	w.run(regexp.MustCompile(`logd witness add .*`).FindString(printed), 0)
	w.write("file", []byte("file"))
	for _, name := range names {
		w.run("logctl admin add "+name+admin, 0)
		w.env = append(w.env, "TOKEN="+regexp.MustCompile(`[0-9a-f]{64}`).FindString(w.run("logctl admin mint "+name+admin, 0)))
		w.run("logctl submit file --witnessed --token-env TOKEN --log-url "+log.url+"/t/"+name, 0)
	}
	log.stop()
	eventually(t, "the witness misses the log", func() bool { return strings.Count(witness.mustFetch("/metrics", ""), `/"} 0`) == len(names)+1 })

	log = w.serve("logd --listen %s", log.address())
	eventually(t, "the witness polls again", func() bool { return strings.Count(witness.mustFetch("/metrics", ""), `/"} 1`) == len(names)+1 })
	for _, route := range []string{"/t/a/head", "/t/b/checkpoint", "/t/c" + wire.KeyDocumentPath, "/checkpoints/a/latest.json"} {
		log.mustFetch(route, "")
	}
	for _, line := range []string{"receiptlog_tenants_open 0\n", "receiptlog_witness_backlog_logs 0\n", "receiptlog_witness_backlog_age_seconds 0\n"} {
		if metrics := log.mustFetch("/metrics", ""); !strings.Contains(metrics, line) {
			t.Errorf("no %q in:\n%s", line, metrics)
		}
	}
}
