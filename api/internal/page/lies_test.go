package page_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

type keptHeads struct {
	Checkpoints []wire.KeptHead `json:"checkpoints"`
}

// keeps is the lie that these are the log's kept heads.
func keeps(heads ...wire.Head) lie {
	return edit(func(kept *keptHeads) {
		kept.Checkpoints = []wire.KeptHead{}
		for _, head := range heads {
			kept.Checkpoints = append(kept.Checkpoints, wire.KeptHead{Tree: must(head.Checkpoint.UnverifiedHead()).Tree, Head: head})
		}
	})
}

// restates is the lie that signs a changed lookup statement.
func restates(key *checkpoint.PrivateKey, change func(*wire.LookupStatement)) lie {
	return edit(func(answer *wire.Lookup) {
		var statement wire.LookupStatement
		_ = json.Unmarshal(must(answer.Signature.UnverifiedPayload()), &statement) // the log wrote it
		change(&statement)
		answer.Indexes, answer.Signature = statement.Indexes, must(key.SignEnvelope(wire.LookupType, encode(statement)))
	})
}

func flipLastBit(encoded string) string {
	raw := must(base64.StdEncoding.DecodeString(encoded))
	raw[len(raw)-2] ^= 1
	return base64.StdEncoding.EncodeToString(raw)
}

// spoil makes a note's last signature false.
func spoil(note checkpoint.Note) checkpoint.Note {
	at := strings.LastIndex(string(note), " ") + 1
	return note[:at] + checkpoint.Note(flipLastBit(string(note[at:]))) + "\n"
}

func cosign(head wire.Head, name string, key *checkpoint.PrivateKey, at time.Time) wire.Head {
	head.Checkpoint += checkpoint.Note(must(key.Cosign(name, head.Checkpoint, at)).Line)
	return head
}

func report(head wire.Head, name string, key *checkpoint.PrivateKey, at time.Time) wire.WitnessStatus {
	return wire.WitnessStatus{Name: name, VerifierKey: must(key.Public().WitnessKey(name)).String(), Checkpoint: cosign(head, name, key, at).Checkpoint}
}

// witnessedBy is the lie that these are the log's witnesses.
func witnessedBy(reports ...wire.WitnessStatus) lie {
	return respond(200, string(encode(wire.Witnesses{Quorum: true, Witnesses: reports})))
}

func TestALyingLogGetsNoVerdict(t *testing.T) {
	s, b := newSite(t), newTab(t)
	leaves, now := naivetree.Range(0, 7), time.Now()
	s.append(leaves...)
	b.open(s.url)
	present, absent := leaves[2].String(), naivetree.Leaf(99).String()
	stranger, witness := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	forked := s.sign(s.Key, naivetree.Range(1, 6).Tree(), now)
	superseded := must(s.Key.Sign(checkpoint.Head{LogID: logID, Tree: leaves.Tree(), Time: now, Superseded: true}))
	denies := func(l *wire.LookupStatement) { clear(l.Indexes) }
	const falseSearch = "search result is false"
	b.paste(present).want(logged)
	b.paste(absent).want(notLogged)

	for _, c := range []struct {
		route               string
		lie                 lie
		hash, title, phrase string
	}{
		{"/spans", func(answer *httptest.ResponseRecorder) { answer.Body.Bytes()[40] ^= 1 }, present, refuted, "do not lead to the root"},
		{"/spans", respond(200, ""), present, refuted, "do not lead to the root"},
		{"/spans", respond(404, `{"error":"no"}`), present, unchecked, "error 404"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { l.Indexes[0] = new(uint64(3)) }), absent, refuted, falseSearch},
		{"/lookup", edit(func(l *wire.Lookup) { l.Checkpoint = spoil(l.Checkpoint) }), present, refuted, "checkpoint is false"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead.Signatures[0].Sig = flipLastBit(l.TreeHead.Signatures[0].Sig) }), present, refuted, "tree head is false"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Signature.Signatures[0].Sig = flipLastBit(l.Signature.Signatures[0].Sig) }), absent, refuted, falseSearch},
		{"/lookup", edit(func(l *wire.Lookup) { l.Head = s.sign(stranger, leaves.Tree(), now) }), present, refuted, "not signed with the trusted log’s key"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead = forked.TreeHead }), present, refuted, "different trees"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead = superseded.TreeHead }), present, refuted, "older state"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Head = forked }), absent, refuted, falseSearch},
		{"/lookup", edit(func(l *wire.Lookup) { l.Signature = l.TreeHead }), absent, refuted, falseSearch},
		{"/lookup", edit(func(l *wire.Lookup) { clear(l.Indexes) }), present, logged, ""}, // only the signed indexes are read
		{"/lookup", restates(stranger, denies), present, refuted, falseSearch},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { denies(l); l.Log = "other" }), present, refuted, falseSearch},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { denies(l); l.LeafHashes[0][0] ^= 1 }), present, refuted, falseSearch},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { l.Indexes = l.Indexes[1:] }), present, refuted, falseSearch},
		{"/lookup", respond(200, "<html>Sign in</html>"), absent, unchecked, "not a log’s answer"},
		{"/witnesses", witnessedBy(report(forked, "w", witness, now)), present, refuted, "two versions"},
		{"/witnesses", witnessedBy(report(forked, "w", witness, now)), absent, refuted, "two versions"},
		{"/witnesses", witnessedBy(report(s.sign(s.Key, naivetree.Range(0, 100).Tree(), now), "w", witness, now)), absent, refuted, "though it has signed one of 100"},
		{"/witnesses", witnessedBy(report(s.sign(s.Key, naivetree.Range(1, 8).Tree(), now), "w", witness, now)), present, refuted, "each of 7 entries, and they differ"},
		{"/checkpoints", keeps(forked), present, refuted, "two versions"},
	} {
		s.tell(lies{c.route: c.lie})
		b.paste(c.hash).want(c.title, c.phrase)
	}
}

