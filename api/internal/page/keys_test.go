package page_test

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/receiptlog/receiptlog/api/internal/page"
	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func (s *site) rotate() *checkpoint.PrivateKey {
	s.t.Helper()
	next := checkpoint.GenerateKey()
	if err := errors.Join(s.Log.Log.Overlap(s.t.Context(), next), s.Log.Log.HandOver(s.t.Context())); err != nil {
		s.t.Fatal(err)
	}
	return next
}

func TestAPinnedKeyIsFollowedOnlyThroughHandovers(t *testing.T) {
	s, b := newSite(t), newTab(t)
	leaves := naivetree.Range(0, 6)
	leaf := leaves[1].String()
	s.append(leaves[:3]...)
	b.open(s.url)
	stranger := checkpoint.GenerateKey()
	for _, c := range []struct{ key, logID, title, phrase string }{
		{stranger.Public().VerifierKey(logID), "", refuted, "does not have the trusted key"},
		{s.Key.Public().VerifierKey("other"), "", refuted, "the trusted log is “other”"},
		{s.vkey()[:len(s.vkey())-1], "", unchecked, "Copy it again"},
		{s.Key.Public().ID(), "", unchecked, "give the log id as well"},
		{strings.ToUpper(s.Key.Public().ID()), logID, logged, "the key that you pinned"},
		{strings.ReplaceAll(string(s.Key.Public().PEM()), "\n", "\r\n  "), logID, logged, "the key that you pinned"},
		{"log " + s.vkey() + " " + s.url, "", logged, "the key that you pinned"},
		{s.vkey(), "", logged, "the key that you pinned"},
	} {
		b.pin("#apply", c.key, c.logID, "").want(map[bool]string{true: "good", false: "bad"}[c.title == logged], c.phrase)
		b.paste(leaf).want(c.title, c.phrase)
	}

	if err := s.Log.Log.Overlap(t.Context(), stranger); err != nil {
		t.Fatal(err)
	}
	b.paste(leaf).want(logged, "with the key that you pinned")
	b.status().want("Running", "by no handover yet", stranger.Public().ID())

	outdated := encode(call[wire.KeyDocument](t, s.URL+wire.KeyDocumentPath, "", nil))
	s.rotate()
	newest := s.rotate()
	s.append(leaves[3:]...)
	// The key changes between the page's first request and its next.
	var once sync.Once
	s.tell(lies{wire.KeyDocumentPath: func(answer *httptest.ResponseRecorder) {
		once.Do(func() { respond(200, string(outdated))(answer) })
	}})
	b.paste(leaf).want(logged, "by signed handover, from the key that you pinned")
	b.status().want("Running", "Retired on", s.Key.Public().ID(), newest.Public().VerifierKey(logID))

	handOver := func(from, to *checkpoint.PrivateKey, at naivetree.Leaves) checkpoint.Envelope {
		return must(from.HandOver(to, checkpoint.Head{LogID: logID, Tree: at.Tree(), Time: time.Now()})).Envelope
	}
	unsigned := handOver(s.Key, newest, leaves[:3])
	unsigned.Signatures = unsigned.Signatures[1:]
	for phrase, handovers := range map[string][]checkpoint.Envelope{
		"not signed with the trusted log’s key": nil,
		"another log’s or a forgery":            {unsigned},
		"contradict each other":                 {handOver(s.Key, newest, leaves[:3]), handOver(s.Key, stranger, leaves[:3])},
		"two versions":                          {handOver(s.Key, newest, leaves[1:4])},
	} {
		s.tell(lies{wire.KeyDocumentPath: edit(func(d *wire.KeyDocument) { d.Handovers = handovers })})
		b.paste(leaf).want(refuted, phrase)
	}

	// A thief of the retired key can neither answer for the log nor date a later leaf.
	s.tell(lies{"/lookup": restates(s.Key, func(l *wire.LookupStatement) { clear(l.Indexes) })})
	b.paste(leaf).want(refuted, "current key")
	s.tell(lies{"/checkpoints": keeps(s.sign(s.Key, leaves[:5].Tree(), time.Date(2020, 3, 1, 0, 0, 0, 0, time.UTC)))})
	b.paste(leaves[4].String()).want(logged, "!March 2020")
}

