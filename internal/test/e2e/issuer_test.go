package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// issuer appends its own run of leaves, up to last if that is set. After a failure
// it sends the last acknowledged leaf and the unanswered ones again.
type issuer struct {
	first, next, last int
	// batch is how many leaves go into one append-batch, or 0 for single appends.
	batch int
	// trails makes it use [enterLeaf].
	trails bool
}

func newIssuers(count int) (issuers []*issuer) {
	for i := range count {
		issuers = append(issuers, &issuer{first: i << 24})
	}
	return issuers
}

func (i *issuer) appendUntilRefused(url string, promises *judge.Judge) error {
	step := max(i.batch, 1)
	for i.next = max(i.first, i.next-1); i.last == 0 || i.next < i.last; i.next += step {
		var err error
		if i.trails {
			err = enterLeaf(url, naivetree.Leaf(i.next), promises)
		} else {
			err = appendLeaves(url, naivetree.Range(i.next, i.next+step), promises)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func batchOf(leaves naivetree.Leaves) string {
	hashes := make([]string, len(leaves))
	for i, leaf := range leaves {
		hashes[i] = leaf.String()
	}
	return `{"leaves":[{"leafHash":"` + strings.Join(hashes, `"},{"leafHash":"`) + `"}]}`
}

func appendLeaves(url string, leaves naivetree.Leaves, promises *judge.Judge) (err error) {
	var answer wire.Batch
	if len(leaves) == 1 {
		var proof wire.Proof
		proof, err = fetchJSON[wire.Proof](url+"/append", fmt.Sprintf(`{"leafHash":"%s"}`, leaves[0]))
		answer = wire.Batch{Indexes: []uint64{proof.Inclusion.LeafIndex}, Head: proof.Head}
	} else {
		answer, err = fetchJSON[wire.Batch](url+"/append-batch", batchOf(leaves))
	}
	if err != nil {
		return err
	}
	head, _ := answer.TreeHead.UnverifiedHead()
	promises.Signed(head.Tree)
	for i, leaf := range leaves {
		promises.Acknowledged(leaf, answer.Indexes[i])
	}
	return nil
}

// enterLeaf enters a leaf in one of three trails that all issuers share. By its hash, it may
// have a slot, be logged without a trail first, or go into a second trail too.
func enterLeaf(url string, leaf checkpoint.Hash, promises *judge.Judge) error {
	entry := wire.Entry{LeafHash: leaf}
	if leaf[0]%2 == 0 {
		entry.Slot = new(checkpoint.LeafHash(leaf[:]))
	}
	trail, another := new(checkpoint.Hash{leaf[1] % 3}), new(checkpoint.Hash{(leaf[1]%3 + 1) % 3})
	for _, entry.Trail = range [][]*checkpoint.Hash{{trail}, {trail}, {nil, trail}, {trail, another}}[leaf[2]%4] {
		body, _ := json.Marshal(entry)
		proof, err := fetchJSON[wire.Proof](url+"/append", string(body))
		if err != nil {
			return err
		}
		head, _ := proof.TreeHead.UnverifiedHead()
		promises.Signed(head.Tree)
		if promises.Acknowledged(leaf, proof.Inclusion.LeafIndex); entry.Trail != nil {
			promises.Entered(*entry.Trail, leaf, proof.Position)
		}
	}
	return nil
}

func (p *process) lookUp(leaves naivetree.Leaves, promises *judge.Judge) {
	p.t.Helper()
	question, _ := json.Marshal(map[string]naivetree.Leaves{"leafHashes": leaves})
	answer, err := fetchJSON[wire.Lookup](p.url+"/lookup", string(question))
	check(p.t, err)
	head, _ := answer.TreeHead.UnverifiedHead()
	promises.Signed(head.Tree)
	for i, leaf := range leaves {
		if index := answer.Indexes[i]; index != nil {
			promises.Acknowledged(leaf, *index)
		} else {
			promises.Absent(leaf, head.Tree.Size)
		}
	}
}

func watchHeads(url string, promises *judge.Judge) {
	for {
		signed, err := fetchJSON[wire.Head](url+"/head", "")
		if err != nil {
			return
		}
		head, _ := signed.TreeHead.UnverifiedHead()
		promises.Signed(head.Tree)
		promises.Dated("the log", head.Time)
	}
}

func (p *process) leaves() (leaves []checkpoint.Hash) {
	p.t.Helper()
	for {
		page, err := fetchJSON[struct{ Leaves []checkpoint.Hash }](fmt.Sprintf("%s/leaves?since=%d", p.url, len(leaves)), "")
		if check(p.t, err); len(page.Leaves) == 0 {
			return leaves
		}
		leaves = append(leaves, page.Leaves...)
	}
}
