package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// stranger has only the standard's one call of a witness, announces nothing, and limits its rate.
type stranger struct {
	witness http.Handler
	pace    time.Duration
	// banning has it refuse everything for an hour.
	banning           atomic.Bool
	accepted, refused atomic.Int64

	mu   sync.Mutex
	last time.Time
}

func (n *network) strangerBefore(i int, pace time.Duration) *stranger {
	target, err := url.Parse(n.witnesses[i].url)
	check(n.t, err)
	proxy := proxyTo(target)
	proxy.ModifyResponse = func(answer *http.Response) error { answer.Header.Del(wire.PaceHeader); return nil }
	s := &stranger{witness: proxy, pace: pace}
	n.replaceWitness(i, s)
	return s
}

func (s *stranger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	early := time.Since(s.last) < s.pace
	s.last = time.Now()
	s.mu.Unlock()
	switch {
	case early || s.banning.Load():
		s.refused.Add(1)
		w.Header().Set("Retry-After", "3600")
		w.WriteHeader(http.StatusTooManyRequests)
	case r.URL.Path == wire.AddCheckpointPath:
		s.accepted.Add(1)
		s.witness.ServeHTTP(w, r)
	default:
		http.NotFound(w, r)
	}
}

func TestABusyLogKeepsToAWitnessesPace(t *testing.T) {
	const pace, issuers, each = 200 * time.Millisecond, 8, 3
	n := newNetwork(t)
	strangers := []*stranger{n.strangerBefore(0, pace), n.strangerBefore(1, pace)}
	n.writePolicy("policy", 2, 0, 1)
	n.run(logCommand("d", "policy")+" --witness-pace w9=1s", 2, `no witness is called "w9"`)
	log := n.serve("%s --witness-pace %v", logCommand("d", "policy"), pace)
	var appending sync.WaitGroup
	for issuer := range issuers {
		appending.Go(func() {
			for i := range each {
				if _, err := fetch(log.url+"/append", witnessedLeaf(fmt.Sprint(issuer, i))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	appending.Wait()
	for _, s := range strangers {
		if s.refused.Load() > 0 || s.accepted.Load() >= issuers*each {
			t.Errorf("%d requests were too early, and %d made %d appends witnessed", s.refused.Load(), s.accepted.Load(), issuers*each)
		}
	}

	strangers[0].banning.Store(true)
	for i := range 4 {
		log.mustFetch("/append", fmt.Sprintf(`{"leaf":"plain %d"}`, i))
		eventually(t, "the other has cosigned", func() bool { return log.witnessStatus().Witnesses[1].TreeSize == uint64(issuers*each+i+1) })
	}
	if status := log.witnessStatus().Witnesses[0]; strangers[0].refused.Load() != 1 || !strings.Contains(status.Error, "429") {
		t.Errorf("it was asked %d times within the hour: %+v", strangers[0].refused.Load(), status)
	}
}

func TestARotationWaitsForTheWitnessesThatItWouldLose(t *testing.T) {
	n := newNetwork(t)
	n.env = append(n.env, "ADMIN=secret")
	n.strangerBefore(0, 0)
	n.strangerBefore(1, 0)
	n.run("logctl keygen --dir . --name next", 0)
	enrol := func(witness int, key, id string) {
		public, err := disk.ReadPublicKey(n.path(key))
		check(t, err)
		n.run(fmt.Sprintf("logd witness add --data w%d --log-vkey %s", witness, public.VerifierKey(id)), 0)
	}
	for i := range n.witnesses {
		enrol(i, "log.pub", "acme")
	}
	log := n.serve("%s --admin-token-env ADMIN", logCommand("d", "policy"))
	n.run("logctl admin add acme --token-env ADMIN --log-url "+log.url, 0)
	n.appendWitnessed(log, "a")
	log.mustFetch("/t/acme/checkpoint", "")

	const rotate = "logd rotate --data d --key next.key --overlap 0"
	n.run(rotate, 0, "w0 (for acme, default), w1 (for acme, default).", "so it waits for them")
	log.await("the handover would cost the quorum")
	if status := log.witnessStatus().Witnesses; !status[0].LacksNextKey || status[2].LacksNextKey {
		t.Errorf("%+v", status)
	}
	enrol(0, "next.pub", networkLogID)
	n.run(rotate, 0, "w0 (for acme), w1 (for acme, default).", "so it waits for them")
	n.appendWitnessed(log, "b")
	if strings.Contains(log.output.String(), "has handed over") {
		t.Fatal("it has handed over")
	}
	enrol(0, "next.pub", "acme")
	log.await("has handed over")
	n.appendWitnessed(log, "c")
}

func TestARotationKeepsTheQuorumOfTheWitnessesThatAreUp(t *testing.T) {
	n := newNetwork(t)
	n.strangerBefore(0, 0)
	away := n.strangerBefore(1, 0)
	n.run("logctl keygen --dir . --name next", 0)
	next, err := disk.ReadPublicKey(n.path("next.pub"))
	check(t, err)
	n.run("logd witness add --data w1 --log-vkey "+next.VerifierKey(networkLogID), 0)
	log := n.serve("%s", logCommand("d", "policy"))
	n.appendWitnessed(log, "a")
	n.run("logd rotate --data d --key next.key", 0, "w0 (for default).", "does not wait", next.VerifierKey(networkLogID))
	away.banning.Store(true)
	n.appendWitnessed(log, "b")
	eventually(t, "w1 is away", func() bool { return log.witnessStatus().Witnesses[1].Error != "" })
	n.run("logd rotate --data d --key next.key --overlap 0", 0, "w0 (for default).", "so it waits for them")
	n.appendWitnessed(log, "c")
}

func TestARotationWaitsForATenantThatCannotAskItsWitnesses(t *testing.T) {
	n := newNetwork(t)
	n.env = append(n.env, "ADMIN=secret")
	n.strangerBefore(0, 0)
	n.writePolicy("policy", 1, 0)
	n.run("logctl keygen --dir . --name next", 0)
	next, err := disk.ReadPublicKey(n.path("next.pub"))
	check(t, err)
	n.run("logd witness add --data w0 --log-vkey "+next.VerifierKey(networkLogID), 0)
	log := n.serve("%s --admin-token-env ADMIN", logCommand("d", "policy"))
	n.run("logctl admin add acme --token-env ADMIN --log-url "+log.url, 0)
	n.appendWitnessed(log, "a")
	log.mustFetch("/t/acme/head", "")
	log.stop()
	check(t, os.RemoveAll(n.path("d/tenants/acme")))
	n.serve("%s --admin-token-env ADMIN", logCommand("d", "policy"))
	n.run("logd rotate --data d --key next.key --overlap 0", 0, "those that could not be asked (for acme)", "so it waits for them")
}

func TestAForcedRotationSaysWhomItLoses(t *testing.T) {
	n := newNetwork(t)
	n.strangerBefore(0, 0)
	n.writePolicy("policy", 1, 0)
	n.run("logctl keygen --dir . --name next", 0)
	log := n.serve("%s", logCommand("d", "policy"))
	n.appendWitnessed(log, "a")
	n.run("logd rotate --data d --key next.key --overlap 0 --force", 0, "w0 (for default)", "does not wait")
	log.await("has handed over")
}

func TestLogAndWitnessSignThroughSSHAgent(t *testing.T) {
	w := newWorkspace(t)
	dir, err := os.MkdirTemp("", "agent") //nolint:usetesting // a socket's path must be short
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "s")
	w.env = append(w.env, "SSH_AUTH_SOCK="+socket)
	for _, name := range []string{"log", "next", "witness"} {
		generate := exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", w.path(name))
		check(t, generate.Run())
	}
	startAgent := func() *process {
		agent := w.spawn("ssh-agent -D -a %s", socket)
		eventually(t, "the agent listens", func() bool { return disk.Exists(socket) })
		eventually(t, "the agent takes keys", func() bool {
			add := w.spawn("ssh-add log next witness")
			<-add.exited
			return add.cmd.ProcessState.Success()
		})
		return agent
	}
	w.run("logd --key log.pub --init"+anyPort, 1, "asking the ssh-agent at "+socket)
	w.run("logd --key log --init"+anyPort, 1, "add it to ssh-agent, and name its .pub file")
	agent := startAgent()
	witness := w.serve("logd witness --key witness.pub --keep-leaves")
	log := w.serve("logd --key log.pub --init --log-id example.com/agent --witness %s", witness.url)
	w.run("logd witness add --log-url "+log.url, 0)
	w.write("file", []byte("file"))
	w.run("logctl submit file --witnessed --log-key log.pub --log-url "+log.url, 0)

	agent.kill()
	check(t, os.RemoveAll(socket))
	log.wantRefusal("/append", `{"leaf":"a"}`, 503, "a retry is safe")
	log.await("asking the ssh-agent")
	startAgent()
	w.run("logd rotate --key next.pub --overlap 0", 0)
	log.await("has handed over")
	log.mustFetch("/append", witnessedLeaf("a"))
	w.run("logctl verify file --log-key next.pub --log-url "+log.url, 0, "LOGGED")
	w.run("ssh-add -d next.pub", 0)
	log.stop()
	w.run("logd --key next.pub"+anyPort, 1, "does not hold SHA256:")
}
