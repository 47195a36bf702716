package e2e

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
)

var systemdUnits = []string{"receiptlog.service", "receiptlog-witness.service"}

func TestSystemdAcceptsTheUnits(t *testing.T) {
	analyze := programOrSkip(t, "systemd-analyze")
	w := newWorkspace(t)
	for _, name := range systemdUnits {
		w.write(name, []byte(shippedFile(t, "deploy/"+name, "/usr/local/bin/logd", programOrSkip(t, "logd"))))
		check(t, os.Chmod(w.path(name), 0o644))
		// A misspelt setting is only a warning, which names the file.
		if said := w.run(analyze+" verify --man=no "+w.path(name), 0); strings.Contains(said, name) {
			t.Error(said)
		}
		// An exposure of 2.0 or less, on systemd's scale from 0 to 10.
		w.run(analyze+" security --offline=true --threshold=20 "+w.path(name), 0)
	}
}

const followerUnit = "receiptlog-follow.service"

func TestSystemdAcceptsTheUserUnit(t *testing.T) {
	analyze := programOrSkip(t, "systemd-analyze")
	w := newWorkspace(t)
	w.env = append(w.env, "XDG_RUNTIME_DIR="+t.TempDir())
	w.write(followerUnit, []byte(shippedFile(t, "deploy/"+followerUnit, "/usr/local/bin/logctl", programOrSkip(t, "logctl"))))
	check(t, os.Chmod(w.path(followerUnit), 0o644))
	if said := w.run(analyze+" --user verify --man=no "+w.path(followerUnit), 0); strings.Contains(said, followerUnit) {
		t.Error(said)
	}
}

// The unit's command follows Obsigna's files through a rotation, which its first token does not cover.
func TestSystemdFollowerOutlastsARotation(t *testing.T) {
	const data = ".local/share/agent-receipts/"
	n, old, next := newTenancy(newWorkspace(t), ""), chaintest.NewKey(), chaintest.NewKey()
	check(t, os.MkdirAll(n.path(data), 0o700))
	check(t, os.Mkdir(n.path("receiptlog"), 0o700))
	keyFile := old.Write(t, n.path(data), "signing.key.pub")
	n.run("logctl trust --out receiptlog/log.trust --log-url "+n.log.url, 0)
	unit := shippedFile(t, "deploy/"+followerUnit, "/usr/local/bin/", "", "%h", n.dir, "%E", n.dir, ":8789", ":0")
	start := func(tokenFlags string) *process {
		n.env = append(n.env, "LOG_TOKEN="+n.mint("default --issuer-key "+keyFile+tokenFlags))
		follower := n.spawn("%s", os.Expand(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unit)[1], func(name string) string {
			return regexp.MustCompile(`(?m)^Environment=.*\b` + name + `=([^"\s]+)`).FindStringSubmatch(unit)[1]
		}))
		follower.url = follower.await(`(?s)/ready at (\S+).*following`)
		return follower
	}
	follower := start("")
	follower.wantRefusal("/ready", "", http.StatusServiceUnavailable, "does not exist")
	day, db := chaintest.New("day", old).Add(2).Close("interrupted"), chaintest.OpenDatabase(t, n.path(data+"receipts.db"))
	db.Append(t, day.Receipts...)
	follower.await("sequence 1 to 3")

	archived := old.WriteRotated(t, keyFile)
	check(t, os.Rename(next.Write(t, n.dir, "next.pub"), keyFile))
	db.Append(t, day.Rotate(next).Add(1).Receipts[3:]...)
	follower.await("nothing follows a terminal receipt.*does not let this token.*1 receipt is NOT LOGGED")
	eventually(t, "the metrics show it", func() bool { return strings.Contains(follower.mustFetch("/metrics", ""), "unlogged_receipts 1\n") })
	follower.wantRefusal("/ready", "", http.StatusServiceUnavailable, "this token")
	follower.terminate(1, "which is trusted too")

	follower = start(" --issuer-key " + archived)
	follower.mustFetch("/ready", "")
	follower.terminate(1, "(5 receipts are logged up to sequence 5)")
	n.run("logctl submit x --listen 127.0.0.1:0", 2, "both --follow and --listen")
}

func TestSystemdCommandsKeepTheirState(t *testing.T) {
	w := newWorkspace(t)
	w.env = append(w.env, "LOGD_LISTEN=127.0.0.1:0", "LOGD_WITNESS_LISTEN=127.0.0.1:0")
	for _, name := range systemdUnits {
		unit := shippedFile(t, "deploy/"+name, "/usr/local/bin/", "", "/var/lib", w.dir)
		setting := func(key string) string {
			return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(unit)[1]
		}
		if strings.Contains(setting("ExecStart"), "--init") {
			t.Errorf("%s could start a second tree under one key", name)
		}
		start := func() (verifierKey string) {
			service := w.spawn("%s", setting("ExecStart"))
			defer service.stop()
			return service.await(`(?s)\s(\S+\+[0-9a-f]{8}\+\S+)\s.*Next: `)
		}
		if first, second := start(), start(); first != second {
			t.Errorf("%s had the key %s, and then %s", name, first, second)
		}
		if !w.has(setting("StateDirectory")) {
			t.Errorf("%s keeps its data outside its StateDirectory, where it may not write", name)
		}
	}
}