func TestTheNewKeyAloneDoesNotMakeAnOldReceiptNew(t *testing.T) {
	s, b, next := newSiteAt(t, march(3, 9)), newTab(t), checkpoint.GenerateKey()
	s.append(naivetree.Leaf(0))
	s.clock.Advance(time.Hour)
	s.append(naivetree.Leaf(1))
	s.clock.Advance(time.Since(s.clock.Now()))
	if err := s.Log.Log.Overlap(t.Context(), next); err != nil {
		t.Fatal(err)
	}
	b.open(s.url)
	b.pin("#apply", next.Public().VerifierKey(logID), "", "").want("good")
	b.paste(naivetree.Leaf(0).String()).want(logged, "The log dates it to 3 March 2020 at 09:00:00", "which you have not pinned", "!was logged by").repeatIn(t.TempDir())
	b.status().want("Running", "earlier growth may be drawn late")
	if err := s.Log.Log.HandOver(t.Context()); err != nil {
		t.Fatal(err)
	}
	b.paste(naivetree.Leaf(0).String()).want(logged, "It was logged by 3 March 2020 at 09:00:00", "!not pinned")
}

func TestKeysAreTakenAsPeopleAreSentThem(t *testing.T) {
	s, b, dir := newSite(t, "north.example", "south.example", "west.example"), newTab(t), t.TempDir()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(2)
	issuer := chain.Key.Public()
	s.submit(issuer, chaintest.JSONL(chain.Receipts...))
	s.awaitAllWitnesses()
	path, north := chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(chain.Receipts...)), s.witnesses[0].WitnessKey.String()
	named := fmt.Sprintf("issuer ci %x\n", issuer[:])
	whole := "log " + s.vkey() + " " + s.url + "\n" + s.witnessLine(0) + s.witnessLine(1) + "group both all north.example south.example\nquorum both\n" + named
	b.open(s.url)
	for text, phrase := range map[string]string{
		whole: "signed by ci, are",
		"\ufeff> " + strings.ReplaceAll(strings.Replace(whole, "witness", "Witness", 1), "\n", "\r\n> \r\n> "): "as “north.example” and “south.example” vouch",
		"```\n" + s.witnessLine(0) + s.witnessLine(0) + string(issuer.PEM()) + "```":                           "as “north.example” vouches",
		"witness north\n" + north + "\n" + s.witnesses[0].URL + "\n" + named:                                   "as “north” vouches",
		"witness " + north + "\n" + s.vkey() + "\n" + named:                                                    "the key that you pinned",
		north + "\n" + base64.StdEncoding.EncodeToString(issuer[:]):                                            "as “north.example” vouches",
	} {
		b.pin("#apply", "", "", text).want("good")
		b.follow("check")
		b.choose(path).want(verified, phrase).repeatIn(dir)
	}

	// By drop and by paste, the check that is shown is made again.
	trustFile, pem := chaintest.Write(t, dir, "team.trust", []byte(whole)), chain.Key.Write(t, dir, "issuer.pub")
	for _, give := range []func(){func() { b.drop(trustFile) }, func() { b.drop(pem) }, func() { b.pasteAnywhere(whole) }, func() { b.pasteAnywhere(string(issuer.PEM())) }} {
		b.trust("")
		b.choose(path).want(partly)
		b.anew(give).want(verified).repeatIn(dir)
	}
	b.do(chromedp.Reload())
	b.choose(path).want(verified)
	b.trust("")
	b.follow("keys")
	evaluate[bool](b, `(document.getElementById("settings-result").replaceChildren(), true)`)
	b.drop(trustFile)
	b.pinned().want("good", "A quorum of “north.example” and “south.example”")
}

