package released_test

import (
	"net/http"
	"strings"
	"testing"
)

const (
	issuers = " --issuer-key receipts/issuer.pub --issuer-key receipts/signing.key.pub"
	policy  = " --policy directory/policy.txt"
)

func TestProofsVerifyOffline(t *testing.T) {
	eachRelease(t, "receipts directory", func(w *workspace) {
		const proofs = policy + " --proofs directory/proofs --log-key directory/retired.vkey --log-key directory/log.vkey"
		w.run("logctl verify receipts/receipt.json"+issuers+proofs, 0, "RESULT: VERIFIED", "1 witness")
		w.run("logctl verify receipts/before.txt receipts/after.txt"+proofs, 0, "RESULT: LOGGED", "1 witness")
		w.run("logctl verify receipts/tenant.txt --proofs directory/acme-proofs --log-key directory/acme.vkey"+policy, 0, "RESULT: LOGGED")
		w.write("receipts/after.txt", "rewritten")
		w.run("logctl verify receipts/after.txt"+proofs, 1)
	})
}

func TestPackVerifiesOffline(t *testing.T) {
	eachRelease(t, "receipts directory", func(w *workspace) {
		// The moment is named, so the pack's age does not matter.
		size, _, _ := strings.Cut(w.word("directory/default.head"), ":")
		verify := "logctl verify directory/receipts.pack --to " + size + issuers + policy
		for _, key := range []string{"log.vkey", "retired.vkey"} {
			w.run(verify+" --log-key directory/"+key, 0, "receipt.json", "receipts.jsonl", "RESULT: VERIFIED", "1 witness")
		}
		w.run(verify+" --log-key directory/acme.vkey", 1)
	})
}

func TestEvidenceStillProvesTheFault(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		for _, file := range []string{"evidence/fork.json", "evidence/shrunk.json", "alarm.json"} {
			w.run("logctl audit directory/"+file+" --log-key directory/log.vkey", 1, "RESULT: NOT CONSISTENT")
		}
	})
}

// useStoredState has the stored verifier state expect its log at the server's URL.
func (w *workspace) useStoredState(log *process) {
	w.t.Helper()
	w.readdress("directory/state/receiptlog/logs", w.word("directory/log.url"), log.url)
	w.useState("directory/state")
}

func TestVerifierState(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		data string
		code int
		says string
	}{
		"accepts the log":         {"directory/data", 0, "remembered"},
		"catches a shrunk log":    {"directory/older", 1, "FAIL  log history is consistent"},
		"catches a fork":          {"directory/forked", 1, "FAIL  log history is consistent"},
		"catches the retired key": {"directory/unrotated", 1, "retired"},
		"catches another log":     {"another", 1, "FAIL  log key is the trusted key"},
	} {
		t.Run(name, func(t *testing.T) {
			eachRelease(t, "receipts directory", func(w *workspace) {
				log := w.serveLog(c.data)
				// Without the state, each of these logs passes.
				w.run("logctl submit receipts/before.txt --log-url "+log.url, 0)
				verify := "logctl verify receipts/before.txt --log-url " + log.url
				w.run(verify, 0)
				w.useStoredState(log)
				w.run(verify, c.code, c.says)
				w.run("logctl forget "+log.url, 0)
				w.run(verify, 0, "first seen now")
			})
		})
	}
}

// wantOneNewLeaf checks that a monitor reads only what was appended after its stored progress.
func (w *workspace) wantOneNewLeaf(log *process, flags string) {
	w.t.Helper()
	log.want(http.StatusOK, "/append", "", newLeaf())
	result := w.run("logctl monitor --once --json --log-url "+log.url+" "+flags, 0)
	if decode[struct{ NewLeaves int }](w, result).NewLeaves != 1 {
		w.t.Fatalf("want one new leaf: %s", result)
	}
}

func TestMonitorResumes(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		log := w.serveLog("directory/data")
		w.useStoredState(log)
		w.wantOneNewLeaf(log, "")
	})
}

func TestMirror(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		w.run("logctl import directory/mirror --data refilled", 0)
		w.serveLog("refilled").wantStopped("", "", w.word("directory/default.head"))

		w.run("logctl monitor --once --mirror directory/mirror --log-url "+w.serveLog("directory/forked").url, 1)
		w.useState("another-state")
		w.wantOneNewLeaf(w.serveLog("directory/data"), "--mirror directory/mirror")
	})
}
