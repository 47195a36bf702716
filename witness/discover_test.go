package witness

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func (s signer) listed(qpd int) string {
	return fmt.Sprintf("vkey %s\nqpd %d\ncontact the log's operator\n\n", s.vkey(), qpd)
}

const listStart = "# a list\nlogs/v0\n\n"

func TestThePublicListIsRead(t *testing.T) {
	t.Parallel()
	f := start(t, Config{Logs: Logs{Lists: []string{vectors.Path(t, "others/log-list.1")}}})
	if log := f.logs.find(originHash("vindex.gopherwatch.org")); len(f.logs.all()) != 9 || log == nil || log.state.Load().QPD != 288 {
		t.Errorf("%d logs were added", len(f.logs.all()))
	}
}

func TestAListOnlyEverAdds(t *testing.T) {
	t.Parallel()
	known, first, second, impostor := newSigner("known"), newSigner("first"), newSigner("second"), newSigner("first")
	path := filepath.Join(t.TempDir(), "a list.txt")
	save := func(text string) { check(t, os.WriteFile(path, []byte(text), 0o600)) }
	save(listStart + first.listed(86400) + newSigner("known").listed(1))
	f := start(t, Config{Logs: Logs{VerifierKeys: []string{known.vkey()}, Lists: []string{path}}})
	f.push(200, first.request(0, honest(1)))
	f.push(403, impostor.request(1, honest(2)))
	for size := range 3 {
		f.push(200, known.request(size, honest(size+1)))
	}

	save(listStart + second.listed(10) + "vkey mistyped\n")
	eventually(t, "the bad list is reported", func() bool { return f.logged.count("adds nothing") == 1 })
	f.push(404, second.request(0, honest(1)))
	save(listStart + impostor.listed(1) + second.listed(10))
	eventually(t, "the list has been read", func() bool { return f.logs.find(originHash("second")) != nil })
	check(t, os.Remove(path))
	f = f.restart(Logs{})
	f.push(403, impostor.request(1, honest(2)))
	f.push(200, first.request(1, honest(2)))
	f.push(200, second.request(0, honest(1)))
}

func serveList(t *testing.T, text string) Logs {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }))
	t.Cleanup(server.Close)
	return Logs{Lists: []string{server.URL + "/lists/all.1"}}
}

func TestAListedLogIsHeldToItsRequestsForADay(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: serveList(t, listStart+log.listed(4))}).restart(Logs{})
	for range 10 {
		f.push(403, newSigner(origin).request(0, honest(1))) // these are not the log's
	}
	for size := range 4 {
		f.push(200, log.request(size, honest(size+1)))
	}
	answer := f.do(wire.AddCheckpointPath, log.request(4, honest(5)))
	if header := answer.Header(); answer.Code != 429 || header.Get("Retry-After") != "21601" || header.Get(wire.PaceHeader) != "21600000" {
		t.Fatalf("%d, %v", answer.Code, header)
	}

	// Replays use up nothing that the log needs to grow.
	f.skew.Store(int64(6*time.Hour + time.Second))
	f.push(200, log.request(4, honest(4)))
	f.push(429, log.request(4, honest(4)))
	f.push(200, log.request(4, honest(5)))
	f.push(429, log.request(5, honest(6)))
	f.push(409, log.request(4, honest(4))) // a restored log must hear of this at any rate
	f.restart(log.logs()).push(200, log.request(5, honest(6)))
}

func TestListsAsPeopleSaveThemAndBadOnes(t *testing.T) {
	t.Parallel()
	log := newSigner("name")
	vkey := "vkey " + log.vkey() + "\n"
	logs, err := parseLogList("\ufeff  logs/v0 \r\n\r\n\tVKEY\t" + log.vkey() + "\r\n # why\r\norigin an origin\r\nqpd 2147483647\r\ncontact a (at) b")
	if err != nil || len(logs) != 1 || logs[0].origin != "an origin" || logs[0].qpd != 1<<31-1 {
		t.Errorf("got %+v, %v", logs, err)
	}
	for text, words := range map[string]string{
		"":                                         `"logs/v0" is due`,
		"<html>":                                   `line 1: a line "logs/v0"`,
		"logs/v1\n":                                `line 1: a line "logs/v0"`,
		log.listed(1):                              `line 1: a line "logs/v0"`,
		listStart + vkey:                           `"qpd" is due`,
		listStart + vkey + "qpd 1\n":               `"contact" is due`,
		listStart + vkey + "qpd 1\ncontact\n":      `line 6: a line "contact"`,
		listStart + vkey + "contact c\nqpd 1\n":    `line 5: a line "qpd"`,
		listStart + vkey + "qpd 1\norigin o\n":     `line 6: a line "contact"`,
		listStart + vkey + "qpd 0\ncontact c":      "from 1 to",
		listStart + log.listed(1) + log.listed(2):  "listed twice",
		listStart + vkey + "qpd 01\ncontact c":     "from 1 to",
		listStart + vkey + "qpd +1\ncontact c":     "from 1 to",
		listStart + vkey + "qpd 2147483648\n":      "from 1 to",
		listStart + log.listed(1) + "logs/v0\n":    `line 8: a line "vkey"`,
		listStart + "vkey name+00000000+AAAA\nqpd": "not a verifier key",
	} {
		if logs, err := parseLogList(text); logs != nil || err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
	for _, source := range []string{"http://lists.example.org/1", "https://lists.example.org/1?token=secret", filepath.Join(t.TempDir(), "mistyped")} {
		if err := (Logs{Lists: []string{source}}).Check(); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", source, err)
		}
	}
}

func FuzzParseLogList(f *testing.F) {
	f.Add(listStart + newSigner(origin).listed(24) + strings.Replace(newSigner("x").listed(1), "qpd", "origin y z\nqpd", 1))
	f.Fuzz(func(t *testing.T, text string) {
		logs, err := parseLogList(text)
		for _, log := range logs {
			if err != nil || log.origin == "" || strings.Contains(log.origin, "\n") || log.qpd < 1 || !log.key.isEd25519() {
				t.Fatalf("got %+v, %v", log, err)
			}
		}
	})
}

func TestAnUnchangedTreeCostsNoWrite(t *testing.T) {
	t.Parallel()
	log := newSigner(origin)
	f := start(t, Config{Logs: log.logs()})
	request := log.request(3, honest(3))
	f.push(200, log.request(0, honest(3)))
	stored := must(os.ReadFile(filepath.Join(f.config.Dir, FileName)))
	f.skew.Store(int64(10 * time.Minute))
	later := f.push(200, request)
	if string(must(os.ReadFile(filepath.Join(f.config.Dir, FileName)))) != string(stored) {
		t.Error("the database was written")
	}
	if again := f.restart(Logs{}).push(200, request); again != later {
		t.Errorf("after a restart its time went from %v to %v", later.Time, again.Time)
	}
}