func TestKeysThatComeWithReceiptsAreNotTrusted(t *testing.T) {
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	chain := chaintest.New("demo", chaintest.NewKey()).Add(2)
	s.submit(chain.Key.Public(), chaintest.JSONL(chain.Receipts...))
	path, key := chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(chain.Receipts...)), chain.Key.Write(t, dir, "issuer.pub")
	b.open(s.url)
	b.anew(func() { b.drop(dir) }).want(partly, "no issuer’s key was given", "it is a key")
	b.drop(chaintest.Write(t, t.TempDir(), "receipt.json", chain.Key.Public().PEM()))
	b.awaitText("#offer", "“receipt.json” holds keys")
	b.choose(path, key).want(partly, "no issuer’s key was given")
	b.anew(func() { b.click("#trust-offered") }).want(verified)

	secret := must(checkpoint.GenerateKey().PEM())
	b.anew(func() { b.pasteAnywhere(string(secret)) }).want(unchecked, "private key")
	if kept := evaluate[string](b, `JSON.stringify(sessionStorage) + document.getElementById("trust").value`); strings.Contains(kept, "PRIVATE") || !strings.Contains(kept, "PUBLIC") {
		t.Errorf("the page keeps %s", kept)
	}
}

func TestAPastedHashIsNeverTrustedAsAKey(t *testing.T) {
	s, b := newSite(t), newTab(t)
	chain := chaintest.New("demo", chaintest.NewKey()).Add(2)
	s.submit(chain.Key.Public(), chaintest.JSONL(chain.Receipts...))
	path, key := chaintest.Write(t, t.TempDir(), "chain.jsonl", chaintest.JSONL(chain.Receipts...)), chain.Key.Public()
	inHex := hex.EncodeToString(key[:])
	b.open(s.url)
	b.anew(func() { b.pasteAnywhere("# release.tgz\n" + inHex) }).want("Not logged")
	b.anew(func() { b.pasteAnywhere(inHex + "\n" + naivetree.Leaf(0).String()) }).want(unchecked, "2 different hashes")
	b.choose(path).want(partly, "no issuer’s key was given")

	b.pasteAnywhere(inHex)
	b.awaitText("#offer", "a key or a hash")
	b.anew(func() { b.click("#as-key") }).want(verified)
}

func TestTrustLinesAreFoundInAMail(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Leaf(0))
	b.open(s.url)
	b.pasteAnywhere("Hi,\n\nhere are our keys:\n\nlog " + s.vkey() + "\n" + s.witnessLine(0) + "\nThanks")
	b.awaitText("#trusted", "the log’s key and 1 witness")
	b.pin("#apply", "", "", s.witnessLine(0)+"qourum north.example").want("bad", "“qourum north.example” is no key")
	b.pin("#apply", "", "", s.witnessLine(0)+"group g all north.example\nsouth and west\nquorum g").want("bad", "“south and west” is no key")
	b.pin("#apply", "", "", s.witnessLine(0)+"Quorum: all three").want("bad", "“Quorum: all three” is no key")
	b.pin("#apply", "", "", "see attached").want("bad", "“see attached” is no key")

	b.trust("log " + s.vkey() + " " + s.url + "\nlog " + s.Key.Public().VerifierKey("acme") + " " + s.url + "/t/acme")
	b.paste(naivetree.Leaf(0).String()).want("Logged", "also lists “acme”")
}

func TestAReloadKeepsTheFilesAndTheQuestion(t *testing.T) {
	s, b, dir := newSite(t), newTab(t), t.TempDir()
	key := chaintest.NewKey()
	shown, hidden := chaintest.New("shown", key).Add(2), chaintest.New("hidden", key).Add(3)
	s.submit(key.Public(), chaintest.JSONL(slices.Concat(shown.Receipts, hidden.Receipts)...))
	b.open(s.url)
	b.trust(string(key.Public().PEM()))
	b.choose(chaintest.Write(t, dir, "chain.jsonl", chaintest.JSONL(shown.Receipts...))).want(verified)
	b.ask("issuer", "", "").want("Not verified", "3 receipts")
	b.do(chromedp.Reload())
	b.answer().want("Not verified", "3 receipts")
}

