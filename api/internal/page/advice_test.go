package page_test

import (
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestAStoppedLogAccusesNoWitnessAndInvitesNoRetry(t *testing.T) {
	s, b := newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Leaf(0))
	s.stop()
	s.tell(lies{"/witnesses": edit(func(w *wire.Witnesses) { w.Quorum = false })})
	b.open(s.url)
	b.status().want("Stopped", "!Too few")
	s.tell(lies{"/ready": respond(200, `{"ready":true}`)})
	b.paste(naivetree.Leaf(9).String()).want(unchecked, "Ask its operator", "!Try again")
}

func TestAWitnessThatIsNotCountedIsToldFromAPinnedNamesake(t *testing.T) {
	s, other, b := newSite(t, "north.example"), newSite(t, "north.example"), newTab(t)
	s.append(naivetree.Leaf(0))
	own, pinned := s.witnesses[0].WitnessKey.String(), other.witnesses[0].WitnessKey.String()
	b.open(s.url)
	b.pin("#apply", "", "", pinned)
	b.status().want("Running, but not witnessed", "Not counted", own, pinned)
}
