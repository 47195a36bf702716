package receipt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/custodytest"
)

func TestStatedTimes(t *testing.T) {
	const early, late, zoneless = "2020-01-02T03:04:05Z", "2026-01-02T03:04:05Z", "2026-01-02T03:04:05"
	issuer := custodytest.NewIssuer()
	custody := func(made, authorized string) []byte {
		predicate := issuer.Gateway().Set("timestamp", authorized)
		return issuer.Seal(predicate.Set("authorization", issuer.Authorize(predicate)).Set("timestamp", made)).JSON()
	}
	agentics := func(made, occurred string) []byte {
		return []byte(strings.Replace(agenticsEvent(1, 0), late, occurred+`","recorded_at":"`+made, 1))
	}
	liyagent := func(made string) []byte {
		return []byte(strings.Replace(string(newLedger(1, "").text()), late, made, 1))
	}
	show := func(t time.Time) string { return strings.TrimPrefix(t.Format(time.RFC3339), "0001-01-01T00:00:00Z") }
	for i, c := range []struct {
		text             []byte
		made, acted, bad string
	}{
		{custody(late, early), late, early, ""},
		{custody(zoneless, early), "", early, "timestamp has no time zone"},
		{custody(late, "today"), late, "", "the authorization's timestamp is not a time"},
		{agentics(late, early), late, early, ""},
		{agentics(late, zoneless), late, "", "occurred_at has no time zone"},
		{agentics("today", early), "", early, "recorded_at is not a time"},
		{liyagent(early), early, "", ""},
		{liyagent(zoneless), "", "", "ts has no time zone"},
	} {
		if own := readOne(t, c.text).OwnLeaf(); show(own.Time) != c.made || show(own.ActionTime) != c.acted || own.BadTime != c.bad {
			t.Errorf("case %d: %+v", i, own)
		}
	}
}
