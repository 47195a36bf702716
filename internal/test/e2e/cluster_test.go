package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	clusterSize       = 3
	clusterLogID      = "example.com/cluster"
	clusterAdminToken = "an-admin-token-for-the-cluster"
)

// cluster is three logd processes on one database. It has the file log.key and, for each node, n<N>/.
type cluster struct {
	*workspace
	vkey     string
	flags    string
	nodes    [clusterSize]atomic.Pointer[process]
	promises *judge.Judge // of the default log
	leaves   atomic.Int64 // how many have been made up

	mu    sync.Mutex
	heads []checkpoint.Head // every one that a node has given out
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{workspace: newWorkspace(t), promises: judge.New()}
	key, err := disk.GenerateKey(c.dir, "log")
	check(t, err)
	c.vkey = key.Public().VerifierKey(clusterLogID)
	c.flags = "--key log.key --admin-token-env ADMIN --log-id " + clusterLogID
	c.env = append(c.env, "ADMIN="+clusterAdminToken)
	t.Cleanup(func() {
		for i := range clusterSize {
			if node := c.node(i); node != nil && t.Failed() {
				t.Logf("node %d:\n%s", i, &node.output)
			}
		}
	})
	return c
}

// startAll creates the log. The last URL serves for the rest of the nodes.
func (c *cluster) startAll(urls ...string) {
	for i := range clusterSize {
		c.env = append(c.env, fmt.Sprintf("DB%d=%s", i, urls[min(i, len(urls)-1)]))
	}
	c.nodes[0].Store(c.serve("%s --init", c.command(0)))
	c.start(1)
	c.start(2)
}

func (c *cluster) command(i int) string {
	return fmt.Sprintf("logd --data n%d --db-env DB%[1]d %s", i, c.flags)
}

func (c *cluster) start(i int) { c.nodes[i].Store(c.serve("%s", c.command(i))) }

func (c *cluster) node(i int) *process { return c.nodes[i%clusterSize].Load() }

func (c *cluster) newLeaf() checkpoint.Hash { return naivetree.Leaf(int(c.leaves.Add(1))) }

func leafHashBody(leaf checkpoint.Hash) string { return fmt.Sprintf(`{"leafHash":"%s"}`, leaf) }

func (c *cluster) signed(head checkpoint.Head) {
	c.promises.Signed(head.Tree)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heads = append(c.heads, head)
}

// judgeTimes looks for a smaller tree dated after a larger, which audit takes as proof of a loss.
func (c *cluster) judgeTimes() {
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.SortFunc(c.heads, func(a, b checkpoint.Head) int {
		return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Tree.Size, b.Tree.Size))
	})
	if !slices.IsSortedFunc(c.heads, func(a, b checkpoint.Head) int { return cmp.Compare(a.Tree.Size, b.Tree.Size) }) {
		c.t.Error("a smaller tree was dated after a larger")
	}
}

// appendOn appends through one node, and has the judge record what it promises.
func (c *cluster) appendOn(i int, leaf checkpoint.Hash) (wire.Proof, error) {
	proof, err := fetchJSON[wire.Proof](c.node(i).url+"/append", leafHashBody(leaf))
	if err == nil {
		head, _ := proof.TreeHead.UnverifiedHead()
		c.promises.Acknowledged(leaf, proof.Inclusion.LeafIndex)
		c.signed(head)
	}
	return proof, err
}

func (c *cluster) mustAppendOn(i int, leaf checkpoint.Hash) uint64 {
	c.t.Helper()
	proof, err := c.appendOn(i, leaf)
	check(c.t, err)
	return proof.Inclusion.LeafIndex
}

// awaitAll returns once every node has taken a new leaf.
func (c *cluster) awaitAll() {
	c.t.Helper()
	for i := range clusterSize {
		leaf := c.newLeaf()
		c.poll(fmt.Sprint("node ", i, " appends"), func() bool { _, err := c.appendOn(i, leaf); return err == nil })
	}
}

