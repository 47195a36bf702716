package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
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
