package client_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// rewritten is naivetree.Range(0, size) with leaf 2 replaced.
func rewritten(size int) naivetree.Leaves {
	leaves := naivetree.Range(0, size)
	leaves[2] = naivetree.Leaf(-1)
	return leaves
}

func TestTwoHistories(t *testing.T) {
	for name, second := range map[string]naivetree.Leaves{
		"same size":            rewritten(6),
		"larger":               rewritten(11),
		"shrunk":               naivetree.Range(0, 4),
		"shrunk and rewritten": rewritten(4),
	} {
		t.Run(name, func(t *testing.T) {
			s, ctx := newSite(t, 6), t.Context()
			config := client.Config{URL: s.url, StateDir: t.TempDir()}
			c := s.connect(t, config)
			receipt, err := c.Head(ctx)
			check(t, err)

			s.serve(startLog(t, logID, s.key, second))
			for _, err := range []error{
				errOf(c.Head(ctx)),
				errOf(c.Append(ctx, entry(0))),
				errOf(c.AppendBatch(ctx, []client.Entry{entry(0)})),
				errOf(c.Proof(ctx, naivetree.Leaf(0))),
				errOf(c.Lookup(ctx, second)),
				errOf(newClient(t, config).Head(ctx)),                      // from the state
				errOf(s.connect(t, client.Config{}).Confirm(ctx, receipt)), // from a receipt
			} {
				wantFork(t, err, 6, uint64(len(second)))
				wantEvidence(t, err, s.key.Public(), receipt.Tree, second.Tree())
			}

			check(t, c.Remember(ctx))
			s.serve(s.log)
			s.connect(t, config) // the second history was not remembered
		})
	}
}

// wantEvidence expects a file from which anyone with the key can read both heads.
func wantEvidence(t *testing.T, err error, key checkpoint.PublicKey, known, shown checkpoint.Tree) {
	t.Helper()
	fork, _ := errors.AsType[*client.ForkError](err)
	dir := t.TempDir()
	path, err := fork.Save(dir)
	check(t, err)
	text, err := os.ReadFile(filepath.Join(dir, "evidence", filepath.Base(path)))
	check(t, err)
	var evidence logstate.Evidence
	check(t, json.Unmarshal(text, &evidence))
	for want, signed := range map[checkpoint.Tree]wire.Head{known: evidence.Known, shown: evidence.Shown} {
		if head, _, err := signed.TreeHead.OpenHead(key); err != nil || head.Tree != want {
			t.Errorf("the evidence has a tree head of %v (%v), want %v", head.Tree, err, want)
		}
		if tree, _, err := signed.Checkpoint.Open(logID, key); err != nil || tree != want {
			t.Errorf("the evidence has a checkpoint of %v (%v), want %v", tree, err, want)
		}
	}
}

func TestANewLeafOnARewrittenTree(t *testing.T) {
	s := newSite(t, 6)
	c := s.connect(t, client.Config{})
	s.serve(startLog(t, logID, s.key, rewritten(6)))
	wantFork(t, errOf(c.Append(t.Context(), entry(6))), 6, 7)
}

func TestConfirm(t *testing.T) {
	s := newSite(t, 300)
	c := s.connect(t, client.Config{})
	headOf := func(leaves naivetree.Leaves) checkpoint.SignedHead {
		return s.sign(t, checkpoint.Head{LogID: logID, Tree: leaves.Tree()})
	}
	honest := headOf(naivetree.Range(0, 9))
	byIssuer, err := checkpoint.GenerateKey().Sign(honest.Head)
	check(t, err)
	mislabelled := headOf(rewritten(9))
	mislabelled.Head = honest.Head

	for _, sizes := range [][]int{{0, 300}, {0, 1, 2, 7, 7, 255, 256, 257, 300}} { // by proofs, by tiles
		t.Run(fmt.Sprint(len(sizes), " heads"), func(t *testing.T) {
			var heads []checkpoint.SignedHead
			for _, size := range sizes {
				heads = append(heads, headOf(naivetree.Range(0, size)))
			}
			with := func(head checkpoint.SignedHead) error {
				return errOf(c.Confirm(t.Context(), append(slices.Clone(heads), head)...))
			}
			check(t, with(honest))
			check(t, with(checkpoint.SignedHead{TreeHead: honest.TreeHead}))
			check(t, with(checkpoint.SignedHead{Checkpoint: honest.Checkpoint}))
			wantFork(t, with(headOf(rewritten(7))), 7, 300)
			wantFork(t, with(mislabelled), 9, 300)
			wantFork(t, with(headOf(naivetree.Range(0, 301))), 301, 300)
			wantCaught(t, with(byIssuer), "no trusted key")
			wantCaught(t, with(checkpoint.SignedHead{Checkpoint: byIssuer.Checkpoint}), "no trusted key")
			wantCaught(t, with(s.sign(t, checkpoint.Head{LogID: "other", Tree: honest.Tree})), "another log")
			wantCaught(t, with(checkpoint.SignedHead{Head: honest.Head}), "malformed")
		})
	}
}