// poll is eventually for a condition that costs the nodes a request.
func (c *cluster) poll(what string, done func() bool) {
	c.t.Helper()
	eventually(c.t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(50 * time.Millisecond)
		return false
	})
}

// load runs two plain issuers, one with trails and a reader of heads for each node, until stop.
// An issuer sends each leaf again to the next node, whether or not it was answered.
func (c *cluster) load() (stop func()) {
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*patience)
	var clients sync.WaitGroup
	repeat := func(act func()) {
		clients.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(40 * time.Millisecond) {
				act()
			}
		})
	}
	for i := range 2 * clusterSize {
		repeat(func() {
			leaf := c.newLeaf()
			_, _ = c.appendOn(i, leaf)
			_, _ = c.appendOn(i+1, leaf)
		})
	}
	for i := range clusterSize {
		repeat(func() {
			leaf := c.newLeaf()
			_ = enterLeaf(c.node(i).url, leaf, c.promises)
			_ = enterLeaf(c.node(i+1).url, leaf, c.promises)
		})
		repeat(func() {
			if signed, err := fetchJSON[wire.Head](c.node(i).url+"/head", ""); err == nil {
				head, _ := signed.TreeHead.UnverifiedHead()
				c.signed(head)
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	c.t.Cleanup(stop)
	return stop
}

func (c *cluster) moreAppends() {
	c.t.Helper()
	enough := c.promises.Count() + 20
	eventually(c.t, "the load goes on", func() bool { return c.promises.Count() >= enough })
}

// judge holds every node to all that any of them has said.
func (c *cluster) judge() {
	c.t.Helper()
	c.awaitAll()
	leaves := c.node(0).leaves()
	check(c.t, c.promises.Verdict(leaves))
	c.judgeTimes()
	for i := range clusterSize {
		if c.node(i).mustFetch("/ready", ""); !slices.Equal(c.node(i).leaves(), leaves) {
			c.t.Errorf("nodes 0 and %d serve different leaves", i)
		}
	}
	c.t.Logf("%d leaves acknowledged, %d logged", c.promises.Count(), len(leaves))
}

// post sends a request with a token, and returns the status and the body.
func (c *cluster) post(i int, route, token, body string) (int, string) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodPost, c.node(i).url+route, strings.NewReader(body))
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := httpClient.Do(request)
	check(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(c.t, err)
	return response.StatusCode, string(text)
}

func (c *cluster) administer(i int, route, body string) string {
	c.t.Helper()
	status, text := c.post(i, "/admin"+route, clusterAdminToken, body)
	if status != http.StatusOK {
		c.t.Fatalf("%s: %d %s", route, status, text)
	}
	return text
}

// clusterTenant is a tenant with one token.
type clusterTenant struct {
	id        string
	Token     string
	TokenHash string
}

func (c *cluster) addTenant(i int, id string) clusterTenant {
	c.t.Helper()
	c.administer(i, "/tenants", fmt.Sprintf(`{"id":%q}`, id))
	tenant := clusterTenant{id: id}
	check(c.t, json.Unmarshal([]byte(c.administer(i, "/tenants/"+id+"/tokens", `{"label":"test"}`)), &tenant))
	return tenant
}

// awaitTenant appends new leaves for a tenant until the node answers as wanted.
// Until then, a success counts as a failure unless mayAppend.
func (c *cluster) awaitTenant(i int, tenant clusterTenant, want int, words string, mayAppend bool) {
	c.t.Helper()
	var last string
	defer func() {
		if c.t.Failed() {
			c.t.Log("the last answer:", last)
		}
	}()
	c.poll(fmt.Sprintf("node %d answers %s with %d %s", i, tenant.id, want, words), func() bool {
		status, text := c.post(i, "/t/"+tenant.id+"/append", tenant.Token, leafHashBody(c.newLeaf()))
		if last = fmt.Sprint(status, text); status == http.StatusOK && !mayAppend {
			c.t.Fatalf("node %d signed for %s", i, tenant.id)
		}
		return status == want && strings.Contains(text, words)
	})
}
