package checkpoint_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	cosig "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
)

func headOfSize(t testing.TB, key *checkpoint.PrivateKey, size int) checkpoint.SignedHead {
	t.Helper()
	signed, err := key.Sign(checkpoint.Head{LogID: "example.com/log", Tree: naivetree.Range(0, size).Tree(), Time: time.Unix(1e9, 0)})
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func TestACosignatureIsFoundAmongOtherLines(t *testing.T) {
	logKey, witness, at := checkpoint.GenerateKey(), checkpoint.GenerateKey(), time.Unix(1_800_000_000, 0)
	key, _ := witness.Public().WitnessKey("w")
	signed, other := headOfSize(t, logKey, 3).Checkpoint, headOfSize(t, logKey, 4).Checkpoint
	good, _ := witness.Cosign("w", signed, at)
	misplaced, _ := witness.Cosign("w", other, at)
	renamed, _ := witness.Cosign("x", signed, at)
	strangers := renamed.Line + "— w " + base64.StdEncoding.EncodeToString(make([]byte, 2432)) + "\n"
	if _, found := (signed + checkpoint.Note(misplaced.Line+strangers)).Cosignature(key); found {
		t.Error("a cosignature of another checkpoint or name counted")
	}
	mixed := checkpoint.Note(strings.Replace(string(signed), "\n\n", "\n\n"+strangers+good.Line, 1))
	if got, found := mixed.Cosignature(key); !found || got != good || !got.Time.Equal(at) {
		t.Errorf("got %+v, want %+v", got, good)
	}
	if _, _, err := mixed.Open("example.com/log", logKey.Public()); err != nil || !key.Is(witness.Public()) || key.Is(logKey.Public()) {
		t.Errorf("the log's signature: %v", err)
	}
}

func TestABadSignatureByAKnownKeyRejectsTheNote(t *testing.T) {
	old, next, at := checkpoint.GenerateKey(), checkpoint.GenerateKey(), time.Unix(1e9, 0)
	signed, other := headOfSize(t, old, 3).Checkpoint, headOfSize(t, old, 4).Checkpoint
	lineOf := func(n checkpoint.Note) checkpoint.Note { return n[strings.Index(string(n), "\n\n")+2:] }
	for name, c := range map[string]struct {
		note    checkpoint.Note
		trusted []checkpoint.PublicKey
		opens   bool
	}{
		"after a good one":       {signed + lineOf(other), []checkpoint.PublicKey{old.Public()}, false},
		"by a second known key":  {signed + lineOf(headOfSize(t, next, 4).Checkpoint), []checkpoint.PublicKey{old.Public(), next.Public()}, false},
		"by a key that is not":   {signed + lineOf(headOfSize(t, next, 4).Checkpoint), []checkpoint.PublicKey{old.Public()}, true},
		"a good one is repeated": {signed + lineOf(signed), []checkpoint.PublicKey{old.Public()}, true},
	} {
		if _, _, err := c.note.Open("example.com/log", c.trusted...); (err == nil) != c.opens {
			t.Errorf("%s: %v", name, err)
		}
	}

	var witnesses []checkpoint.PolicyWitness
	var good, bad []checkpoint.Note
	for _, name := range []string{"a", "b", "c"} {
		secret := checkpoint.GenerateKey()
		key, _ := secret.Public().WitnessKey(name)
		right, _ := secret.Cosign(name, signed, at)
		wrong, _ := secret.Cosign(name, other, at)
		witnesses = append(witnesses, checkpoint.PolicyWitness{Name: name, Key: key})
		good, bad = append(good, checkpoint.Note(right.Line)), append(bad, checkpoint.Note(wrong.Line))
	}
	quorum := signed + good[0] + good[1]
	if all := checkpoint.MajorityOf(witnesses...); !all.MetBy(quorum) || all.MetBy(quorum+bad[2]) || all.MetBy(quorum+bad[0]) {
		t.Error("a quorum must count, and not beside a bad cosignature by one of the policy's witnesses")
	}
	if !checkpoint.MajorityOf(witnesses[:2]...).MetBy(quorum + bad[2]) {
		t.Error("the line of a key that the policy does not have was not ignored")
	}
}

func TestAnMLDSACosignatureCounts(t *testing.T) {
	secret, vkey, _ := cosig.GenerateMLDSAKey("w")
	signer, _ := cosig.NewSignerForCosignatureV1(secret)
	text, _, _ := strings.Cut(string(headOfSize(t, checkpoint.GenerateKey(), 3).Checkpoint), "\n\n")
	cosigned, _ := note.Sign(&note.Note{Text: text + "\n"}, signer)
	key, err := checkpoint.ParseWitnessKey(vkey)
	if _, found := checkpoint.Note(cosigned).Cosignature(key); err != nil || !found {
		t.Errorf("found %v, %v", found, err)
	}
}

func TestAHeadOfTheOverlapOpensWithEitherKey(t *testing.T) {
	old, next := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	signed, err := next.AlsoSign(headOfSize(t, old, 3))
	for _, key := range []checkpoint.PublicKey{old.Public(), next.Public()} {
		_, _, headErr := signed.TreeHead.OpenHead(key)
		if _, _, noteErr := signed.Checkpoint.Open(signed.LogID, key); err != nil || headErr != nil || noteErr != nil {
			t.Error(err, headErr, noteErr)
		}
	}
}

func TestCopiesOfACheckpointMergeByWitness(t *testing.T) {
	logKey, witness := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	signed, other := headOfSize(t, logKey, 3).Checkpoint, headOfSize(t, logKey, 4).Checkpoint
	by := func(name string, on checkpoint.Note, second int64) checkpoint.Note {
		cosignature, _ := witness.Cosign(name, on, time.Unix(second, 0))
		return checkpoint.Note(cosignature.Line)
	}
	a1, a2, b1, b2, c3 := by("a", signed, 1), by("a", signed, 2), by("b", signed, 1), by("b", signed, 2), by("c", signed, 3)
	had, underNextKey := signed+a1+b2, headOfSize(t, checkpoint.GenerateKey(), 3).Checkpoint+c3+b1+a2
	for name, test := range map[string][2]checkpoint.Note{
		"earliest":           {had.WithEarliest(underNextKey), signed + a1 + b1 + c3},
		"latest":             {had.WithLatest(underNextKey), signed + a2 + b2 + c3},
		"another checkpoint": {had.WithLatest(other + by("a", other, 9)), had},
		"no checkpoint":      {had.WithLatest("text"), had},
		"without":            {had.WithoutCosignatures(), signed},
	} {
		if test[0] != test[1] {
			t.Errorf("%s: got\n%s\nwant\n%s", name, test[0], test[1])
		}
	}
}