func TestAGrownLogMustProveIt(t *testing.T) {
	s, ctx := newSite(t, 3), t.Context()
	c := s.connect(t, client.Config{Attempts: 1})
	check(t, errOf(s.connect(t, client.Config{}).AppendBatch(ctx, entries(naivetree.Range(3, 9)))))

	for _, status := range []int{http.StatusBadRequest, http.StatusInternalServerError} {
		s.serve(divert(divert(s.log, "/tile", reply(status, "")), "/consistency", reply(status, "")))
		wantUnchecked(t, errOf(c.Head(ctx)), http.StatusText(status))
	}
	s.serve(alter(t, divert(s.log, "/tile", reply(http.StatusNotFound, "")), "/consistency", func(a *wire.Consistency) { a.Hashes = nil }))
	wantUnchecked(t, errOf(c.Head(ctx)), "a proof is a list")
	s.serve(alter(t, s.log, "/consistency", func(a *wire.Consistency) { a.Hashes = []checkpoint.Hash{} }))
	wantFork(t, errOf(c.Head(ctx)), 3, 9)
	s.serve(alter(t, s.log, "/consistency", func(a *wire.Consistency) { a.OldSize-- }))
	wantCaught(t, errOf(c.Head(ctx)), "answered for 2 and 9")
	s.serve(divert(s.log, "/consistency", reply(http.StatusInternalServerError, ""))) // the tiles will do
	check(t, errOf(c.Head(ctx)))
}

func TestEachClientIsShownItsOwnHistory(t *testing.T) {
	s, ctx := newSite(t, 3), t.Context()
	config := client.Config{StateDir: t.TempDir()}
	first, second := s.connect(t, config), s.connect(t, config)
	check(t, errOf(first.Append(ctx, entry(3))))
	check(t, first.Remember(ctx))

	s.serve(startLog(t, logID, s.key, naivetree.Range(0, 3)))
	check(t, errOf(second.Append(ctx, entry(99))))
	wantFork(t, second.Remember(ctx), 4, 4)
}

func TestRememberNeverGoesBack(t *testing.T) {
	s, ctx := newSite(t, 3), t.Context()
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	ahead, behind := s.connect(t, config), s.connect(t, config)
	check(t, errOf(ahead.Append(ctx, entry(3))))
	check(t, ahead.Remember(ctx))
	check(t, behind.Remember(ctx))

	s.serve(startLog(t, logID, s.key, naivetree.Range(0, 3)))
	wantFork(t, errOf(newClient(t, config).Head(ctx)), 4, 3)
}

func TestTwoAnswersInFlightMustAgree(t *testing.T) {
	s, ctx := newSite(t, 3), t.Context()
	c, second := s.connect(t, client.Config{}), startLog(t, logID, s.key, naivetree.Range(0, 3))
	check(t, errOf(s.connect(t, client.Config{}).AppendBatch(ctx, entries(naivetree.Range(3, 9)))))
	// Both histories extend what c knows. The second is accepted while the first is being proved.
	s.serve(alter(t, s.log, "/consistency", func(*wire.Consistency) {
		s.serve(second)
		if _, err := c.Append(ctx, entry(99)); err != nil {
			t.Error(err)
		}
		s.serve(s.log)
	}))
	wantFork(t, errOf(c.Head(ctx)), 4, 9)
}
