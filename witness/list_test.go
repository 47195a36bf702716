package witness

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
)

func TestLogsAreAddedAtOnceAndNeverForgotten(t *testing.T) {
	t.Parallel()
	f := start(t, Config{})
	logs := make([]signer, 8)
	var adding sync.WaitGroup
	for i := range logs {
		logs[i] = newSigner(fmt.Sprint(origin, i))
		f.push(404, logs[i].request(0, honest(3)))
		adding.Go(func() {
			if err := Add(f.config.Dir, logs[i].logs()); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
	for _, log := range logs {
		f.push(200, log.request(0, honest(3)))
	}
	check(t, os.Remove(filepath.Join(f.config.Dir, listName)))
	f = f.restart(Logs{})
	for _, log := range logs {
		f.push(200, log.request(3, honest(4)))
	}
}

func TestTheListAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	first, second, third := newSigner("first"), newSigner("second"), newSigner("third")
	f := start(t, Config{})
	path := filepath.Join(f.config.Dir, listName)
	check(t, os.WriteFile(path, []byte("\ufeff# mine\r\n\r\n  VKey\t"+first.vkey()+" "), 0o600))
	f.push(200, first.request(0, honest(1)))
	check(t, Add(f.config.Dir, Logs{VerifierKeys: []string{first.vkey(), second.vkey(), second.vkey()}}))
	text := string(must(os.ReadFile(path)))
	if strings.Count(text, first.vkey()) != 1 || strings.Count(text, second.vkey()) != 1 || !strings.HasPrefix(text, "# mine") {
		t.Errorf("the list is %q", text)
	}

	check(t, os.WriteFile(path, []byte("# mine\nvkey mistyped\nvkey "+third.vkey()), 0o600))
	f.push(200, third.request(0, honest(1)))
	eventually(t, "the bad line is reported", func() bool { return f.logged.count("logs.txt, line 2") > 0 })
	check(t, f.Close())
	if _, err := Open(f.config); err == nil || !strings.Contains(err.Error(), "logs.txt, line 2") {
		t.Errorf("a start gave %v", err)
	}
}

func TestEntriesThatAreRefused(t *testing.T) {
	t.Parallel()
	f, vkey := start(t, Config{}), newSigner(origin).vkey()
	for _, logs := range []Logs{
		{VerifierKeys: []string{""}},
		{VerifierKeys: []string{vkey[:len(vkey)-4]}},
		{VerifierKeys: []string{vkey + " origin\nurl http://log.invalid"}},
		{VerifierKeys: []string{vkey + " # a comment"}},
		{VerifierKeys: []string{vkey + " an\u00a0origin"}},
		{VerifierKeys: []string{"PRIVATE+KEY+name+12345678+secret"}},
		{URLs: []string{"log.invalid"}},
		{URLs: []string{"ftp://log.invalid"}},
		{URLs: []string{"https://user:secret@log.invalid"}},
		{URLs: []string{"https://log.invalid/?token=secret"}},
	} {
		if err := Add(f.config.Dir, logs); err == nil || strings.Contains(err.Error(), "+secret") || strings.Contains(err.Error(), ":secret") {
			t.Errorf("%v gave %v", logs, err)
		}
	}
	if err := Add(t.TempDir(), Logs{VerifierKeys: []string{vkey}}); err == nil {
		t.Error("a log was added where there is no witness")
	}
	itself := signer{origin, []*checkpoint.PrivateKey{f.config.Key}}
	check(t, Add(f.config.Dir, itself.logs()))
	f.push(404, itself.request(0, honest(1)))
}

func TestAListPastALimitChangesNothing(t *testing.T) {
	t.Parallel()
	var full Logs
	for range maxKeysPerLog {
		full.VerifierKeys = append(full.VerifierKeys, newSigner(origin).vkey())
	}
	list, extra, other := "vkey "+strings.Join(full.VerifierKeys, "\nvkey ")+"\n", newSigner(origin), newSigner("other")
	if entries, err := parseList(list + list); err != nil || len(entries) != maxKeysPerLog {
		t.Errorf("a full list, twice over, gave %d entries: %v", len(entries), err)
	}

	noLog := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(noLog.Close)
	f := start(t, Config{Logs: Logs{URLs: []string{noLog.URL}}})
	path := filepath.Join(f.config.Dir, listName)
	before := string(must(os.ReadFile(path)))
	full.VerifierKeys = append(full.VerifierKeys, extra.vkey())
	if err := Add(f.config.Dir, full); !errors.Is(err, errListTooLong) || string(must(os.ReadFile(path))) != before {
		t.Errorf("adding too many keys gave %v", err)
	}

	check(t, disk.WriteFile(path, []byte("vkey "+other.vkey()+"\n"+list+"vkey "+extra.vkey()), 0o600))
	f.push(404, other.request(0, honest(1)))
	eventually(t, "the limit is reported", func() bool { return f.logged.count("line 130: the list is too long") > 0 })
	f.list.mu.Lock()
	defer f.list.mu.Unlock()
	if len(f.list.pollers) != 1 {
		t.Error("the polling was stopped")
	}
}

// The list does not show the logs whose lines were deleted, or that a URL brought.
func TestAFullWitnessTakesNoMoreLogs(t *testing.T) {
	t.Parallel()
	f, key := start(t, Config{}), must(parseVerifierKey(newSigner(origin).vkey()))
	for i := range maxLogs - 1 {
		f.logs.insert(newState(fmt.Sprint("log", i), key))
	}
	check(t, f.trustKey("last", key))
	if err := f.trustKey("one more", key); err == nil || !strings.Contains(err.Error(), "10000 logs") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseList(f *testing.F) {
	f.Add("# logs\nvkey " + newSigner(origin).vkey() + " an origin\r\nURL https://Log.example.com/t/acme//\n")
	f.Fuzz(func(t *testing.T, text string) {
		entries, _ := parseList(text)
		for _, e := range entries {
			if again, err := parseList(e.String()); err != nil || len(again) != 1 || again[0].String() != e.String() {
				t.Fatalf("%q is read back as %v (%v)", e, again, err)
			}
		}
	})
}
