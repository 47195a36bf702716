package e2e

import (
	"net/http"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

func TestANodeThatCannotReadTheRegisterTrustsNoToken(t *testing.T) {
	w, url := newWorkspace(t), pgtest.Start(t).URL()
	w.env = append(w.env, "DB="+url)
	n := newTenancy(w, "--db-env DB")
	token := n.enrol("acme")
	n.appendTo("acme", token, "a").want(200)

	// A later release's entry, behind which a revocation would go unseen.
	db, err := pgx.Connect(t.Context(), url)
	check(t, err)
	defer db.Close(t.Context())
	_, err = db.Exec(t.Context(), `INSERT INTO receiptlog.records (log, kind, key, value)
		SELECT log, kind, key + 1, convert_to(format('{"version":2,"id":%s}', key + 1), 'UTF8')
		FROM receiptlog.records WHERE kind = 'admin' ORDER BY key DESC LIMIT 1`)
	check(t, err)
	eventually(t, "the token is refused", func() bool { return n.appendTo("acme", token, "a").status == http.StatusServiceUnavailable })
	n.log.await("upgrade this one")
	n.ask("GET /t/acme/root", "", "").want(200, `"treeSize":1`)
}

func TestANodeThatIsToldOfARotationLateFollowsIt(t *testing.T) {
	w := newWorkspace(t)
	w.env = append(w.env, "DB="+pgtest.Start(t).URL())
	w.run("logctl keygen --dir . --name old", 0)
	w.run("logctl keygen --dir . --name new", 0)
	first := newTenancy(w, "--db-env DB --key old.key --init")
	late := &tenancy{workspace: w, log: w.serve("logd --data late --db-env DB --key old.key")}
	token := first.enrol("acme")
	late.appendTo("acme", token, "a").want(200)
	w.run("logd rotate --data d --key new.key --overlap 0", 0)
	first.log.await("destroy the retired key")
	late.appendTo("acme", token, "b").want(503)

	w.run("logd rotate --data late --key new.key --overlap 0", 0)
	late.log.await("destroy the retired key")
	late.appendTo("acme", token, "b").want(200, `"leafIndex":1`)
	late.ask("GET /ready", "", "").want(200)
}

func TestLargeLimitsAreWrittenInFull(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	n.admin("plan default --rate 2000000 --quota 30000000", 0, " 2000000 ", " 30000000 ")
}

func TestALostTenantIsNotCountedAsEmpty(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	n.appendTo("lost", n.enrol("lost"), "a").want(200)
	n.restart()
	check(t, os.RemoveAll(n.path("d/tenants/lost")))
	n.admin("usage", 2, "tenant lost could not be counted: its store is missing")
}

func TestTenantsHandOverAfterAStartWithTheNewKey(t *testing.T) {
	n := newTenancy(newWorkspace(t), "")
	token := n.enrol("acme")
	n.appendTo("acme", token, "a").want(200)
	n.restart()
	// Out of reach, the tenant is still to hand over when logd ends.
	check(t, os.Rename(n.path("d/tenants/acme"), n.path("away")))
	n.run("logctl keygen --dir keys --name new", 0)
	n.run("logd rotate --data d --key keys/new.key --overlap 0", 0)
	n.log.await("tenant acme has not handed over")
	n.log.stop()
	check(t, os.RemoveAll(n.path("d/tenants/acme")))
	check(t, os.Rename(n.path("away"), n.path("d/tenants/acme")))

	n.log = n.serve("%s --key keys/new.key", n.command)
	n.appendTo("acme", token, "b").want(200)
	eventually(t, "the rotation ends", func() bool { return !n.has("d/rotation.json") })
}
