package logctl

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/packtest"
	"github.com/receiptlog/receiptlog/verify"
)

// packed requires an exit code and phrases, and returns the pack with the content of its files by their base names.
func (m *team) packed(dir, flags string, wantCode int, phrases ...string) (path string, files map[string]string) {
	m.t.Helper()
	path, files = filepath.Join(m.t.TempDir(), "audit.pack"), map[string]string{}
	m.refresh()
	code, stdout, stderr := m.logctl(slices.Concat([]string{"pack", dir, "--out", path}, strings.Fields(flags))...)
	if code != wantCode || slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(stdout+stderr, phrase) }) {
		m.t.Fatalf("%s: got exit code %d, want %d and %q:\n%s%s", flags, code, wantCode, phrases, stdout, stderr)
	}
	content, err := os.ReadFile(path)
	if written := err == nil; written == strings.Contains(stderr, "no pack was written") {
		m.t.Fatalf("%v:\n%s%s", err, stdout, stderr)
	} else if written {
		for _, entry := range packtest.Unpack(m.t, content) {
			if strings.HasPrefix(entry.Name, "files/") {
				files[filepath.Base(entry.Name)] = string(entry.Content)
			}
		}
	}
	return path, files
}

// positionsIn returns which receipts of a chain are anywhere in the files.
func positionsIn(files map[string]string, chain *chaintest.Chain) (positions []int) {
	for i, r := range chain.Receipts {
		for _, content := range files {
			if strings.Contains(content, string(bytes.TrimSpace(chaintest.JSONL(r)))) {
				positions = append(positions, i+1)
			}
		}
	}
	return positions
}

func (m *team) wantPacked(files map[string]string, names string, positions map[string][]int) {
	m.t.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(files)), " "); got != names {
		m.t.Errorf("the pack has %q, want %q", got, names)
	}
	for id, chain := range m.chains {
		if got := positionsIn(files, chain); !slices.Equal(got, positions[id]) {
			m.t.Errorf("the pack has receipts %v of %s, want %v", got, id, positions[id])
		}
	}
}

func (m *team) periodOf(path, flags string) (period any) {
	m.t.Helper()
	_, stdout, stderr := m.logctl(slices.Concat([]string{"verify", path, "--json"}, strings.Fields(flags))...)
	_, rest, found := strings.Cut(stdout, `"period":`)
	if err := json.NewDecoder(strings.NewReader(rest)).Decode(&period); err != nil || !found {
		m.t.Fatalf("no period in:\n%s%s", stdout, stderr)
	}
	return period
}

func TestAPeriodsPackHoldsItsReceiptsAndNoOthers(t *testing.T) {
	m := newBusyTeam(t)
	m.calls("deploy", 2)
	m.calls("thursday", 1)
	m.bundle("later")
	m.files["deploy.jsonl"] = chaintest.JSONL(m.chains["deploy"].Add(1).Receipts...) // which is not logged
	m.at(6, "12:00:00")
	store := m.handOver("build")
	chaintest.WriteDatabase(t, store, "build.db", m.chains["build"].Receipts...)
	for _, trust := range []string{"--trust=" + m.trust + " ", "--trust=" + m.logsWord + " "} {
		path, files := m.packed(store, trust+fourthOfMarch, exitOK, "4 files", "picked 7 of 16 receipts\n", "left out 1 receipt that the log does not hold")
		m.wantPacked(files, "build.db.jsonl deploy.jsonl lookup.json refund.json", map[string][]int{"build": {4, 5}, "deploy": {1, 2, 3}})
		m.expectOf(path, trust+fourthOfMarch, verify.Verified)
		m.expectOf(path, trust+"--since=2026-03-04 --max-age=1h", verify.NotVerified, "3 receipts of ci are missing")
		if offline, online := m.periodOf(path, trust+fourthOfMarch), m.periodOf(store, trust+fourthOfMarch); !reflect.DeepEqual(offline, online) {
			t.Errorf("the pack bounds the period by %v, and the log by %v", offline, online)
		}

		_, files = m.packed(store, trust+"--until=2026-03-04", exitOK, "picked 4 of 16 receipts\n")
		m.wantPacked(files, "build.db.jsonl tuesday.json", map[string][]int{"build": {1, 2, 3}})
		_, files = m.packed(store, trust+"--since=2026-03-05", exitOK, "picked 4 of 16 receipts\n")
		m.wantPacked(files, "deploy.jsonl later.json thursday.jsonl", map[string][]int{"deploy": {4, 5}, "thursday": {1}})
		_, files = m.packed(store, trust+"--since=2026-02-01 --until=2026-03-01", exitOK, "0 files", "picked 0 of 16 receipts\n")
		m.wantPacked(files, "", nil)
		m.packed(store, trust+"--complete=issuer --until=2026-03-01", exitOK, "picked 0 of 16 receipts\n")
		m.packed(t.TempDir(), trust+"--since=2026-02-01 --until=2026-03-01", exitOK, "picked 0 of 0 receipts\n")
	}
}

