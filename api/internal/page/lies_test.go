package page_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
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
			kept.Checkpoints = append(kept.Checkpoints, wire.KeptHead{Head: head})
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
	head, forked := s.sign(s.Key, leaves.Tree(), now), s.sign(s.Key, naivetree.Range(1, 6).Tree(), now)
	superseded := must(s.Key.Sign(checkpoint.Head{LogID: logID, Tree: leaves.Tree(), Time: now, Superseded: true}))
	falseReport := report(head, "w", witness, now)
	falseReport.Checkpoint = spoil(falseReport.Checkpoint)
	secondFalse := report(head, "w", witness, now)
	secondFalse.Checkpoint += checkpoint.Note(must(witness.Cosign("w", forked.Checkpoint, now)).Line)
	denies := func(l *wire.LookupStatement) { clear(l.Indexes) }
	dated := func(at time.Time) lie {
		return restates(s.Key, func(l *wire.LookupStatement) { denies(l); l.Timestamp = at.UTC().Format(checkpoint.TimeLayout) })
	}
	b.paste(present).want(logged)
	b.paste(absent).want(notLogged)

	for _, c := range []struct {
		route               string
		lie                 lie
		hash, title, phrase string
	}{
		{"/proof", edit(func(p *wire.Proof) { p.Inclusion.Hashes[1][0] ^= 1 }), present, refuted, "proof does not lead"},
		{"/proof", edit(func(p *wire.Proof) { p.Inclusion.Hashes = nil }), present, refuted, "proof does not lead"},
		{"/proof", respond(404, `{"error":"no"}`), present, unchecked, "error 404"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { l.Indexes[1] = new(uint64(3)) }), present, refuted, "proof does not lead"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { l.Indexes[1] = new(uint64(2)) }), absent, unchecked, "error 404"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Checkpoint = spoil(l.Checkpoint) }), present, refuted, "checkpoint is false"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead.Signatures[0].Sig = flipLastBit(l.TreeHead.Signatures[0].Sig) }), present, refuted, "tree head is false"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Signature.Signatures[0].Sig = flipLastBit(l.Signature.Signatures[0].Sig) }), absent, refuted, "search result is false"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Head = s.sign(stranger, leaves.Tree(), now) }), present, refuted, "not signed with the log’s current key"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead = forked.TreeHead }), present, refuted, "different trees"},
		{"/lookup", edit(func(l *wire.Lookup) { l.TreeHead = superseded.TreeHead }), present, refuted, "older state"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Head = forked }), absent, refuted, "another question"},
		{"/lookup", edit(func(l *wire.Lookup) { l.Signature = l.TreeHead }), absent, refuted, "malformed"},
		{"/lookup", edit(func(l *wire.Lookup) { clear(l.Indexes) }), present, logged, ""}, // only the signed indexes are read
		{"/lookup", restates(stranger, denies), present, refuted, "not signed with the log’s current key"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { denies(l); l.Log = "other" }), present, refuted, "another log"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { denies(l); l.LeafHashes[1][0] ^= 1 }), present, refuted, "another question"},
		{"/lookup", restates(s.Key, func(l *wire.LookupStatement) { l.Indexes = l.Indexes[:1] }), present, refuted, "another question"},
		{"/lookup", dated(now.Add(-time.Hour)), present, unchecked, "out of date"},
		{"/lookup", dated(now.Add(time.Hour)), present, unchecked, "out of date"},
		{"/lookup", respond(404, `{"error":"not found"}`), absent, unchecked, "Check the log’s address"},
		{"/lookup", respond(200, "<html>Sign in</html>"), absent, unchecked, "not a log’s answer"},
		{"/ready", respond(502, ""), absent, unchecked, "error 502"},
		{"/witnesses", respond(200, `{"witnesses":7}`), absent, unchecked, "could not be read"},
		{"/witnesses", witnessedBy(falseReport), present, refuted, "false signature in the name of the witness “w”"},
		{"/witnesses", witnessedBy(secondFalse), present, refuted, "false signature in the name of the witness “w”"},
		{"/witnesses", witnessedBy(report(forked, "w", witness, now)), present, refuted, "two versions"},
		{"/witnesses", witnessedBy(report(forked, "w", witness, now)), absent, refuted, "two versions"},
		{"/witnesses", witnessedBy(report(s.sign(s.Key, naivetree.Range(0, 100).Tree(), now), "w", witness, now)), absent, unchecked, "fewer entries"},
		{"/witnesses", witnessedBy(report(s.sign(s.Key, naivetree.Range(1, 8).Tree(), now), "w", witness, now)), present, refuted, "each of 7 entries, and they differ"},
		{"/checkpoints", keeps(forked), present, refuted, "two versions"},
		{"/checkpoints", keeps(wire.Head{TreeHead: head.TreeHead, Checkpoint: spoil(head.Checkpoint)}), present, refuted, "checkpoint is false"},
	} {
		s.tell(lies{c.route: c.lie})
		b.paste(c.hash).want(c.title, c.phrase)
	}
}

