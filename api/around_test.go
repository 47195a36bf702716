package api_test

import (
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func TestHeadsAroundATime(t *testing.T) {
	clock := clocktest.At(time.Date(2026, 3, 4, 9, 0, 0, 0, time.UTC))
	s := start(t, logtest.Options{Now: clock.Now})
	for leaf := range 3 {
		s.fill(naivetree.Range(leaf, leaf+1))
		clock.Advance(10 * time.Second)
	}
	describe := func(heads []wire.KeptHead) (text string) {
		for _, kept := range heads {
			text += s.open(kept.Head).Time.Format(" 04:05=") + encode(kept.Size)
		}
		return text
	}
	expect := func(query, want, wantListed string) {
		t.Helper()
		got := describe(decode[wire.Heads](s.get("/heads?" + query)).Heads)
		listed := describe(decode[map[string][]wire.KeptHead](s.get("/checkpoints"))["checkpoints"])
		if got != want || listed != wantListed {
			t.Errorf("%s gives %q, and then the log lists %q; want %q and %q", query, got, listed, want, wantListed)
		}
	}
	// Only a time that has come, and that the newest tree may bound, has that tree kept.
	expect("at=2026-03-01T00:00:00Z&limit=1", " 00:00=0", " 00:00=1")
	expect("at=2026-03-05T00:00:00Z&limit=1", " 00:00=1 00:10=1 00:20=3 00:30=3", " 00:00=1")
	expect("at=2026-03-04T10:00:25%2B01:00", " 00:00=0 00:00=1 00:10=1 00:20=3 00:30=3", " 00:00=1 00:20=3")
	s.fill(naivetree.Range(3, 4))
	expect("at=2026-03-04T09:00:25Z&below=4&limit=1", " 00:20=3 00:30=3", " 00:00=1 00:20=3")
	expect("at=2026-03-04T09:00:25Z&above=4", "", " 00:00=1 00:20=3")

	for query, words := range map[string]string{
		"":                                  "at must be a time",
		"at=2026-03-04":                     "at must be a time",
		"at=2026-03-04T10:00:00+01:00":      "%2B",
		"at=2026-03-04T09:00:00Z&limit=257": "from 1 to 256",
		"at=2026-03-04T09:00:00Z&below=-1":  "below must be",
		"at=2026-03-04T09:00:00Z&below=1&above=1": "not both",
	} {
		s.get("/heads?"+query).wantError(400, words)
	}
}
