package page_test

import (
	"math"
	"net/http/httptest"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// becomes waits for the status view to come to a state by itself.
func (b *tab) becomes(title string, phrases ...string) {
	b.t.Helper()
	b.awaitText("#status .verdict h2", title)
	b.read("#status").want(title, phrases...)
}

func TestTheStatusFollowsATenantUntilLogdExits(t *testing.T) {
	b := newTab(t)
	host, token, stop := startLogd(t)
	admin := func(route, body string) {
		call[struct{}](t, host+"/admin/tenants/acme/"+route, adminToken, []byte(body))
	}
	call[wire.Proof](t, host+"/t/acme/append", token, encode(wire.Entry{LeafHash: naivetree.Leaf(0)}))
	b.open(host + "/t/acme/")
	b.hurry()
	b.status().want("Running", "takes entries")
	b.awaitText("#status-age", "The log last answered")
	admin("disable", "{}")
	b.becomes("Disabled", "its proofs stay readable", "acme.example/log")
	admin("enable", "{}")
	b.becomes("Running")
	admin("plan", `{"plan":"free","quota":1}`)
	b.becomes("Past its quota")
	stop()
	b.becomes("Not answering", "could not be reached", "!Entries")
	b.awaitText("#status-age", "minutes ago")
}

func TestAStatusThatGetsNoAnswerDoesNotStayGreen(t *testing.T) {
	s, b, release := newSite(t), newTab(t), make(chan struct{})
	b.open(s.url)
	b.status().want("Running", logID, "The log is empty", s.vkey(), s.Key.Public().ID())
	s.tell(lies{"/ready": func(*httptest.ResponseRecorder) { <-release }})
	defer close(release)
	b.hurry()
	evaluate[int](b, `window.ahead = 21_000`)
	b.becomes("No recent answer", "!Entries")
}

func TestTheStatusGoesByTheWitnessesThatCount(t *testing.T) {
	s, other, b := newSite(t, "north.example", "south.example", "west.example"), newSite(t, "north.example"), newTab(t)
	leaves := naivetree.Range(0, 60)
	s.append(leaves[:3]...)
	s.awaitAllWitnesses()
	b.open(s.url)
	b.status().want("Running", "north.example", "Up to date", "at 3 entries")
	own, namesake := s.witnesses[0].WitnessKey.String(), other.witnesses[0].WitnessKey.String()
	b.trust(namesake)
	b.status().want("Not witnessed", "No signature seen", "Not counted", own, namesake)

	// The log has a quorum without it, and has yet to notice.
	b.trust(s.witnessLine(0))
	b.status().want("Running", "your witnesses")
	if err := s.witnesses[0].Close(); err != nil {
		t.Fatal(err)
	}
	b.status().want("Not witnessed", "Not signing", "does not answer at its address")
	b.trust(own)
	b.hurry()
	b.status()
	s.append(leaves[3:]...)
	b.becomes("Not witnessed", "57 entries behind")

	b.open(s.url)
	b.trust("")
	b.status().want("Running")
	s.tell(lies{"/ready": respond(503, `{"error":"the disk is full"}`), "/witnesses": edit(func(w *wire.Witnesses) { w.Quorum = false })})
	b.status().want("Not taking entries", "the disk is full", "Too few")
	s.tell(lies{"/witnesses": edit(func(w *wire.Witnesses) { w.Witnesses[1].Alarm = true })})
	b.status().want("A witness disagrees", "Disagrees")
	s.tell(nil)
	s.stop()
	b.status().want("Stopped", "signing would fork the log", "south.example", s.witnesses[1].WitnessKey.String(), "!Too few")
}

// A long run of small steps is followed by a burst, which is most of the log, and then by a quiet spell.
func TestGrowthDrawsEachStepAtItsOwnTime(t *testing.T) {
	for _, small := range []int{60, 600} {
		s, b := newSiteAt(t, march(1, 0)), newTab(t)
		for i := range small {
			s.append(naivetree.Leaf(i))
			s.clock.Advance(march(11, 0).Sub(march(1, 0)) / time.Duration(small))
		}
		s.clock.Advance(march(16, 0).Sub(s.clock.Now()))
		s.append(naivetree.Range(small, 10*small)...)
		s.clock.Advance(march(21, 0).Sub(s.clock.Now()))
		b.open(s.url)
		b.status().want("Running", "1 March 2020", "21 March 2020")

		steps := regexp.MustCompile(`H([\d.]+)V([\d.]+)`).FindAllStringSubmatch(evaluate[string](b, `document.querySelector(".curve").getAttribute("d")`), -1)
		for i, step := range steps {
			x, height := must(strconv.ParseFloat(step[1], 64)), 100-must(strconv.ParseFloat(step[2], 64))
			want := 5 * height // a tenth of the log came in half of the time
			if i == len(steps)-1 {
				want = 75
			}
			if math.Abs(x-want) > 1 || len(steps) < 20 {
				t.Errorf("%d: one of %d steps reaches %.1f%% at %.1f%% of the time, want %.1f%%", small, len(steps), height, x, want)
			}
		}
	}
}
