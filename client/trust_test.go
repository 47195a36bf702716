package client_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func contact(t *testing.T, config client.Config) error {
	t.Helper()
	return errOf(newClient(t, config).Identity(t.Context()))
}

func wantIdentity(t *testing.T, config client.Config, id string, key *checkpoint.PrivateKey, source client.KeySource) {
	t.Helper()
	got, err := newClient(t, config).Identity(t.Context())
	if err != nil || got.LogID != id || got.Source != source || !slices.Equal(got.Keys, []checkpoint.PublicKey{key.Public()}) {
		t.Errorf("got log %q with %d keys, %s (%v); want log %q with its one key, %s", got.LogID, len(got.Keys), got.Source, err, id, source)
	}
}

func listing(t *testing.T, log http.Handler, key *checkpoint.PrivateKey) http.Handler {
	return alter(t, log, wire.KeyDocumentPath, func(d *wire.KeyDocument) {
		d.Keys = slices.Insert(d.Keys, 0, wire.PublishedKey{KeyID: key.Public().ID(), PublicKey: key.Public()})
	})
}

func TestANewKeyAtTheSameURL(t *testing.T) {
	s, newKey := newSite(t, 3), checkpoint.GenerateKey()
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	wantIdentity(t, config, logID, s.key, client.KeyFirstSeen)
	wantIdentity(t, config, logID, s.key, client.KeyRemembered)

	s.serve(startLog(t, logID, newKey, naivetree.Range(0, 3)))
	for _, url := range []string{s.url, s.url + "/", " " + strings.ToUpper(s.url) + "//a/..\n"} {
		wantCaught(t, contact(t, client.Config{URL: url, StateDir: config.StateDir, LogID: logID}), "logctl forget "+s.url)
	}
	for _, want := range []bool{true, false} {
		if forgot, err := logstate.Forget(t.Context(), config.StateDir, s.url+"/"); forgot != want || err != nil {
			t.Errorf("Forget() = %v, %v; want %v", forgot, err, want)
		}
	}
	wantIdentity(t, config, logID, newKey, client.KeyFirstSeen)
}

func TestAKeyIsNotTrustedForBeingListed(t *testing.T) {
	s, listed := newSite(t, 3), checkpoint.GenerateKey()
	remembering := client.Config{URL: s.url, StateDir: t.TempDir()}
	s.serve(listing(t, s.log, listed))
	wantIdentity(t, remembering, logID, s.key, client.KeyFirstSeen)
	running := s.connect(t, client.Config{})

	s.serve(listing(t, startLog(t, logID, listed, naivetree.Range(0, 3)), s.key))
	wantCaught(t, errOf(running.Head(t.Context())), "no trusted key")
	wantCaught(t, contact(t, remembering), "another key than the remembered")
	wantCaught(t, contact(t, client.Config{URL: s.url, Pin: s.key.Public().ID()}), "not that log")
}

func TestANewLogIDAtTheSameURL(t *testing.T) {
	s := newSite(t, 3)
	other := startLog(t, "other", s.key, naivetree.Range(0, 3))
	for name, config := range map[string]client.Config{
		"key learnt": {},
		"key pinned": {Pin: s.key.Public().ID()},
		"key given":  {Keys: []checkpoint.PublicKey{s.key.Public()}},
	} {
		config.URL, config.StateDir = s.url, t.TempDir()
		s.serve(s.log)
		check(t, contact(t, config))
		s.serve(other)
		if err := contact(t, config); !errors.Is(err, client.ErrOtherLog) || !errors.Is(err, client.ErrCheckFailed) {
			t.Errorf("%s: got %v, want ErrOtherLog", name, err)
		}
	}
}

func TestWhatTheCallerNamesMustMatch(t *testing.T) {
	s, stranger, dir := newSite(t, 3), checkpoint.GenerateKey().Public(), t.TempDir()
	for _, source := range []client.KeySource{client.KeyFirstSeen, client.KeyRemembered} {
		for words, config := range map[string]client.Config{
			"where log other is expected": {LogID: "other"},
			"not the log that was pinned": {Pin: stranger.ID()},
			"the key that was given":      {Keys: []checkpoint.PublicKey{stranger}},
			"the pin":                     {Keys: []checkpoint.PublicKey{s.key.Public()}, Pin: stranger.ID()},
		} {
			config.URL, config.StateDir = s.url, dir
			wantCaught(t, contact(t, config), words)
		}
		wantIdentity(t, client.Config{URL: s.url, StateDir: dir}, logID, s.key, source)
	}
	wantIdentity(t, client.Config{URL: s.url, Pin: strings.ToUpper(s.key.Public().ID()) + "\n"}, logID, s.key, client.KeyPinned)
}

func TestPinningDoesNotDropTheRememberedHead(t *testing.T) {
	s, dir := newSite(t, 6), t.TempDir()
	s.connect(t, client.Config{StateDir: dir})
	s.serve(startLog(t, logID, s.key, rewritten(6)))
	wantFork(t, contact(t, client.Config{URL: s.url, StateDir: dir, LogID: logID, Keys: []checkpoint.PublicKey{s.key.Public()}}), 6, 6)
}

