package logctl

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/verify"
)

// requireLayout requires the whole first line, and then lines with the other starts in that order.
func requireLayout(t *testing.T, text, first string, starts ...string) {
	t.Helper()
	rest, ok := strings.CutPrefix(text, first+"\n")
	for _, start := range starts {
		var found bool
		_, rest, found = strings.Cut(rest, "\n"+start)
		ok = ok && found
	}
	if !ok {
		t.Errorf("want %q and then %q, got:\n%s", first, starts, text)
	}
}

func TestTheResultComesFirst(t *testing.T) {
	m := newBusyTeam(t)
	whole, lacking := m.handOver(), m.handOver("deploy")
	const all = "RESULT: VERIFIED. 11 receipts, signed by ci and gateway, are in log example.org/team."
	const restsOn = "RESTS ON: the issuer's key and log example.org/team"
	verified := func(code int, path, flags string) string {
		t.Helper()
		text, _ := m.shown(code, "verify", path, flags)
		return text
	}
	requireLayout(t, verified(exitOK, whole, ""), all,
		"COVERS: 8 of the 8 receipts that ci has logged", restsOn, "AS OF: 5 March 2026 08:00:30 UTC, by the witnesses", "VERIFIED        lookup.json")
	packing, _ := m.shown(exitOK, "pack", whole, "--out="+t.TempDir()+"/audit.pack")
	requireLayout(t, packing, all, restsOn, "AS OF: ", "wrote ")
	requireLayout(t, verified(exitOK, whole+"/refund.json", ""), "RESULT: VERIFIED. 1 receipt, signed by gateway, is in log example.org/team.",
		"COVERS: 1 of the 3 receipts that gateway has logged", restsOn, "AS OF: 5 March 2026", "PASS  receipt signature (issuer key)", "ISSUER: ")
	requireLayout(t, verified(exitFailed, m.handOver("build 1-3")+"/build.jsonl", ""), "RESULT: NOT VERIFIED. 1 chain lacks receipts that the log holds.",
		"FAIL  chain is whole", "COVERS: 3 of the 8", "PASS  receipt signatures", "What follows is only what the file claims")
	requireLayout(t, verified(exitOK, m.handOver("build 1-3")+"/build.jsonl", "--until=2026-03-04"), "RESULT: VERIFIED. 3 receipts, signed by ci, are in log example.org/team.",
		"COVERS: 3 of the 3 receipts that ci has logged until 4 March 2026 00:00 UTC; 5 later receipts were not shown", "AS OF: 4 March 2026 00:00 UTC, as chosen", "BOUNDS: ")

	text := verified(exitFailed, lacking, fourthOfMarch)
	requireLayout(t, text, "RESULT: NOT VERIFIED. 3 receipts of ci are missing, logged on 4 March from 09:12 to 09:15 UTC.",
		"FAIL  set is complete", "COVERS: 2 of the 5", restsOn, "PERIOD: from 4 March", "AS OF: ", "BOUNDS: ", "TRAIL: ci ", "TRAIL: gateway ", "VERIFIED  ")
	if strings.Contains(text, "RANGE") {
		t.Errorf("trails have no range of leaves:\n%s", text)
	}
	strays := regexp.MustCompile(`--except (\d+),(\d+),(\d+)`).FindStringSubmatch(text)
	excepting := "--complete=issuer " + strays[0]
	excepted := fmt.Sprintf(" 3 strays were excepted, at leaves %s, %s and %s.\n", strays[1], strays[2], strays[3])
	if first := slices.Collect(strings.Lines(verified(exitOK, lacking, excepting)))[0]; !strings.HasSuffix(first, excepted) {
		t.Errorf("the first line is %q", first)
	}
	if headline := slices.Collect(strings.Lines(verified(exitOK, lacking, excepting+" --markdown")))[3]; !strings.HasSuffix(headline, excepted) {
		t.Errorf("the headline is %q", headline)
	}
	var set struct {
		Signers      []string
		Coverage     []struct{ Given, Logged int }
		Completeness struct {
			Issuers  bool
			Excepted []int
		}
	}
	if err := json.Unmarshal([]byte(verified(exitOK, lacking, excepting+" --json")), &set); err != nil ||
		!slices.Equal(set.Signers, []string{"ci", "gateway"}) || len(set.Coverage) != 2 || !set.Completeness.Issuers || len(set.Completeness.Excepted) != 3 {
		t.Errorf("got %+v, %v", set, err)
	}
	if err := json.Unmarshal([]byte(verified(exitOK, whole+"/refund.json", "--json")), &set); err != nil ||
		!slices.Equal(set.Signers, []string{"gateway"}) || len(set.Coverage) != 1 || set.Coverage[0].Given != 1 || set.Coverage[0].Logged != 3 {
		t.Errorf("got %+v, %v", set, err)
	}

	// With no receipt to tell it, the result still says whose word it is.
	text = verified(exitOK, t.TempDir(), "--since=2026-03-04T20:00:00Z --until=2026-03-05")
	requireLayout(t, text, "RESULT: VERIFIED. No receipt was logged by ci or gateway from 4 March 2026 20:00 until 5 March 2026 00:00 UTC.", "RESTS ON: log example.org/team")
	review{t: t}.requireText(text, "asked now, and 3 witnesses")

	write(t, whole, "z-cut.json", m.files["refund.json"][:900])
	requireLayout(t, verified(exitUnchecked, whole, ""), "NO VERDICT. 1 file could not be checked.", "ERROR           z-cut.json", "VERIFIED  ")
	write(t, whole, "z-forged.jsonl", chaintest.JSONL(chaintest.New("x", chaintest.NewKey()).Add(7).Receipts...))
	requireLayout(t, verified(exitFailed, whole, ""), `RESULT: NOT VERIFIED. 7 of 18 receipts fail the check "receipt signatures". 1 file could not be checked.`,
		"NOT VERIFIED    z-forged.jsonl", "ERROR           z-cut.json", "RESTS ON: for what did not fail", "VERIFIED  ")
}

