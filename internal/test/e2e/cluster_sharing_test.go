package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/pgtest"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestEveryNodeKnowsWhatAnotherHasAnswered(t *testing.T) {
	c := newCluster(t)
	c.startAll(pgtest.Start(t).URL())

	// Each route is the first to be asked after a leaf of its own.
	for round := range clusterSize {
		reader := c.node(round + 1)
		for route, knows := range map[string]func(leaf string, index uint64) bool{
			"head": func(_ string, index uint64) bool {
				signed, err := fetchJSON[wire.Head](reader.url+"/head", "")
				head, _ := signed.TreeHead.UnverifiedHead()
				return err == nil && head.Tree.Size == index+1
			},
			"checkpoint": func(_ string, index uint64) bool {
				return strings.Contains(reader.mustFetch("/checkpoint", ""), fmt.Sprintf("\n%d\n", index+1))
			},
			"proof": func(leaf string, index uint64) bool {
				proof, err := fetchJSON[wire.Proof](reader.url+"/proof/"+leaf, "")
				return err == nil && proof.Inclusion.LeafIndex == index
			},
			"lookup": func(leaf string, index uint64) bool {
				found, err := fetchJSON[wire.Lookup](reader.url+"/lookup", `{"leafHashes":["`+leaf+`"]}`)
				return err == nil && found.Indexes[0] != nil && *found.Indexes[0] == index
			},
			"tile": func(leaf string, index uint64) bool {
				tile := reader.mustFetch(fmt.Sprint("/tile/0/000.p/", index+1), "")
				return fmt.Sprintf("%x", tile[32*index:]) == leaf
			},
		} {
			if leaf := c.newLeaf(); !knows(leaf.String(), c.mustAppendOn(round, leaf)) {
				t.Errorf("the next node's %s lacks the leaf", route)
			}
		}
	}

	tenant := c.addTenant(0, "team")
	for i := range clusterSize {
		c.awaitTenant(i, tenant, http.StatusOK, "", true)
	}
	c.administer(1, "/tenants/team/tokens/"+tenant.TokenHash+"/revoke", "{}")
	revoked := time.Now()
	for i := range clusterSize {
		c.awaitTenant(i, tenant, http.StatusUnauthorized, "", true)
	}
	if took := time.Since(revoked); took > 20*time.Second {
		t.Errorf("a revoked token worked for %v", took)
	}
	c.judge()
}

// appendWitnessedOnAll has each node take witnessed appends, all at once.
func (c *cluster) appendWitnessedOnAll() {
	c.t.Helper()
	var issuers errgroup.Group
	for i := range clusterSize {
		issuers.Go(func() error {
			for range 8 {
				proof, err := fetchJSON[wire.Proof](c.node(i).url+"/append", fmt.Sprintf(`{"leafHash":"%s","witnessed":true}`, c.newLeaf()))
				if err != nil {
					return fmt.Errorf("node %d: %w", i, err)
				}
				if !strings.Contains(string(proof.Checkpoint), "\n— w ") {
					return fmt.Errorf("node %d answered with no cosignature: %s", i, proof.Checkpoint)
				}
			}
			return nil
		})
	}
	check(c.t, issuers.Wait())
}

func TestAWitnessedClusterRotatesItsKeyWithNoAlarm(t *testing.T) {
	c := newCluster(t)
	witness := c.serve("logd witness --data w --name w --log-vkey %s", c.vkey)
	c.flags += " --witness " + witness.url
	c.startAll(pgtest.Start(t).URL())
	stop := c.load()
	c.appendWitnessedOnAll()

	next, err := disk.GenerateKey(c.dir, "next")
	check(t, err)
	for i := range clusterSize {
		c.run(fmt.Sprintf("logd rotate --data n%d --key next.key", i), 0)
	}
	for i := range clusterSize {
		c.node(i).await("both keys sign")
	}
	c.appendWitnessedOnAll()
	c.run("logd rotate --data n1 --overlap 0", 0)
	c.node(1).await("has handed over")
	c.appendWitnessedOnAll()
	stop()
	c.judge()

	for i := range clusterSize {
		node := c.node(i)
		node.await("start logd with --key .*next.key")
		keys, err := fetchJSON[wire.KeyDocument](node.url+wire.KeyDocumentPath, "")
		if check(t, err); keys.Keys[0].PublicKey != next.Public() || len(keys.Handovers) != 1 {
			t.Errorf("node %d publishes %+v", i, keys)
		}
		if said := node.output.String(); strings.Contains(said, "alarm") || strings.Contains(said, "quorum of witnesses") {
			t.Errorf("node %d doubted its witness:\n%s", i, said)
		}
	}
	if said := witness.output.String(); strings.Contains(said, "alarm") || strings.Contains(said, "ERROR") {
		t.Errorf("the witness said:\n%s", said)
	}
	c.node(2).stop()
	c.flags = strings.Replace(c.flags, "log.key", "next.key", 1)
	c.start(2)
	c.appendWitnessedOnAll()
	c.judge()
}
