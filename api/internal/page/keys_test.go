package page_test

import (
	"errors"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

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
		{stranger.Public().VerifierKey(logID), "", refuted, "does not have the pinned key"},
		{s.Key.Public().VerifierKey("other"), "", refuted, "the pinned log is “other”"},
		{s.vkey()[:len(s.vkey())-1], "", unchecked, "Copy it again"},
		{s.Key.Public().ID(), "", unchecked, "give the log id as well"},
		{strings.ToUpper(s.Key.Public().ID()), logID, logged, "the key that you pinned"},
		{strings.ReplaceAll(string(s.Key.Public().PEM()), "\n", "\r\n  "), logID, logged, "the key that you pinned"},
		{s.vkey(), "", logged, "the key that you pinned"},
	} {
		if said := b.pin("#apply", c.key, c.logID, ""); !strings.Contains(said, c.phrase) {
			t.Errorf("the form says %q, want %q", said, c.phrase)
		}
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
	b.paste(leaf).want(logged, "by signed handover, from the key that you pinned", "!may have been there sooner")
	b.status().want("Running", "Retired on", s.Key.Public().ID(), newest.Public().VerifierKey(logID))

	handOver := func(from, to *checkpoint.PrivateKey, at naivetree.Leaves) checkpoint.Envelope {
		return must(from.HandOver(to, checkpoint.Head{LogID: logID, Tree: at.Tree(), Time: time.Now()})).Envelope
	}
	unsigned := handOver(s.Key, newest, leaves[:3])
	unsigned.Signatures = unsigned.Signatures[1:]
	for phrase, handovers := range map[string][]checkpoint.Envelope{
		"not signed with the log’s current key": nil,
		"by both keys":          {unsigned},
		"contradict each other": {handOver(s.Key, newest, leaves[:3]), handOver(s.Key, stranger, leaves[:3])},
		"two versions":          {handOver(s.Key, newest, leaves[1:4])},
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

func TestASavedCopyWorksFromAFileAndKeepsItsKey(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	leaf := naivetree.Leaf(0)
	s.append(leaf)
	save := func(key, witnessKeys string) string {
		b.open(s.url + "/#hash=" + leaf.String())
		b.answer()
		return "file://" + b.downloading(t.TempDir(), "receiptlog.html", func() { b.pin("#save", key, "", witnessKeys) })
	}
	pinned, unpinned := save(s.vkey(), s.witnesses[0].WitnessKey.String()), save("", "")
	b.open(pinned)
	b.paste(leaf.String()).want(logged, "the key that is pinned in this copy", "You pinned the witnesses’ keys", "!only as honest", s.url+"/#hash=")
	b.paste(naivetree.Leaf(1).String()).want(notLogged)
	b.open(unpinned + "#hash=" + leaf.String())
	b.answer().want(logged, "the key that it showed when this copy was saved", "who they are is the log’s word")

	s.tell(lies{wire.KeyDocumentPath: edit(func(d *wire.KeyDocument) { d.Keys[0].PublicKey = checkpoint.GenerateKey().Public() })})
	b.paste(leaf.String()).want(refuted, "does not have the pinned key", "settings under Keys")
	s.tell(nil)

	// As the browser's own "Save page" leaves it, the page knows no log.
	b.open("file://" + chaintest.Write(t, t.TempDir(), "page.html", page.Build().HTML))
	b.paste(leaf.String()).want(unchecked, "Give the log’s address", "settings under Keys")
	if said := evaluate[string](b, `parseSettings({url: "http://log.invalid", key: "", logId: "", witnessKeys: ""}).then(() => "", (error) => error.message)`); !strings.Contains(said, "plain HTTP") {
		t.Errorf("an unpinned log on plain HTTP: %q", said)
	}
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