func TestOnlyKeysThatCountAreGreen(t *testing.T) {
	s, other, b := newSite(t, "north.example"), newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Leaf(0))
	north, ownKey := s.witnessLine(0), "witness own "+must(s.Key.Public().WitnessKey("own")).String()+"\n"
	const exotic = "witness exotic exotic+00000000+BgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"
	b.do(chromedp.EmulateViewport(360, 600))
	b.open(s.url)
	for _, c := range []struct{ trust, tone, phrase string }{
		{north, "good", "A quorum of “north.example” must vouch"},
		{ownKey, "bad", "can never count"},
		{north + ownKey + "group g any north.example own\nquorum g", "warn", "“own” can never count here, since its key is the log’s"},
		{north + "quorum none", "warn", "it is no part of the quorum"},
		{exotic, "warn", "checked only by logctl"},
		{other.witnesses[0].WitnessKey.String(), "warn", "has not cosigned this log"},
		{s.vkey() + "\n" + other.Key.Public().VerifierKey("south.example"), "warn", "write “witness” before it"},
		{string(s.Key.Public().PEM()), "bad", "also given as an issuer’s"},
		{string(other.Key.Public().PEM()), "warn", "no trail under the issuer’s key"},
		{strings.Repeat("0", 64), "bad", "placeholder"},
		{north + "quorum south", "bad", "Line 2"},
	} {
		evaluate[bool](b, `(scrollTo(0, 0), true)`)
		if b.pin("#apply", "", "", c.trust).want(c.tone, c.phrase); !b.isInView("#settings-result") {
			t.Errorf("%q is off the screen", c.phrase)
		}
	}
	b.trust(exotic)
	b.paste(naivetree.Leaf(0).String()).want(partly, "Only logctl checks")

	release := make(chan struct{})
	b.follow("keys")
	s.tell(lies{"/ready": func(*httptest.ResponseRecorder) { <-release }})
	b.click("#apply")
	b.awaitText("#apply[aria-busy=true]", "Checking the keys…")
	b.photograph()
	close(release)
	b.awaitText("#apply:not([aria-busy])", "Use these keys")
}

func TestASavedCopyWorksFromAFileAndKeepsItsKey(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	leaf := naivetree.Leaf(0)
	s.append(leaf)
	save := func(key, trust string) string {
		b.open(s.url + "/#hash=" + leaf.String())
		b.answer()
		defer evaluate[bool](b, `(sessionStorage.clear(), true)`)
		return "file://" + b.downloading(t.TempDir(), "receiptlog.html", func() { b.pin("#save", key, "", trust) })
	}
	pinned, unpinned := save(s.vkey(), s.witnesses[0].WitnessKey.String()), save("", "")
	b.open(pinned)
	b.paste(leaf.String()).want(logged, "the key that is pinned in this copy", "as “north.example” vouches", "!That this page is honest", s.url+"/#hash=")
	b.paste(naivetree.Leaf(1).String()).want(notLogged)
	b.open(unpinned + "#hash=" + leaf.String())
	b.answer().want(logged, "the key that it showed when this copy was saved", "who they are is its word")

	s.tell(lies{wire.KeyDocumentPath: edit(func(d *wire.KeyDocument) { d.Keys[0].PublicKey = checkpoint.GenerateKey().Public() })})
	b.paste(leaf.String()).want(refuted, "does not have the trusted key", "settings under Keys")
	s.tell(nil)

	// As the browser's own "Save page" leaves it, the page knows no log.
	b.open("file://" + chaintest.Write(t, t.TempDir(), "page.html", page.Build().HTML))
	b.paste(leaf.String()).want(unchecked, "Give the log’s address", "settings under Keys")
	b.fill("#url", "http://log.invalid")
	b.pin("#apply", "", "", "").want("warn", "plain HTTP")
	b.fill("#url", s.url+"/#status")
	b.pin("#apply", s.vkey(), "", "")
	b.paste(leaf.String()).want(logged, "the key that you pinned")
}

func TestALinkCannotPlantALogOrAKey(t *testing.T) {
	s, other, b := newSite(t), newSite(t), newTab(t)
	leaf := naivetree.Leaf(0)
	other.append(leaf)
	planted := url.Values{"hash": {leaf.String()}, "url": {other.url}, "log": {other.url}, "key": {other.vkey()}, "logId": {logID}}.Encode()
	b.open(s.url + "/?" + planted + "#" + planted)
	b.answer().want(notLogged, "the key that it showed just now", "!pinned")
	b.open("file://" + b.downloading(t.TempDir(), "receiptlog.html", func() { b.pin("#save", s.vkey(), "", "") }) + "?" + planted + "#" + planted)
	b.answer().want(notLogged, s.vkey())
	other.mu.Lock()
	defer other.mu.Unlock()
	if len(other.requests) > 0 {
		t.Errorf("the planted log was asked: %s", other.requests)
	}
}
