package logstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const logURL = "https://log.example/"

func recordOf(t testing.TB, key *checkpoint.PrivateKey, size int) Record {
	t.Helper()
	head, err := key.Sign(checkpoint.Head{LogID: "acme", Tree: naivetree.Range(0, size).Tree()})
	if err != nil {
		t.Fatal(err)
	}
	return Record{Version: version, Log: Log{"acme", key.Public()}, Head: wire.HeadOf(head)}
}

func encode(t testing.TB, record Record) []byte {
	t.Helper()
	text, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// holding returns a site that has shown key's log, whose record's file holds text.
func holding(t *testing.T, key *checkpoint.PrivateKey, text []byte) (site State, path string) {
	t.Helper()
	site, log := At(t.TempDir(), logURL), Log{"acme", key.Public()}
	if err := errors.Join(site.MarkShown(t.Context(), log), os.WriteFile(site.path(log.hash()), text, 0o600)); err != nil {
		t.Fatal(err)
	}
	return site, site.path(log.hash())
}

func wantRecord(t *testing.T, site State, key *checkpoint.PrivateKey, want *Record) {
	t.Helper()
	if got, err := site.Record(Log{"acme", key.Public()}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("Record() = %+v, %v; want %+v", got, err, want)
	}
}

func TestOneOfRacingSwapsWins(t *testing.T) {
	key, site := checkpoint.GenerateKey(), At(t.TempDir(), logURL)
	var old *Record
	for round := range 2 {
		wantRecord(t, site, key, old)
		var winner atomic.Pointer[Record]
		var group sync.WaitGroup
		for i := range 8 {
			next := recordOf(t, key, round*8+i)
			group.Go(func() {
				swapped, err := site.SwapRecord(t.Context(), old, next)
				if err != nil || (swapped && winner.Swap(&next) != nil) {
					t.Errorf("a second swap won, or one failed: %v", err)
				}
			})
		}
		group.Wait()
		if old = winner.Load(); old == nil {
			t.Fatal("no swap won")
		}
	}
	wantRecord(t, site, key, old)
}

func TestARecordSurvivesAnEditor(t *testing.T) {
	key := checkpoint.GenerateKey()
	record := recordOf(t, key, 3)
	text := "\ufeff\r\n" + strings.ReplaceAll(string(encode(t, record)), "\n", "\r\n") + "\r\n\r\n"
	site, _ := holding(t, key, []byte(text))
	wantRecord(t, site, key, &record)
}

func TestADamagedRecordIsAnErrorUntilRemoved(t *testing.T) {
	key := checkpoint.GenerateKey()
	changed := func(change func(*Record)) []byte {
		record := recordOf(t, key, 3)
		change(&record)
		return encode(t, record)
	}
	for name, text := range map[string][]byte{
		"empty":              {},
		"null":               []byte("null"),
		"cut short":          changed(func(*Record) {})[:200],
		"too large":          bytes.Repeat([]byte(" "), maxRecordBytes+1),
		"newer":              changed(func(r *Record) { r.Version++ }),
		"another key":        changed(func(r *Record) { r.Key = checkpoint.GenerateKey().Public() }),
		"another log's":      encode(t, recordOf(t, checkpoint.GenerateKey(), 3)),
		"another id":         changed(func(r *Record) { r.LogID = "other" }),
		"another checkpoint": changed(func(r *Record) { r.Checkpoint = recordOf(t, key, 4).Checkpoint }),
		"a cut checkpoint":   changed(func(r *Record) { r.Checkpoint = r.Checkpoint[:60] }),
	} {
		t.Run(name, func(t *testing.T) {
			site, path := holding(t, key, text)
			if _, err := site.Record(Log{"acme", key.Public()}); err == nil || !strings.Contains(err.Error(), path) {
				t.Errorf("Record() = %v, want an error that names the file", err)
			}
			if swapped, err := site.SwapRecord(t.Context(), nil, recordOf(t, key, 5)); swapped || err == nil {
				t.Errorf("SwapRecord() = %v, %v; want an error", swapped, err)
			}
			for _, want := range []bool{true, false} {
				if removed, err := Forget(t.Context(), filepath.Dir(site.dir), logURL); removed != want || err != nil {
					t.Errorf("Forget() = %v, %v; want %v", removed, err, want)
				}
			}
			wantRecord(t, site, key, nil)
		})
	}
}

func TestAPaddedHeadDoesNotSpoilTheRecord(t *testing.T) {
	key := checkpoint.GenerateKey()
	old, padded := recordOf(t, key, 3), recordOf(t, key, 4)
	padded.TreeHead.Signatures = append(padded.TreeHead.Signatures, checkpoint.Signature{Sig: strings.Repeat("A", maxRecordBytes)})
	site, _ := holding(t, key, encode(t, old))
	if swapped, err := site.SwapRecord(t.Context(), &old, padded); swapped || err == nil {
		t.Errorf("SwapRecord() = %v, %v; want an error", swapped, err)
	}
	wantRecord(t, site, key, &old)
}

func TestEvidenceOutlivesAnUnusableStateDir(t *testing.T) {
	_, notADir := holding(t, checkpoint.GenerateKey(), nil)
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	path, err := Evidence{Kind: "fork", LogID: "acme"}.Save(notADir)
	if err != nil || !strings.HasPrefix(path, temp) {
		t.Fatalf("Save() = %q, %v; want a file under %s", path, err, temp)
	}
	if text, err := os.ReadFile(path); err != nil || !bytes.Contains(text, []byte(`"acme"`)) {
		t.Errorf("the evidence file holds %q, %v", text, err)
	}
}

func FuzzParseRecord(f *testing.F) {
	f.Add(encode(f, recordOf(f, checkpoint.GenerateKey(), 3)))
	f.Add([]byte(`{"version":2,"treeHead":7}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		record, err := parseRecord(text)
		if err != nil {
			return
		}
		if again, err := parseRecord(encode(t, *record)); err != nil || !sameRecord(again, record) {
			t.Errorf("a record that was read does not survive being written: %v", err)
		}
	})
}

func FuzzParseHandover(f *testing.F) {
	sound := errtest.Must(checkpoint.GenerateKey().HandOver(checkpoint.GenerateKey(), checkpoint.Head{LogID: "acme", Tree: naivetree.Range(0, 3).Tree()}))
	seed, err := json.Marshal(storedHandover{Version: version, Handover: sound.Envelope})
	if _, unread := parseHandover(seed); err != nil || unread != nil {
		f.Fatal(err, unread)
	}
	f.Add(seed)
	f.Add([]byte(`{"version":2,"handover":7}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		handover, err := parseHandover(text)
		if err != nil {
			return
		}
		for _, key := range []checkpoint.PublicKey{handover.From, handover.To} {
			if _, _, err := handover.Envelope.Open(key); err != nil {
				t.Errorf("a handover was read that one of its keys did not sign: %v", err)
			}
		}
	})
}

func FuzzParseURL(f *testing.F) {
	seed, err := json.Marshal(storedURL{Version: version, URL: logURL, Log: Log{"acme", checkpoint.GenerateKey().Public()}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`{"version":1}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if log, err := parseURL(text); err == nil && log.Key == (checkpoint.PublicKey{}) {
			t.Error("a log with no key was read")
		}
	})
}

func TestDefaultDir(t *testing.T) {
	home := t.TempDir()
	t.Setenv("XDG_STATE_HOME", home)
	if dir, err := DefaultDir(); err != nil || dir != filepath.Join(home, "receiptlog") {
		t.Errorf("DefaultDir() = %q, %v", dir, err)
	}
}
