package released_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/verify"
)

// These functions use each name of client and verify, and of the packages whose
// types they take, as a release's examples did. The test is that they compile.
// If one does not, users' programs do not either: mend the package, not this file.
var _ = []any{useClient, useVerify, useReceipt, useProofFile, useWitnessPolicy}

func useClient(ctx context.Context, url, logID string) error {
	c, err := client.New(client.Config{URL: url, LogID: logID})
	if err != nil {
		return err
	}
	leaves := []checkpoint.Hash{checkpoint.LeafHash([]byte("one receipt"))}
	appended, err := c.Append(ctx, client.Entry{Leaf: leaves[0]})
	if err != nil {
		return err
	}
	fmt.Println(appended.Inclusion.LeafIndex, appended.Head.LogID)
	proof, err := c.Proof(ctx, leaves[0])
	fmt.Println(proof.Inclusion.LeafIndex, proof.Head.Tree.Size, errors.Is(err, client.ErrNotLogged))
	return err
}

func useVerify(ctx context.Context, pem []byte, url, logID string, paths []string) error {
	key, err := checkpoint.ParsePublicKey(pem)
	if err != nil {
		return err
	}
	var config verify.Config
	config.Receipts.IssuerKeys = []checkpoint.PublicKey{key}
	config.Log.URL, config.Log.LogID = url, logID
	config.Log.Keys = []checkpoint.PublicKey{key}
	summary, err := verify.Paths(ctx, config, paths, func(r verify.Report) error {
		fmt.Println(r.Format, "rests on", r.Basis)
		return nil
	})
	fmt.Printf("%s: %s\n", paths, summary.Verdict())
	return err
}

func useReceipt(path string, key checkpoint.PublicKey) error {
	items, err := receipt.Read(path)
	for _, item := range items {
		result := item.Check(receipt.Options{IssuerKeys: []checkpoint.PublicKey{key}})
		fmt.Println(item.Format, result.Status())
		if result.Status() == receipt.Pass && result.Summary != nil {
			fmt.Println(result.Summary.Tool, result.Summary.Outcome)
		}
	}
	return err
}

func useProofFile(verifierKey string, text, leaf []byte) error {
	logID, key, err := checkpoint.ParseVerifierKey(verifierKey)
	if err != nil {
		return err
	}
	proof, err := checkpoint.ParseProofFile(text)
	if err != nil {
		return err
	}
	tree, _, err := proof.Checkpoint.Open(logID, key)
	if err != nil {
		return err
	}
	fmt.Printf("leaf %d of %d: %t\n", proof.Inclusion.LeafIndex, tree.Size, tree.Root == checkpoint.LeafHash(leaf))
	return tree.VerifyInclusion(checkpoint.LeafHash(leaf), proof.Inclusion)
}

func useWitnessPolicy(logID, url, cosignature string, root checkpoint.Hash, witness checkpoint.WitnessKey) error {
	key := checkpoint.GenerateKey()
	head, err := key.Sign(checkpoint.Head{LogID: logID, Tree: checkpoint.Tree{Size: 1, Root: root}})
	_, cosigned := (head.Checkpoint + checkpoint.Note(cosignature)).Cosignature(witness)
	policy := checkpoint.MajorityOf(checkpoint.PolicyWitness{Name: "w1", Key: witness, URL: url})
	fmt.Printf("%s %t %t\n", []string{key.Public().VerifierKey(logID)}, cosigned, policy.MetBy(head.Checkpoint))
	return err
}