func TestNamingAnotherLogForgetsNeither(t *testing.T) {
	s, newKey := newSite(t, 6), checkpoint.GenerateKey()
	for id, key := range map[string]*checkpoint.PrivateKey{"other": s.key, logID: newKey} {
		plain := client.Config{URL: s.url, StateDir: t.TempDir()}
		named := client.Config{StateDir: plain.StateDir, URL: s.url, LogID: id, Pin: key.Public().ID()}
		s.serve(s.log)
		s.connect(t, plain)
		s.serve(startLog(t, id, key, naivetree.Range(0, 5)))
		check(t, s.connect(t, named).Remember(t.Context()))
		wantCaught(t, contact(t, plain), "logctl forget")

		s.serve(startLog(t, logID, s.key, rewritten(6)))
		wantFork(t, contact(t, plain), 6, 6)
		s.serve(startLog(t, id, key, naivetree.Range(0, 4)))
		wantFork(t, contact(t, named), 5, 4)

		check(t, errOf(logstate.Forget(t.Context(), plain.StateDir, s.url)))
		if left, _ := filepath.Glob(filepath.Join(plain.StateDir, "logs", "*.json")); len(left) != 0 {
			t.Errorf("Forget left %v", left)
		}
	}
}

func TestForgetLeavesOtherLogs(t *testing.T) {
	s := newSite(t, 0)
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	s.connect(t, config)
	if forgot, err := logstate.Forget(t.Context(), config.StateDir, s.url+"/t/acme"); forgot || err != nil {
		t.Errorf("Forget() = %v, %v", forgot, err)
	}
	wantIdentity(t, config, logID, s.key, client.KeyRemembered)
}

func TestAnotherKeyShownToAnotherClient(t *testing.T) {
	s := newSite(t, 3)
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	impostor := startLog(t, logID, checkpoint.GenerateKey(), nil)
	// The other client makes its first contact in the middle of this one's.
	s.serve(alter(t, impostor, wire.KeyDocumentPath, func(*wire.KeyDocument) {
		s.serve(s.log)
		wantIdentity(t, config, logID, s.key, client.KeyFirstSeen)
	}))
	wantCaught(t, contact(t, config), "another process")
	wantIdentity(t, config, logID, s.key, client.KeyRemembered)
}

func TestARememberedLogCannotTurnMinimal(t *testing.T) {
	s := newSite(t, 3)
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	s.connect(t, config)
	s.serve(alter(t, s.log, "/head", func(h *wire.Head) { h.Checkpoint = "" }))
	wantCaught(t, contact(t, config), "lacks")
}

func TestAFalseKeyDocument(t *testing.T) {
	s, pin := newSite(t, 0), checkpoint.GenerateKey().Public().ID()
	s.serve(alter(t, s.log, wire.KeyDocumentPath, func(d *wire.KeyDocument) { d.Keys[0].KeyID = pin }))
	wantCaught(t, contact(t, client.Config{URL: s.url, Pin: pin}), "under another key id")
	s.serve(alter(t, s.log, wire.KeyDocumentPath, func(d *wire.KeyDocument) { d.Keys = nil }))
	wantUnchecked(t, contact(t, client.Config{URL: s.url}), "publishes no key")
}

func TestNoKeyIsLearntOverPlainHTTP(t *testing.T) {
	log := newStandIn("acme")
	var requests atomic.Int64
	at := func(origin string) client.Config {
		return client.Config{URL: origin + "/t/acme", Transport: inMemory{count(log, "/", &requests)}}
	}
	for _, host := range []string{"log.example", "192.0.2.1", "[2001:db8::1]", "localhost.example", "127.0.0.1.example"} {
		wantUnchecked(t, contact(t, at("http://"+host)), "plain HTTP")
	}
	if requests.Load() != 0 {
		t.Errorf("%d requests were made", requests.Load())
	}
	for _, origin := range []string{"https://log.example", "http://LocalHost:8787", "http://127.0.0.2", "http://[::1]"} {
		wantIdentity(t, at(origin), "acme", log.key, client.KeyFirstSeen)
	}
	pinned, given := at("http://log.example"), at("http://log.example")
	pinned.Pin, given.Keys = log.key.Public().ID(), []checkpoint.PublicKey{log.key.Public()}
	wantIdentity(t, pinned, "acme", log.key, client.KeyPinned)
	wantIdentity(t, given, "acme", log.key, client.KeyPinned)
}

func TestUnusableStateIsNotAFirstUse(t *testing.T) {
	s := newSite(t, 0)
	config := client.Config{URL: s.url, StateDir: t.TempDir()}
	s.connect(t, config)
	records, err := filepath.Glob(filepath.Join(config.StateDir, "logs", "*.json"))
	check(t, err)
	check(t, os.Truncate(records[0], 100))
	wantUnchecked(t, contact(t, config), "logctl forget")
	wantUnchecked(t, contact(t, client.Config{URL: s.url, StateDir: records[0]}), records[0])
}
