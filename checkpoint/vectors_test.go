package checkpoint_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
)

type merkleVectors struct {
	Leaves     []string
	LeafHashes naivetree.Leaves
	Roots      []checkpoint.Hash
	Inclusion  []struct {
		checkpoint.Inclusion
		Root     checkpoint.Hash
		Expected bool
	}
	Consistency []struct {
		OldSize, NewSize uint64
		OldRoot          string
		NewRoot          checkpoint.Hash
		Hashes           []checkpoint.Hash
		Expected         bool
	}
}

func TestMerkleVectors(t *testing.T) {
	v := vectors.Load[merkleVectors](t, "agent-custody/merkle.json")
	equal(t, []int{len(v.Leaves), len(v.Roots), len(v.Inclusion), len(v.Consistency)}, []int{7, 8, 7, 11})
	for i, leaf := range v.Leaves {
		equal(t, checkpoint.LeafHash([]byte(leaf)), v.LeafHashes[i])
	}
	equal(t, checkpoint.EmptyTree().Root, v.Roots[0])
	for size, root := range v.Roots {
		equal(t, v.LeafHashes[:size].Tree().Root, root)
	}
	for _, c := range v.Inclusion {
		err := checkpoint.Tree{Size: c.TreeSize, Root: c.Root}.VerifyInclusion(v.LeafHashes[c.LeafIndex], c.Inclusion)
		equal(t, err == nil, c.Expected)
		equal(t, v.LeafHashes[:c.TreeSize].Inclusion(int(c.LeafIndex)), c.Inclusion)
	}
	for _, c := range v.Consistency {
		// One case spells its root in capitals, which ParseHash refuses, as later
		// releases of agent-custody do. The bytes give the recorded result.
		oldRoot, err := checkpoint.ParseHash(strings.ToLower(c.OldRoot))
		must(t, err)
		err = checkpoint.Tree{Size: c.NewSize, Root: c.NewRoot}.VerifyExtends(checkpoint.Tree{Size: c.OldSize, Root: oldRoot}, c.Hashes)
		equal(t, err == nil, c.Expected)
		if c.Expected {
			equal(t, v.LeafHashes[:c.NewSize].Consistency(int(c.OldSize)), c.Hashes)
		}
	}
}

type vectorKey struct {
	PublicKeyPem checkpoint.PublicKey
	KeyID        string
}

func TestKeyAndEnvelopeVectors(t *testing.T) {
	v := vectors.Load[struct {
		KeyID vectorKey
		DSSE  struct {
			PublicKeyPem checkpoint.PublicKey
			Envelope     checkpoint.Envelope
			PayloadJSON  string
		}
	}](t, "agent-custody/canonical.json")
	equal(t, v.KeyID.PublicKeyPem.ID(), v.KeyID.KeyID)
	payload, _, err := v.DSSE.Envelope.Open(v.DSSE.PublicKeyPem)
	must(t, err)
	equal(t, string(payload), v.DSSE.PayloadJSON)
}

func TestAuditVectors(t *testing.T) {
	keys := vectors.Load[struct{ Keys map[string]vectorKey }](t, "agent-custody/receipts.json").Keys
	for _, key := range keys {
		equal(t, key.PublicKeyPem.ID(), key.KeyID)
	}
	cases := vectors.Load[struct {
		Cases []struct {
			Older, Newer checkpoint.Envelope
			Proof        []checkpoint.Hash
			Keys         []string
			Expected     struct {
				OK      bool
				Failing []string
			}
		}
	}](t, "agent-custody/audit.json").Cases
	equal(t, len(cases), 4)
	for _, c := range cases {
		older, _, olderErr := c.Older.OpenHead(keys[c.Keys[0]].PublicKeyPem)
		newer, _, newerErr := c.Newer.OpenHead(keys[c.Keys[0]].PublicKeyPem)
		equal(t, olderErr != nil, slices.Contains(c.Expected.Failing, "older tree head signature"))
		equal(t, newerErr != nil, slices.Contains(c.Expected.Failing, "newer tree head signature"))
		if olderErr == nil && newerErr == nil {
			equal(t, newer.Tree.VerifyExtends(older.Tree, c.Proof) == nil, c.Expected.OK)
		}
	}
}
