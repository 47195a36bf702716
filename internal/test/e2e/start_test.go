package e2e

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/base/disk"
)

const anyPort = " --listen 127.0.0.1:0"

func TestAFirstStartCreatesALogThatLasts(t *testing.T) {
	w := newWorkspace(t)
	first := w.serve("logd")
	key, err := disk.ReadPublicKey(w.path("receiptlog-data/log.pub"))
	check(t, err)
	logID := first.await(`log id +(\S+)`)
	first.await(`key id +` + key.ID())
	first.await(`Next: logctl submit FILE --log-url ` + first.url)
	if info, err := os.Stat(w.path("receiptlog-data/log.key")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the private key: %v, %v", info, err)
	}
	first.mustFetch("/append", `{"leaf":"a"}`)
	w.run("logd"+anyPort, 1, "in use by another process", "--data")
	w.run("logd --data other --listen "+strings.TrimPrefix(first.url, "http://"), 1, "address already in use", "--listen")
	first.stop()

	second := w.serve("logd")
	second.await(`(?s)log id +` + logID + `.*leaves +1\n`)
	second.stop()
	w.run("logd --log-id example.com/other"+anyPort, 1, logID, "can never change")
}

func TestAGivenKeyStartsATreeOnlyWithInit(t *testing.T) {
	w := newWorkspace(t)
	for _, name := range []string{"own", "other"} {
		_, err := disk.GenerateKey(w.dir, name)
		check(t, err)
	}
	w.run("logd --key own.key"+anyPort, 1, "holds no log", "--init")
	if w.has("receiptlog-data") {
		t.Error("a refused start left a directory")
	}
	w.serve("logd --key own.key --init --log-id example.com/log").stop()
	w.serve("logd --key own.key").stop()
	again := w.serve("logd --key own.key --init")
	again.await("leave out --init")
	again.stop()
	w.run("logd --key other.key --init"+anyPort, 1, "is signed by key", "its own key")
	w.run("logd --key own.pub"+anyPort, 1, "own.pub", "PRIVATE KEY")
	w.run("logd"+anyPort, 1, "log.key is missing", "--key")
}

func TestLostOrDamagedFilesAreNamed(t *testing.T) {
	w := newWorkspace(t)
	log := w.serve("logd --data d")
	log.mustFetch("/append", `{"leaf":"a"}`)
	log.stop()
	sound := w.read("d/log.db")
	for _, damaged := range [][]byte{sound[:9000], bytes.Repeat([]byte("junk"), 9000), bytes.ReplaceAll(sound, []byte("rootHash"), []byte("rootHush"))} {
		w.write("d/log.db", damaged)
		w.run("logd --data d"+anyPort, 1, "damaged", "Put back a sound copy of log.db")
	}
	check(t, os.Remove(w.path("d/log.db")))
	w.run("logd --data d"+anyPort, 1, "would fork", "put the log's database back")
	check(t, os.Remove(w.path("d/last-signed")))
	w.run("logd --data d --init"+anyPort, 1, "a key but no log", "put log.db back")
	w.write("d/log.db", sound)
	w.serve("logd --data d").await(`leaves +1\n`)
}

func TestAnOlderDatabaseIsRefusedAndThenOnlyRead(t *testing.T) {
	w := newWorkspace(t)
	log := w.serve("logd --data d")
	log.mustFetch("/append", `{"leaf":"a"}`)
	log.stop()
	older := w.read("d/log.db")
	log = w.serve("logd --data d")
	log.mustFetch("/append", `{"leaf":"b"}`)
	log.kill()

	w.write("d/log.db", older)
	w.run("logd --data d"+anyPort, 1, "is behind the last head it signed", "new log id")
	log = w.serve("logd --data d")
	log.wantRefusal("/ready", "", 503, "stopped signing")
	log.wantRefusal("/append", `{"leaf":"c"}`, 503, "stopped signing")
	log.mustFetch("/tile/0/000.p/1", "")
}

func TestNothingIsAcknowledgedIntoADatabaseThatWasSwapped(t *testing.T) {
	for name, swap := range map[string]func(w *workspace, older []byte){
		"deleted":     func(w *workspace, _ []byte) { check(w.t, os.Remove(w.path("d/log.db"))) },
		"overwritten": func(w *workspace, older []byte) { w.write("d/log.db", older) },
		"replaced": func(w *workspace, _ []byte) {
			w.write("copy", w.read("d/log.db"))
			check(w.t, os.Rename(w.path("copy"), w.path("d/log.db")))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			log := w.serve("logd --data d")
			log.mustFetch("/append", `{"leaf":"a"}`)
			older := w.read("d/log.db")
			log.mustFetch("/append", `{"leaf":"b"}`)
			log.mustFetch("/heads?at=2026-01-01T00:00:00Z&above=1", "") // the tree is kept now, and not during the swap
			swap(w, older)
			w.run("logd --data d"+anyPort, 1, "in use by another process")
			log.wantRefusal("/append", `{"leaf":"c"}`, 503, "while it was in use")
		})
	}
}

func TestTheCommandLineIsChecked(t *testing.T) {
	w := newWorkspace(t)
	w.run("logd --version", 0, "logd version")
	w.run("logd --help", 0, "Examples:", "exits within 8s", "127.0.0.1:8787")
	w.run("logd --log-id a+b", 2, "cannot be a log id")
	w.run("logd --open --token-env T", 2, "open")
	w.run("logd --token-env=", 2, "--token-env is empty")
	if text := w.run("logd --token-env s3cret", 2, "unset or empty"); strings.Contains(text, "s3cret") {
		t.Errorf("a token given by mistake was printed: %s", text)
	}
	w.env = append(w.env, "LOG_TOKEN=s3cret")
	log := w.serve("logd --token-env LOG_TOKEN")
	log.wantRefusal("/append", `{"leaf":"a"}`, 401, "unauthorized")
	if log.stop(); strings.Contains(log.output.String(), "s3cret") {
		t.Errorf("the token was printed: %s", &log.output)
	}
}