func TestOnlyTrueWitnessesVouchAndEachOnce(t *testing.T) {
	s, b := newSite(t), newTab(t)
	leaves, now := naivetree.Range(0, 7), time.Now()
	s.append(leaves...)
	b.open(s.url)
	head, one, two := s.sign(s.Key, leaves.Tree(), now), checkpoint.GenerateKey(), checkpoint.GenerateKey()
	check := func(reports ...wire.WitnessStatus) shown {
		s.tell(lies{"/witnesses": witnessedBy(reports...)})
		return b.paste(leaves[4].String())
	}
	spoilt := report(head, "a", one, now)
	spoilt.Checkpoint = spoil(spoilt.Checkpoint)
	check(report(head, "a", one, now), report(s.sign(s.Key, leaves[:5].Tree(), now), "b", two, now)).want(logged, "“a” and “b” cosigned", "by the log’s own word")
	check(report(head, "a", one, now), report(head, "b", one, now)).want(logged, "“a” cosigned", "!“b”")
	void := []wire.WitnessStatus{
		spoilt, report(head, "a", s.Key, now), report(s.sign(s.Key, leaves[:4].Tree(), now), "a", one, now),
		report(head, "a", one, now.Add(time.Hour)), report(s.sign(two, leaves.Tree(), now), "a", one, now),
	}
	for _, each := range void {
		check(each).want(logged, "!cosigned")
	}

	b.trust(must(one.Public().WitnessKey("a")).String())
	check(report(head, "a", one, now), report(head, "b", two, now)).want(logged, "as “a” vouches", "!“b”")
	b.hurry()
	for _, each := range append(void, report(head, "a", two, now)) {
		check(each).want(unchecked, "has no quorum yet")
	}
}

func TestTheTimeIsThatOfTheFirstKeptHeadThatCoversTheLeaf(t *testing.T) {
	s, b := newSite(t), newTab(t)
	leaves := naivetree.Range(0, 7)
	s.append(leaves...)
	b.open(s.url)
	one, two := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	newest := s.sign(s.Key, leaves.Tree(), march(9, 0))
	check := func(first wire.Head) shown {
		s.tell(lies{
			"/checkpoints": keeps(s.sign(s.Key, leaves[:4].Tree(), march(1, 0)), first, newest),
			"/witnesses":   witnessedBy(report(newest, "a", one, march(9, 0)), report(newest, "b", two, march(9, 0))),
		})
		return b.paste(leaves[4].String())
	}
	first := s.sign(s.Key, leaves[:5].Tree(), march(2, 0))
	check(first).want(logged, "by 2 March 2020", "by the log’s own word")
	check(s.sign(one, leaves[:5].Tree(), march(2, 0))).want(logged, "by 9 March 2020", "!2 March")

	// A date that the log alone signed must not borrow the witnesses' names, nor may one witness make it earlier.
	b.trust(must(one.Public().WitnessKey("a")).String() + "\n" + must(two.Public().WitnessKey("b")).String())
	check(first).want(logged, "by 9 March 2020", "as “a” and “b” vouch")
	check(cosign(first, "b", two, march(3, 0))).want(logged, "by 9 March 2020")
	check(cosign(cosign(first, "a", one, march(4, 0)), "b", two, march(3, 0))).want(logged, "by 4 March 2020")
}
