package e2e

import (
	"context"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

// appendUntil runs issuers that share one client, none of whose calls may fail.
func appendUntil(done context.Context, log *client.Client, promises *judge.Judge) *errgroup.Group {
	var issuers errgroup.Group
	for i := range 4 {
		issuers.Go(func() error {
			for next := i << 24; done.Err() == nil; next++ {
				proof, err := log.Append(context.WithoutCancel(done), client.Entry{Leaf: naivetree.Leaf(next)})
				if err != nil {
					return err
				}
				promises.Acknowledged(naivetree.Leaf(next), proof.Inclusion.LeafIndex)
				promises.Signed(proof.Head.Tree)
			}
			return nil
		})
	}
	return &issuers
}

func TestTheKeyRotatesUnderLoad(t *testing.T) {
	n := newNetwork(t)
	for _, name := range []string{"before", "after", "forged"} {
		n.write(name, []byte(name))
	}
	log := n.serve("%s", logCommand("d", "policy"))
	n.run("logctl submit before --witnessed --proofs p --log-url "+log.url, 0)
	log.stop()
	n.copyDir("stolen", "d")
	log = n.serve("%s --listen %s", logCommand("d", "policy"), log.address())

	promises := judge.New()
	issuer, err := client.New(client.Config{URL: log.url, Attempts: 1})
	check(t, err)
	loaded, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	issuers := appendUntil(loaded, issuer, promises)
	moreAppends := func() {
		enough := promises.Count() + 50
		eventually(t, "the load goes on", func() bool { return promises.Count() > enough })
	}
	moreAppends()
	n.run("logd rotate --data d", 1, "name it with --key")
	n.run("logctl keygen --dir . --name next", 0)
	n.run("logd rotate --data d --key next.key", 0, "handover at")
	log.await("both keys sign")
	moreAppends()
	n.appendWitnessed(log, "in the overlap")
	n.run("logd rotate --data d --overlap 0", 0)
	log.await("has handed over")
	moreAppends()
	stopLoad()
	check(t, issuers.Wait())
	check(t, promises.Verdict(log.leaves()))

	// The policy, the witnesses and logd's own command line still name the old key.
	log.stop()
	log = n.serve("%s --listen %s", logCommand("d", "policy"), log.address())
	log.await("start logd with --key .*next.key")
	n.run("logctl submit after --policy policy --proofs p --log-url "+log.url, 0)
	n.run("logctl verify before after --policy policy --proofs p --log-url "+log.url, 0, "RESULT: LOGGED (no signature was checked). 2 files are in log")
	n.run("logctl monitor --once --policy policy --log-url "+log.url, 0)
	verifier := n.env
	n.asStranger()
	n.run("logctl verify before --proofs p --log-key log.pub", 0, "LOGGED")
	n.run("logctl verify before after --proofs p --log-key next.pub --log-url "+log.url, 0, "RESULT: LOGGED (no signature was checked). 2 files are in log")

	n.asStranger()
	thief := n.serve("logd --data stolen --key log.key --forget-witnesses")
	n.run("logctl submit forged --proofs q --log-url "+thief.url, 0)
	n.asStranger()
	n.run("logctl verify forged --proofs q --log-key log.pub --log-url "+log.url, 1, "retired")
	thief.stop()
	log.stop()
	thief = n.serve("logd --data stolen --key log.key --policy policy --listen %s", log.address())
	thief.wantRefusal("/checkpoint", "", 503, "")
	n.env = verifier
	n.run("logctl verify forged --log-url "+thief.url, 1, "retired")
	thief.stop()

	n.serve("logd --data d --key next.key").stop()
	n.run("logd --data d --key log.key"+anyPort, 1, "was retired")
}

func TestAGeneratedKeyIsReplacedInPlace(t *testing.T) {
	w := newWorkspace(t)
	w.run("logd rotate", 1, "holds no log")
	log := w.serve("logd")
	logID, keyID := log.await(`log id +(\S+)`), log.await(`key id +(\S+)`)
	w.run("logd rotate", 0)
	log.await("both keys sign")
	w.run("logd rotate --cancel", 0)
	log.await("rotation is cancelled")
	log.stop()
	for range 2 {
		w.run("logd rotate --overlap 0", 0)
		log = w.serve("logd")
		log.await("has handed over")
		log.kill()
		key, err := disk.ReadPrivateKey(w.path("receiptlog-data/log.key"))
		if check(t, err); key.Public().ID() == keyID || w.has("receiptlog-data/rotation.json") || w.has("receiptlog-data/next.key") {
			t.Fatalf("the key is %v", key)
		}
		keyID = key.Public().ID()
	}
	w.serve("logd").await(`(?s)log id +` + logID + `.*key id +` + keyID)
}
