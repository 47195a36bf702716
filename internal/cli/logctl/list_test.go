package logctl

import (
	"encoding/csv"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

// shown runs a command on a path under the team's trust file, and requires its exit code.
func (m *team) shown(code int, command, path, flags string) (stdout, stderr string) {
	m.t.Helper()
	m.refresh()
	got, stdout, stderr := m.logctl(append([]string{command, path, "--trust=" + m.trust}, strings.Fields(flags)...)...)
	if got != code {
		m.t.Fatalf("%s %s: exit code %d, want %d:\n%s%s", command, flags, got, code, stdout, stderr)
	}
	return strings.ReplaceAll(stdout, path+"/", ""), strings.ReplaceAll(stderr, path+"/", "")
}

func TestListHasARowForEachCallInTimeOrder(t *testing.T) {
	m := newTeam(t)
	m.calls("build", 1)
	m.at(3, "10:00:00").bundle("refund")
	m.at(3, "11:00:00").calls("build", 1)
	dir := m.handOver()
	const table = `
TIME (UTC)           TIME LOGGED          SIGNER   CHAIN  TOOL           OUTCOME   VERDICT
2026-03-03 09:00:10  2026-03-03 09:00:10  ci       build  read_file      success   VERIFIED
2026-03-03 10:00:00  2026-03-03 10:00:00  gateway  -      orders.refund  executed  VERIFIED
2026-03-03 11:00:00  2026-03-03 11:00:00  ci       build  read_file      success   VERIFIED
`
	for _, path := range []string{dir, m.pack(dir, "--trust="+m.trust)} {
		text, _ := m.shown(exitOK, "list", path, "")
		if !strings.HasPrefix(text, "RESULT: VERIFIED. 3 receipts, signed by ci and gateway, are in log example.org/team.\n") || !strings.HasSuffix(text, table) {
			t.Errorf("got:\n%s", text)
		}
	}

	text, stderr := m.shown(exitOK, "list", dir, "--csv")
	rows := errtest.Must(csv.NewReader(strings.NewReader(text)).ReadAll())
	want := [][]string{
		{"time", "timeLogged", "signer", "chain", "tool", "outcome", "verdict", "file", "sequence", "id", "problem"},
		{"2026-03-03T09:00:10.000Z", "2026-03-03T09:00:10.000Z", "ci", "build", "read_file", "success", "VERIFIED", "build.jsonl", "1", "", ""},
	}
	if len(rows) != 4 || !reflect.DeepEqual(rows[:2], want) || len(rows[2][9]) != 36 || !strings.HasPrefix(stderr, "RESULT: VERIFIED. 3 receipts") {
		t.Errorf("got:\n%s%s", text, stderr)
	}

	var list struct {
		OK    bool
		Calls []callRecord
	}
	text, _ = m.shown(exitOK, "list", dir, "--json")
	if err := json.Unmarshal([]byte(text), &list); err != nil || !list.OK || len(list.Calls) != 3 || !reflect.DeepEqual(list.Calls[0].columns(), want[1][:7]) {
		t.Errorf("got %v and:\n%s", err, text)
	}
	if _, stderr = m.shown(exitUnchecked, "list", dir, "--json --csv"); !strings.Contains(stderr, "cannot be combined") {
		t.Error(stderr)
	}
}

func TestListSaysThatReceiptsAreMissing(t *testing.T) {
	m := newBusyTeam(t)
	dir := m.handOver("deploy")
	for _, format := range []string{"", "--csv", "--json"} {
		if stdout, stderr := m.shown(exitFailed, "list", dir, fourthOfMarch+" "+format); !strings.Contains(stdout+stderr, "3 receipts of ci are missing") {
			t.Errorf("%s printed:\n%s%s", format, stdout, stderr)
		}
	}
}

func TestListShowsNothingOfAReceiptThatFailed(t *testing.T) {
	m := newTeam(t)
	m.bundle("refund")
	claims := chaintest.Set("credentialSubject.action.tool_name", "CLAIMED")
	dir, stranger := m.handOver(), chaintest.NewKey()
	forged := chaintest.JSONL(chaintest.New("CLAIMED-1", stranger).Add(2, claims).Receipts...)
	m.submit("forged.jsonl", forged, "--log-url", m.log.URL, "--issuer-key", stranger.Write(t, t.TempDir(), "stranger.pub"))
	write(t, dir, "forged.jsonl", forged)
	write(t, dir, "unlogged.jsonl", chaintest.JSONL(chaintest.New("CLAIMED-2", m.ci).Add(1, claims).Rotate(chaintest.NewKey()).Receipts...))
	write(t, dir, "cut.json", m.files["refund.json"][:900])
	write(t, dir, "README.md", []byte("text"))
	for format, phrases := range map[string][]string{
		"":       {"NOT VERIFIED  forged.jsonl, sequence 2  (failed: receipt signatures", "NO VERDICT    cut.json  (this agent-custody receipt is damaged"},
		"--csv":  {"\n,,,,,,NOT VERIFIED,unlogged.jsonl,1,,failed: log holds the leaf\n", "\n,,,,,,NO VERDICT,cut.json,"},
		"--json": {`"file": "forged.jsonl"`, `"file": "cut.json"`},
	} {
		stdout, stderr := m.shown(exitFailed, "list", dir, format)
		review{t: t}.requireText(stdout, append(phrases, "orders.refund")...)
		if strings.Contains(stdout+stderr, "CLAIMED") || !strings.Contains(stdout+stderr, "README.md") {
			t.Errorf("%s printed:\n%s%s", format, stdout, stderr)
		}
	}

	// With no issuer's key nothing fails, and nothing is known. A plain file has a row.
	m.submit("notes.txt", []byte("text"), "--log-url", m.log.URL)
	code, stdout, stderr := m.logctl("list", dir+"/forged.jsonl", dir+"/refund.json", dir+"/README.md", "--log-url", m.log.URL)
	if code != exitUnchecked || strings.Count(stdout, "PARTLY CHECKED  ") != 3 || !strings.Contains(stdout, "LOGGED          "+dir+"/README.md\n") ||
		strings.Contains(stdout+stderr, "CLAIMED") || strings.Contains(stdout, "orders.refund") {
		t.Errorf("exit code %d:\n%s%s", code, stdout, stderr)
	}
}

func TestListKeepsTextAsText(t *testing.T) {
	m := newTeam(t)
	chain := chaintest.New("@SUM(A1)", m.ci)
	chain.Time = m.clock.Now()
	for _, tool := range []string{"=1+1", "  +1", "\t-1", "＝1", "a\n\x1b[2J,\"=b", strings.Repeat("long", 100)} {
		chain.Add(1, chaintest.Set("credentialSubject.action.tool_name", tool))
	}
	m.submit("c.jsonl", chaintest.JSONL(chain.Receipts...), "--trust", m.logsWord)
	t.Chdir(t.TempDir())
	write(t, ".", "=c.jsonl", chaintest.JSONL(chain.Receipts...))
	text, _ := m.shown(exitOK, "list", "=c.jsonl", "--csv")
	rows := errtest.Must(csv.NewReader(strings.NewReader(text)).ReadAll())
	for i, tool := range []string{"'=1+1", "'  +1", `'\t-1`, "'＝1", `a\n\x1b[2J,"=b`} {
		if row := rows[i+1]; row[3] != "'@SUM(A1)" || row[4] != tool || row[7] != "'=c.jsonl" {
			t.Errorf("got %q, want the tool %q", row, tool)
		}
	}
	text, _ = m.shown(exitOK, "list", "=c.jsonl", "")
	if _, table, _ := strings.Cut(text, "TIME (UTC)"); strings.Count(table, "\n") != 7 || strings.ContainsAny(text, "\x1b\t") || !strings.Contains(table, "longl...  success") {
		t.Errorf("got:\n%s", text)
	}
}

func TestListNamesTheIssuerOfAKeyThatAnotherChainRotatedTo(t *testing.T) {
	m, next := newTeam(t), chaintest.NewKey()
	m.files["monday.jsonl"] = chaintest.JSONL(chaintest.New("monday", m.ci).Rotate(next).Receipts...)
	m.files["later.jsonl"] = chaintest.JSONL(chaintest.New("later", next).Add(2).Receipts...)
	m.submit("all.jsonl", slices.Concat(m.files["monday.jsonl"], m.files["later.jsonl"]), "--trust", m.logsWord)
	text, _ := m.shown(exitOK, "list", m.handOver(), "")
	if !strings.Contains(text, "3 receipts, signed by ci, are in") || strings.Count(text, "  ci      later ") != 2 {
		t.Errorf("got:\n%s", text)
	}
}

func TestWhyThereIsNoVerdictComesBeforeWhatPassed(t *testing.T) {
	m := newTeam(t)
	m.calls("build", 1)
	for _, command := range []string{"verify", "list"} {
		text, _ := m.shown(exitUnchecked, command, m.handOver(), "--since=2026-03-01 --until=2026-04-01")
		if !strings.HasPrefix(text, "NO VERDICT. The check could not be finished.\n\nERROR           the set cannot be shown to be complete: --until, 1 April") {
			t.Errorf("%s:\n%s", command, text)
		}
	}
}
