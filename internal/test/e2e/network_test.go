package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const networkLogID = "example.com/log"

// network is a log's key and three witness processes, of which two are a quorum.
// It has the files log.key, log.pub, policy and, for each witness, w<N>.key and w<N>/.
type network struct {
	*workspace
	logVKey   string
	witnesses []*process
	lines     []string
}

func newNetwork(t *testing.T) *network {
	n := &network{workspace: newWorkspace(t)}
	key, err := disk.GenerateKey(n.dir, "log")
	check(t, err)
	n.logVKey = key.Public().VerifierKey(networkLogID)
	for i := range 3 {
		_, err := disk.GenerateKey(n.dir, fmt.Sprint("w", i))
		check(t, err)
		w := n.startWitness(i, reservedAddress(t))
		n.witnesses, n.lines = append(n.witnesses, w), append(n.lines, w.await(`(?m)^witness .*\n`))
	}
	n.writePolicy("policy", 2, 0, 1, 2)
	return n
}

func (n *network) startWitness(i int, address string) *process {
	return n.serve("logd witness --data w%d --key w%[1]d.key --name w%[1]d --log-vkey %s --listen %s", i, n.logVKey, address)
}

func (p *process) address() string { return strings.TrimPrefix(p.url, "http://") }

func (n *network) writePolicy(name string, threshold int, members ...int) {
	text, names := "log "+n.logVKey+"\n", ""
	for _, i := range members {
		text, names = text+n.lines[i], fmt.Sprintf("%s w%d", names, i)
	}
	n.write(name, fmt.Appendf(nil, "%sgroup enough %d%s\nquorum enough\n", text, threshold, names))
}

func logCommand(dir, policy string) string {
	return fmt.Sprintf("logd --data %s --key log.key --init --log-id %s --policy %s", dir, networkLogID, policy)
}

func (n *network) meetsPolicy(note checkpoint.Note) bool {
	policy, err := checkpoint.ParsePolicy(n.read("policy"))
	check(n.t, err)
	return policy.MetBy(note)
}

func witnessedLeaf(leaf string) string { return fmt.Sprintf(`{"leaf":%q,"witnessed":true}`, leaf) }

func (n *network) appendWitnessed(log *process, leaf string) {
	n.t.Helper()
	proof, err := fetchJSON[wire.Proof](log.url+"/append", witnessedLeaf(leaf))
	if check(n.t, err); !n.meetsPolicy(proof.Checkpoint) {
		n.t.Fatalf("a witnessed append got %s", proof.Checkpoint)
	}
}

func (p *process) witnessStatus() wire.Witnesses {
	p.t.Helper()
	status, err := fetchJSON[wire.Witnesses](p.url+"/witnesses", "")
	check(p.t, err)
	return status
}

func (w *workspace) copyDir(to, from string) {
	w.t.Helper()
	check(w.t, os.CopyFS(w.path(to), os.DirFS(w.path(from))))
}
