package released_test

import (
	"net/http"
	"strings"
	"testing"
)

// serveWitness starts the stored witness, which then polls the log at logURL, or none.
func (w *workspace) serveWitness(logURL string) *process {
	w.t.Helper()
	line := ""
	if logURL != "" {
		line = "url " + logURL
	}
	w.replace("directory/witness/logs.txt", "url "+w.word("directory/log.url")+"/", line)
	return w.serve("logd witness --data directory/witness")
}

func TestWitnessHoldsTheLogToWhatItCosigned(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		witness, origin := w.serveWitness(""), "/"+hexSum("example.com/directory")
		size, _, _ := strings.Cut(w.word("directory/default.head"), ":")
		witness.get(origin+"/checkpoint", "example.com/directory\n"+size+"\n", "— example.org/witness ")
		witness.get(origin+"/handovers", "application/vnd.receiptlog.handover.v1+json")
		w.check(includes(decode[any](w, witness.get(origin+"/ALARM.json")), decode[any](w, w.read("directory/alarm.json"))))

		push := func(status int, old string, log *process, texts ...string) {
			w.t.Helper()
			witness.want(status, "/add-checkpoint", "", "old "+old+"\n\n"+log.get("/checkpoint"), texts...)
		}
		forked := w.serveLog("directory/forked")
		push(http.StatusConflict, "0", forked, size)
		push(http.StatusUnprocessableEntity, size, forked)
		push(http.StatusForbidden, "0", w.serveLog("directory/unrotated"))

		// The policy has the witness's key, so only its cosignatures on the longer trees will do.
		log := w.serveLog("directory/data --witness " + witness.url)
		w.write("new.txt", "logged after the upgrade")
		w.env = append(w.env, "ACME_TOKEN="+w.word("directory/acme.token"))
		w.run("logctl submit new.txt --policy directory/policy.txt --proofs proofs --log-url "+log.url, 0)
		w.run("logctl submit new.txt --policy directory/policy.txt --proofs acme-proofs --token-env ACME_TOKEN --log-url "+log.url+"/t/acme", 0)
	})
}

func TestACosignedLogWaitsForItsWitness(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		alone := w.serve("logd --data directory/data")
		alone.want(http.StatusServiceUnavailable, "/append", "", newLeaf(), "start logd with --witness or --policy")
		alone.want(http.StatusServiceUnavailable, "/t/acme/append", w.word("directory/acme.token"), newLeaf(), "has been cosigned")
		alone.stop()
		w.serveLog("directory/data --witness "+w.serveWitness("").url).wantSigning("", "", w.word("directory/default.head"))
	})
}

func TestWitnessGoesOnPolling(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		log := w.serveLog("directory/data")
		log.wantSigning("", "", w.word("directory/default.head"))
		longer, _, _ := strings.Cut(log.get("/checkpoint"), "\n\n")
		witness := w.serveWitness(log.url)
		w.eventually("the witness cosigns the longer tree", func() bool {
			return strings.HasPrefix(witness.get("/"+hexSum("example.com/directory")+"/checkpoint"), longer)
		})
	})
}

func TestLogKeepsTheKeyThatItLearntOfAWitness(t *testing.T) {
	eachRelease(t, "directory", func(w *workspace) {
		impostor := w.serve("logd witness --data impostor --log-vkey " + w.word("directory/log.vkey"))
		w.readdress("directory/data", w.word("directory/witness.url"), impostor.url)
		status := decode[struct{ Witnesses []struct{ VKey string } }](w, w.serveLog("directory/data --witness "+impostor.url).get("/witnesses"))
		if want := w.word("directory/witness/witness.vkey"); len(status.Witnesses) != 1 || status.Witnesses[0].VKey != want {
			w.t.Errorf("the log's witnesses are %+v, want the key %s", status, want)
		}
	})
}
