package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

const tenancyAdminToken = "the-admin-token"

// tenancy is a running log that has an admin token, in $ADMIN.
type tenancy struct {
	*workspace
	command string
	log     *process
}

func newTenancy(w *workspace, flags string) *tenancy {
	w.env = append(w.env, "ADMIN="+tenancyAdminToken)
	n := &tenancy{workspace: w, command: "logd --data d --admin-token-env ADMIN " + flags}
	n.log = w.serve("%s", n.command)
	return n
}

// onBothStores runs a test on a data directory and on PostgreSQL.
func onBothStores(t *testing.T, flags string, test func(*testing.T, *tenancy)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) { test(t, newTenancy(newWorkspace(t), flags)) })
	t.Run("PostgreSQL", func(t *testing.T) {
		w := newWorkspace(t)
		w.env = append(w.env, "DB="+pgtest.Start(t).URL())
		test(t, newTenancy(w, flags+" --db-env DB"))
	})
}

func (n *tenancy) restart() {
	n.log.stop()
	n.log = n.serve("%s --listen %s", n.command, n.log.address())
}

func (n *tenancy) admin(command string, code int, words ...string) string {
	n.t.Helper()
	return n.run("logctl admin "+command+" --token-env ADMIN --log-url "+n.log.url, code, words...)
}

// enrol adds a tenant, and returns a token that is also in the variable of the tenant's name.
func (n *tenancy) enrol(name string) string {
	n.t.Helper()
	n.admin("add "+name, 0)
	lines := strings.Fields(n.admin("mint "+name, 0))
	token := lines[len(lines)-1]
	n.env = append(n.env, name+"="+token)
	return token
}

type reply struct {
	t      *testing.T
	asked  string
	status int
	header http.Header
	body   string
}

// ask sends a request such as "GET /head". headers are names and values in turn.
func (n *tenancy) ask(request, token, body string, headers ...string) reply {
	n.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(context.Background(), method, n.log.url+path, strings.NewReader(body))
	check(n.t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := httpClient.Do(req)
	check(n.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(n.t, err)
	return reply{n.t, request, resp.StatusCode, resp.Header, string(text)}
}

func (n *tenancy) appendTo(name, token, leaf string) reply {
	n.t.Helper()
	return n.ask("POST /t/"+name+"/append", token, fmt.Sprintf(`{"leaf":%q}`, leaf))
}

func (r reply) want(status int, words ...string) reply {
	r.t.Helper()
	for _, word := range append(words, "") {
		if r.status != status || !strings.Contains(r.body, word) {
			r.t.Fatalf("%s: got %d %.2000s, want %d with %q", r.asked, r.status, r.body, status, word)
		}
	}
	return r
}

func decoded[Body any](r reply) (body Body) {
	r.t.Helper()
	check(r.t, json.Unmarshal([]byte(r.want(http.StatusOK).body), &body))
	return body
}