func TestAPeriodsPackHoldsItsMargin(t *testing.T) {
	m := newTeam(t)
	for _, clock := range []string{"09:58:00", "10:00:05", "10:00:20", "10:00:40", "10:02:00"} {
		m.at(4, clock).calls("deploy", 1)
	}
	flags := "--trust=" + m.trust + " --since=2026-03-04T10:00:00Z --until=2026-03-04T10:00:30Z"
	_, files := m.packed(m.handOver(), flags, exitOK, "picked 3 of 5 receipts, with 2 that the signed heads put neither")
	m.wantPacked(files, "deploy.jsonl", map[string][]int{"deploy": {2, 3, 4}})
}

func TestAPeriodsPackHoldsWhatWasEnteredInItLate(t *testing.T) {
	m := newTeam(t)
	m.gateway.Now = m.clock.Now()
	m.files["old.json"] = m.gateway.SDKReceipt().JSON()
	m.submit("old.json", m.files["old.json"], "--log-url", m.log.URL)
	m.at(4, "09:00:00").submit("old.json", m.files["old.json"], "--trust", m.logsWord)
	m.at(5, "09:00:00")
	_, files := m.packed(m.handOver(), "--trust="+m.trust+" "+fourthOfMarch, exitOK, "picked 1 of 1 receipt\n", string(verify.PartlyChecked))
	m.wantPacked(files, "old.json", nil)
}

func TestAPeriodsPackHoldsTheRotationsThatItNeeds(t *testing.T) {
	m := newTeam(t)
	next := chaintest.NewKey()
	m.calls("build", 2)
	m.chains["build"].Rotate(next)
	m.calls("build", 2)
	m.at(4, "09:00:00").calls("build", 2)
	m.at(5, "09:00:00").chains["build"].Rotate(chaintest.NewKey())
	m.calls("build", 1)
	m.at(6, "09:00:00")
	first, second := " --issuer-key="+m.ci.Write(t, m.keys, "first.pub"), " --issuer-key="+next.Write(t, m.keys, "second.pub")
	rotated := next.Write(t, m.keys, "rotated.pub")
	m.ci.WriteRotated(t, rotated)
	const early = "--since=2026-03-03 --until=2026-03-04"
	for flags, want := range map[string][]int{
		fourthOfMarch + first:                      {3, 6, 7},
		fourthOfMarch + first + second:             {6, 7},
		"--since=2026-03-05" + first:               {3, 8, 9},
		"--since=2026-03-05T12:00:00Z" + first:     {3, 8},
		early + " --issuer-key=" + rotated:         {1, 2, 3, 4, 5},
		fourthOfMarch + " --issuer-key=" + rotated: {6, 7},
	} {
		_, files := m.packed(m.handOver(), "--log-url="+m.log.URL+" "+flags, exitOK)
		m.wantPacked(files, "build.jsonl", map[string][]int{"build": want})
	}
}

func TestAnEarlierKeyIsTiedToItsSuccessorByTwoLaterReceipts(t *testing.T) {
	m := newTeam(t)
	next := chaintest.NewKey()
	m.at(4, "09:00:00").calls("build", 2)
	m.at(5, "09:00:00").calls("build", 1)
	m.chains["build"].Rotate(next)
	m.calls("build", 2)
	key := next.Write(t, m.keys, "rotated.pub")
	m.ci.WriteRotated(t, key)
	flags := "--log-url=" + m.log.URL + " --issuer-key=" + key + " "
	_, files := m.packed(m.handOver(), flags+fourthOfMarch, exitOK, "picked 4 of 6 receipts, with 2 from outside the period")
	m.wantPacked(files, "build.jsonl", map[string][]int{"build": {1, 2, 4, 5}})
	m.packed(m.handOver(), flags+"--until=2026-03-05", exitUnchecked, "trust that key too")
}

func TestNoPackIsWrittenForAPeriodWithoutBounds(t *testing.T) {
	m := newBusyTeam(t)
	m.packed(m.handOver(), "--trust="+m.trust+" --since=2026-03-05 --until=2026-03-04", exitUnchecked, "no pack was written", "the period is empty")
	m.packed(m.handOver(), "--log-url="+m.log.URL+" "+fourthOfMarch, exitUnchecked, "no pack was written", "--issuer-key")

	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/heads" {
			http.NotFound(w, r)
		} else {
			m.log.Handler.ServeHTTP(w, r)
		}
	}))
	defer older.Close()
	m.packed(m.handOver(), "--trust="+m.trust+" --log-url="+older.URL+" "+fourthOfMarch, exitUnchecked, "no pack was written", "its operator must upgrade it")

	// This witness has never seen the log.
	trust := strings.Replace(string(errtest.Must(os.ReadFile(m.logsWord))), "quorum none\n", "witness w "+errtest.Must(chaintest.NewKey().Public().WitnessKey("w")).String()+"\nquorum w\n", 1)
	m.packed(m.handOver(), "--trust="+write(t, m.keys, "absent.trust", []byte(trust))+" "+fourthOfMarch, exitUnchecked, "no pack was written", "no quorum has cosigned the log since 2026-03-04")
}