func TestTheResultOfFiftyIssuersStaysShort(t *testing.T) {
	m := newTeam(t)
	trust, dir := errtest.Must(os.ReadFile(m.logsWord)), t.TempDir()
	for i := range 50 {
		key := chaintest.NewKey()
		trust = fmt.Appendf(trust, "issuer dev-%02d %x\n", i, key.Public())
		chain := chaintest.New(fmt.Sprint("day-", i), key).Add(1).Rotate(chaintest.NewKey()).Add(1)
		write(t, dir, chain.ID+".jsonl", chaintest.JSONL(chain.Receipts...))
	}
	m.trust = write(t, m.keys, "fifty.trust", trust)
	m.shown(exitOK, "submit", dir, "")
	text, _ := m.shown(exitOK, "verify", dir, "")
	// A key that a chain rotated to is under its issuer's name.
	requireLayout(t, text, "RESULT: VERIFIED. 150 receipts, signed by dev-00, dev-01, dev-02 and 47 more, are in log example.org/team.",
		"COVERS: 120 of the 120 logged receipts of 40 more issuers")
	text, _ = m.at(3, "10:00:00").shown(exitOK, "verify", dir, "--since=2026-03-03T09:30:00Z")
	requireLayout(t, text, "RESULT: VERIFIED. 150 receipts, signed by dev-00, dev-01, dev-02 and 47 more, are in log example.org/team. "+
		"No receipt was logged by the 52 trusted issuers since 3 March 2026 09:30 UTC.", "COVERS: 42 more issuers have logged nothing since 3 March 2026 09:30 UTC")

	if err := os.Remove(dir + "/day-44.jsonl"); err != nil {
		t.Fatal(err)
	}
	report, _ := m.shown(exitFailed, "verify", dir, "--complete=issuer --markdown")
	requireLayout(t, report, verify.MarkdownMarker, "**Not verified.** 3 receipts of dev-44 are missing", "- **Covers:** 0 of the 3 receipts that dev-44", "- **Covers:** 3 of the 3")
	above, _, _ := strings.Cut(report, "| Receipt |")
	if lines := strings.Count(above, "\n- "); lines > 15 {
		t.Errorf("%d lines come before the table:\n%s", lines, report)
	}
}
