package trust_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/trust"
)

const logID = "example.com/log"

var (
	keyA, keyB, keyC, keyD = checkpoint.GenerateKey(), checkpoint.GenerateKey(), checkpoint.GenerateKey(), checkpoint.GenerateKey()
	honest, rewritten      = naivetree.Range(0, 20), naivetree.Range(100, 120)
)

func handOver(from, to *checkpoint.PrivateKey, at naivetree.Leaves) checkpoint.Handover {
	return errtest.Must(from.HandOver(to, checkpoint.Head{LogID: logID, Tree: at.Tree()}))
}

func sign(key *checkpoint.PrivateKey, leaves naivetree.Leaves) checkpoint.SignedHead {
	return errtest.Must(key.Sign(checkpoint.Head{LogID: logID, Tree: leaves.Tree()}))
}

func logOf(key *checkpoint.PrivateKey) trust.Identity {
	return trust.Identity{LogID: logID, Keys: []checkpoint.PublicKey{key.Public()}}
}

func TestAnyKeyOfALineLeadsToAllOfIt(t *testing.T) {
	line := []checkpoint.Handover{handOver(keyA, keyB, honest[:3]), handOver(keyB, keyC, honest[:3]), handOver(keyC, keyD, honest[:9])}
	otherLog := errtest.Must(keyD.HandOver(checkpoint.GenerateKey(), checkpoint.Head{LogID: "other", Tree: honest.Tree()}))
	otherKeys := handOver(checkpoint.GenerateKey(), checkpoint.GenerateKey(), honest)
	wantKeys := []checkpoint.PublicKey{keyD.Public(), keyC.Public(), keyB.Public(), keyA.Public()}
	for _, start := range []*checkpoint.PrivateKey{keyA, keyB, keyC, keyD} {
		log, err := logOf(start).Follow([]checkpoint.Handover{line[2], otherLog, line[0], otherKeys, line[1], line[0]})
		inOrder := slices.EqualFunc(log.Handovers, line, func(a, b checkpoint.Handover) bool { return a.From == b.From })
		if err != nil || !slices.Equal(log.Keys, wantKeys) || !inOrder {
			t.Errorf("got %d keys and %d handovers, %v", len(log.Keys), len(log.Handovers), err)
		}
	}
}

func TestHandoversThatMakeNoLineFailInEitherOrder(t *testing.T) {
	first := handOver(keyA, keyB, honest[:5])
	for name, test := range map[string]struct {
		second checkpoint.Handover
		words  string
	}{
		"to another key":       {handOver(keyA, keyC, honest[:5]), "hands over once"},
		"at another tree":      {handOver(keyA, keyB, honest[:6]), "hands over once"},
		"from another key":     {handOver(keyC, keyB, honest[:5]), "one line of keys"},
		"back to the first":    {handOver(keyB, keyA, honest[:5]), "leads back"},
		"at a smaller tree":    {handOver(keyB, keyC, honest[:4]), "at the smaller"},
		"at a tree of another": {handOver(keyB, keyC, rewritten[:5]), "another tree of that size"},
	} {
		for _, pair := range [][]checkpoint.Handover{{first, test.second}, {test.second, first}} {
			isNew, err := trust.CheckHandover(pair[:1], pair[1])
			conflict, ok := errors.AsType[*trust.HandoverError](err)
			if isNew || !ok || conflict.Known.Envelope.Payload != pair[0].Envelope.Payload || !strings.Contains(err.Error(), test.words) {
				t.Errorf("%s: got %v", name, err)
			}
			if _, err := logOf(keyB).Follow(pair); !errors.Is(err, trust.ErrCheckFailed) {
				t.Errorf("%s: followed, with %v", name, err)
			}
		}
	}
}

// showing is the history of a log that handed over from A to B at 10 honest leaves, and now has these.
func showing(leaves naivetree.Leaves) trust.History {
	return trust.History{
		Log: errtest.Must(logOf(keyA).Follow([]checkpoint.Handover{handOver(keyA, keyB, honest[:10])})),
		Prove: func(_ context.Context, smaller, larger checkpoint.SignedHead) ([]checkpoint.Hash, error) {
			return leaves[:larger.Tree.Size].Consistency(int(smaller.Tree.Size)), nil
		},
	}
}

func TestWhoseFaultAConflictIs(t *testing.T) {
	history, current := showing(honest), sign(keyB, honest)
	for name, test := range map[string]struct {
		known         checkpoint.SignedHead
		fork, retired bool
	}{
		"the old key, within its handover": {known: sign(keyA, honest[:7])},
		"the new key, in the same history": {known: sign(keyB, honest[:13])},
		"the new key, in another history":  {known: sign(keyB, rewritten[:13]), fork: true},
		"the old key, in another history":  {known: sign(keyA, rewritten[:7]), retired: true},
		"the old key, past its handover":   {known: sign(keyA, rewritten[:13]), retired: true},
	} {
		_, err := history.CheckConsistent(t.Context(), test.known, current)
		_, fork := errors.AsType[*trust.Fork](err)
		if fork != test.fork || errors.Is(err, trust.ErrRetiredKey) != test.retired || (err == nil) == (test.fork || test.retired) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAHandoverDropsNoLeaf(t *testing.T) {
	ctx := t.Context()
	if err := errors.Join(showing(honest).CheckHandovers(ctx, sign(keyB, honest)), showing(honest).CheckSeenBefore(ctx, sign(keyA, honest[:7]))); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]struct {
		err    error
		shrunk bool
	}{
		"a current head of another history": {showing(rewritten).CheckHandovers(ctx, sign(keyB, rewritten)), false},
		"a current head below the handover": {showing(honest).CheckHandovers(ctx, sign(keyB, honest[:9])), true},
		"an earlier head that it replaces":  {showing(honest).CheckSeenBefore(ctx, sign(keyA, rewritten[:7])), false},
		"an earlier head that it cuts":      {showing(honest).CheckSeenBefore(ctx, sign(keyA, honest[:11])), true},
	} {
		if fork, ok := errors.AsType[*trust.Fork](test.err); !ok || fork.Shrunk != test.shrunk {
			t.Errorf("%s: got %v", name, test.err)
		}
	}
}