func TestOneTrueProofDoesNotCoverItsNeighbours(t *testing.T) {
	s, b := newSite(t), newTab(t)
	wanted := leavesOf(events(0, 1))
	s.append(wanted[0], naivetree.Leaf(7))
	b.open(s.url)
	path := chaintest.Write(t, t.TempDir(), "receipt.json", events(0, 1))
	claims := restates(s.Key, func(l *wire.LookupStatement) { l.Indexes[1] = new(uint64(1)) })
	for _, told := range []lies{{"/lookup": claims}, {"/lookup": claims, "/tile": respond(200, string(wanted[0][:])+string(wanted[1][:]))}} {
		s.tell(told)
		b.choose(path).want(refuted, "does not bear that out")
	}

	// Indexes given as text would be ordered as text, so that an earlier leaf could date the file.
	s.append(wanted[1])
	s.stop()
	s.tell(lies{"/proof": func(answer *httptest.ResponseRecorder) {
		answer.Body = bytes.NewBufferString(strings.Replace(answer.Body.String(), `"leafIndex":2`, `"leafIndex":"2"`, 1))
	}})
	b.choose(path).want(unchecked, "has stopped")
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
	const alone = "by the log alone"
	check(report(head, "a", one, now), report(s.sign(s.Key, leaves[:5].Tree(), now), "b", two, now)).want(logged, "2 witnesses: “a” and “b”")
	check(report(head, "a", one, now), report(head, "b", one, now)).want(logged, "1 witness: “a”.", "Not counted: 1 witness with the same key")
	check(report(head, "a", s.Key, now)).want(logged, alone, "Not counted: 1 witness with the same key")
	check(report(s.sign(s.Key, leaves[:4].Tree(), now), "a", one, now)).want(logged, alone)
	check(report(head, "a", one, now.Add(time.Hour))).want(logged, alone)
	check(report(s.sign(two, leaves.Tree(), now), "a", one, now)).want(logged, alone)
	check(wire.WitnessStatus{Name: "a", VerifierKey: "a+00000000+Bg=="}).want(logged, alone, "a kind of key that this page cannot check")
	evaluate[bool](b, `(window.trueNow = Date.now, Date.now = () => trueNow() - 3600e3, true)`)
	check(report(head, "a", one, now)).want(logged, alone, "Your clock says")
	evaluate[bool](b, `(Date.now = trueNow, true)`)

	if said := b.pin("#apply", "", "", "\r\n "+must(one.Public().WitnessKey("a")).String()+"\r\n"); !strings.Contains(said, "No witness counts but “a”") {
		t.Errorf("the form says %q", said)
	}
	check(report(head, "a", one, now), report(head, "b", two, now)).want(logged, "1 witness: “a”.", "You pinned the witnesses’ keys")
	check(report(head, "a", two, now)).want("Logged, but not witnessed", alone, "None of the witnesses that you pinned")
	b.status().want("Running, but not witnessed", "No signature seen")
}

func TestTheTimeIsThatOfTheFirstKeptHeadThatCoversTheLeaf(t *testing.T) {
	s, b := newSite(t), newTab(t)
	leaves := naivetree.Range(0, 7)
	s.append(leaves...)
	b.open(s.url)
	day := func(n int) time.Time { return time.Date(2020, 3, n, 4, 5, 6, 0, time.UTC) }
	one, two := checkpoint.GenerateKey(), checkpoint.GenerateKey()
	newest := s.sign(s.Key, leaves.Tree(), day(9))
	check := func(first wire.Head) shown {
		s.tell(lies{
			"/checkpoints": keeps(s.sign(s.Key, leaves[:4].Tree(), day(1)), first, newest),
			"/witnesses":   witnessedBy(report(newest, "a", one, day(9)), report(newest, "b", two, day(9))),
		})
		return b.paste(leaves[4].String())
	}
	first := s.sign(s.Key, leaves[:5].Tree(), day(2))
	// A date that the log alone signed must not borrow the witnesses' names.
	check(first).want(logged, "by 9 March 2020 at 04:05:06", "2 witnesses", "The log itself dates it earlier, to 2 March 2020")
	check(cosign(first, "b", two, day(3))).want(logged, "by 3 March 2020", "the log and 1 witness: “b”.", "“a” vouched only later")
	check(cosign(cosign(first, "a", one, day(4)), "b", two, day(3))).want(logged, "by 4 March 2020", "The time is the witnesses’ word")
	check(s.sign(one, leaves[:5].Tree(), day(2))).want(logged, "by 9 March 2020", "!2 March")
	s.tell(lies{"/checkpoints": keeps(first)})
	b.paste(leaves[4].String()).want(logged, "by 2 March 2020", "by the log alone", "The time is the log’s own word")
}
