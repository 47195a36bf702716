package logctl

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// serveMinimal serves log with only the routes that agent-custody's own log has.
func serveMinimal(t *testing.T, log *custodytest.Log) string {
	var lock sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lock.Lock()
		defer lock.Unlock()
		answer := custodytest.Object{}
		switch r.URL.Path {
		case wire.KeyDocumentPath:
			answer["keys"] = []wire.PublishedKey{{KeyID: log.Key.Public().ID(), PublicKey: log.Key.Public()}}
		case "/head":
			answer["treeHead"] = errtest.Must(log.Key.SignTreeHead(checkpoint.Head{LogID: log.ID, Tree: log.Leaves.Tree()}))
		case "/append":
			var entry wire.Entry
			_ = json.NewDecoder(r.Body).Decode(&entry) // the client would refuse a proof for another leaf
			answer["treeHead"], answer["inclusion"] = log.Append(entry.LeafHash)
		case "/consistency":
			from, _ := strconv.Atoi(r.FormValue("old"))
			to, _ := strconv.Atoi(r.FormValue("new"))
			answer = custodytest.Object{"oldSize": from, "newSize": to, "hashes": log.Leaves[:to].Consistency(from)}
		default:
			w.WriteHeader(http.StatusNotFound)
			answer["error"] = "not found"
		}
		_ = json.NewEncoder(w).Encode(answer)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAgentCustodysOwnLog(t *testing.T) {
	for _, logID := range []string{"theirs", ""} {
		t.Setenv("XDG_STATE_HOME", t.TempDir())
		dir, issuer := t.TempDir(), custodytest.NewIssuer()
		key := write(t, dir, "issuer.pub", issuer.Key.Public().PEM())
		local := issuer.SDKReceipt().Write(t, dir)
		log := &custodytest.Log{Key: checkpoint.GenerateKey(), ID: logID}
		issuer.Append = log.Append
		first, second := issuer.SDKReceipt().Write(t, dir), issuer.SDKReceipt().Write(t, dir)
		issuer.Append = (&custodytest.Log{Key: log.Key, ID: "another-tenant"}).Append
		foreign := issuer.SDKReceipt().Write(t, dir)
		url := serveMinimal(t, log)

		for _, c := range []struct {
			args []string
			code int
			says string
		}{
			{[]string{"submit", local, "--proofs", t.TempDir()}, 2, "leave out --proofs"},
			{[]string{"submit", local}, 0, "(leaf 2)"},
			{[]string{"submit", local, "--issuer-key", key}, 0, "note: this log keeps no trails"},
			{[]string{"verify", first, second, "--issuer-key", key}, 0, "RESULT: VERIFIED"},
			{[]string{"verify", first, second, "--issuer-key", key, "--as-of-event"}, 0, "RESULT: VERIFIED"},
			{[]string{"verify", first, "--issuer-key", key, "--scan"}, 0, "this kind of log has no slots"},
			{[]string{"verify", foreign, "--issuer-key", key}, 1, "another-tenant"},
			{[]string{"verify", local, "--issuer-key", key, "--allow-partial"}, 2, "none can be fetched"},
			{[]string{"audit", "--older", first, "--newer", second}, 0, "RESULT: NEWER LOG EXTENDS OLDER LOG"},
		} {
			code, stdout, stderr := logctl(t, append(c.args, "--log-url", url)...)
			if code != c.code || !strings.Contains(stdout+stderr, c.says) {
				t.Errorf("log %q, %q: exit code %d, want %d and %q:\n%s%s", logID, c.args, code, c.code, c.says, stdout, stderr)
			}
		}
	}
}

func TestMonitoringAgentCustodysOwnLog(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	key := checkpoint.GenerateKey()
	for _, c := range []struct {
		leaves naivetree.Leaves
		flags  []string
		code   int
		says   string
	}{
		{naivetree.Range(0, 3), nil, 0, "leaves: NOT CHECKED"},
		{naivetree.Range(0, 7), nil, 0, "consistent at size 7"},
		{naivetree.Range(0, 7), []string{"--mirror", t.TempDir()}, 2, "no tiles to mirror"},
		{naivetree.Range(1, 10), nil, 1, "two histories"},
		{naivetree.Range(0, 5), nil, 1, "has shrunk"},
	} {
		url := serveMinimal(t, &custodytest.Log{Key: key, ID: "theirs", Leaves: c.leaves})
		code, stdout, stderr := logctl(t, append([]string{"monitor", "--once", "--log-url", url}, c.flags...)...)
		if code != c.code || !strings.Contains(stdout+stderr, c.says) {
			t.Errorf("exit code %d, want %d and %q:\n%s%s", code, c.code, c.says, stdout, stderr)
		}
	}
}
