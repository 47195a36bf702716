package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/test/judge"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/wire"
)

var signatureLine = "— name " + strings.Repeat("A", 92) + "\n"

// linesOfKeys returns count lines, each made from a key of its own.
func linesOfKeys(count int, line func(i int, key checkpoint.PublicKey) string) string {
	var lines strings.Builder
	for i, key := 0, checkpoint.GenerateKey().Public(); i < count; i++ {
		binary.BigEndian.PutUint32(key[:], uint32(i))
		fmt.Fprintln(&lines, line(i, key))
	}
	return lines.String()
}

func emptyObjects(count int) string { return "[" + strings.Repeat("{},", count-1) + "{}]" }

func jsonOf[Value any](t *testing.T, value Value) string {
	text, err := json.Marshal(value)
	check(t, err)
	return string(text)
}

func TestFaultOfAnOversizedListOfLogs(t *testing.T) {
	w := newWorkspace(t)
	ownLog := func(i int, key checkpoint.PublicKey) string { return "vkey " + key.VerifierKey(fmt.Sprint("log", i)) }
	oneLog := func(_ int, key checkpoint.PublicKey) string { return "vkey " + key.VerifierKey("log") }
	url := standIn(t, nil)
	polled := func(i int, _ checkpoint.PublicKey) string { return fmt.Sprint("url ", url, "/t/", i) }
	lists := map[string]string{
		"at most 10000 logs": linesOfKeys(10_001, ownLog),
		"at most 128 keys":   linesOfKeys(129, oneLog),
		"at most 10000 URLs": linesOfKeys(judge.Scale(10_001, 500_000), polled),
	}
	if judge.Long() {
		lists["line 33000001"] = strings.Repeat("\n", 33e6) + "x"
		lists["larger than"] = strings.Repeat("#", 32<<20+1)
	}
	for want, list := range lists {
		w.subtest(want, func(w *workspace) {
			check(w.t, os.Mkdir(w.path("w"), 0o700))
			w.write("w/logs.txt", []byte(list))
			w.wantRefused("logd witness --data w"+anyPort, want)
		})
	}
}

// standIn answers each path with its text.
func standIn(t *testing.T, answers map[string]string) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer, ok := answers[r.URL.Path]; ok {
			_, _ = io.WriteString(w, answer) // the asker may have hung up
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// These answers are within the limit on size, and past another.
func TestFaultOfOversizedCountsInAnswers(t *testing.T) {
	w, key := newWorkspace(t), checkpoint.GenerateKey()
	head := func(size uint64, change func(*wire.Head)) string {
		signed, err := key.Sign(checkpoint.Head{LogID: "log", Tree: checkpoint.Tree{Size: size, Root: naivetree.Leaf(0)}, Time: time.Now()})
		check(t, err)
		answer := wire.Head{TreeHead: signed.TreeHead, Checkpoint: signed.Checkpoint}
		change(&answer)
		return jsonOf(t, answer)
	}
	asSigned := func(*wire.Head) {}
	manyLines := head(1, func(h *wire.Head) { h.Checkpoint += checkpoint.Note(strings.Repeat(signatureLine, 100)) })
	manyLeaves := head(1, func(h *wire.Head) {
		h.Checkpoint = checkpoint.Note(strings.Replace(string(h.Checkpoint), "\n1\n", "\n9007199254740992\n", 1))
	})
	longTreeHead := head(1, func(h *wire.Head) {
		h.TreeHead.Signatures = append(h.TreeHead.Signatures, checkpoint.Signature{Sig: strings.Repeat("A", 16<<10)})
	})
	keys := jsonOf(t, wire.KeyDocument{Log: "log", Keys: []wire.PublishedKey{{KeyID: key.Public().ID(), Alg: "ed25519", PublicKey: key.Public()}}})
	manyHandovers := strings.TrimSuffix(keys, "}") + `,"handovers":` + emptyObjects(judge.Scale(101, 1_390_000)) + "}"

	const verify, poll = "logctl verify file", "logd witness --poll 1h"
	for _, c := range []struct{ name, path, answer, command, want string }{
		{"handovers", wire.KeyDocumentPath, manyHandovers, verify, "at most 100 are followed"},
		{"nesting", "/head", strings.Repeat("[", 1<<20), verify, "max depth"},
		{"signature lines", "/head", manyLines, verify, "at most 100 signature lines"},
		{"tree size", "/head", manyLeaves, verify, "below 2^53"},
		{"leaves to scan", "/head", head(1<<27+1, asSigned), verify + " --scan", "at most 134217728"},
		{"leaves to pack", "/head", head(1<<27+1, asSigned), "logctl pack file --out pack", "at most 134217728"},
		{"a frame of a backup", "/admin/backup", "receiptlog backup 1\nH\xff\xff\xff\xff", "logctl backup --token-env TOKEN --out copy", "a frame is too long"},
		{"polled signature lines", "/head", manyLines, poll, "at most 100 signature lines"},
		{"polled tree size", "/head", manyLeaves, poll, `below 2\^53`},
		{"polled tree head", "/head", longTreeHead, poll, "more than 16384 bytes"},
	} {
		w.subtest(c.name, func(w *workspace) {
			answers := map[string]string{"/head": head(1, asSigned), wire.KeyDocumentPath: keys, "/witnesses": "{}"}
			answers[c.path] = c.answer
			url := standIn(w.t, answers)
			command := c.command + " --log-url " + url
			// A port may be used again, so no case may remember another's head.
			w.env = slices.Concat(w.env, []string{"XDG_STATE_HOME=" + w.t.TempDir(), "TOKEN=" + tenancyAdminToken})
			w.write("file", []byte("a"))
			if c.command == poll {
				w.serve("%s", command).capMemory(serverCap).await(c.want)
			} else {
				w.wantRefused(command, c.want)
			}
		})
	}
	w.subtest("polled proof", func(w *workspace) {
		small := standIn(w.t, map[string]string{"/head": head(1, asSigned), wire.KeyDocumentPath: keys})
		grown := standIn(w.t, map[string]string{
			"/head": head(2, asSigned), wire.KeyDocumentPath: keys, "/consistency": jsonOf(w.t, wire.Consistency{Hashes: naivetree.Range(0, 64)}),
		})
		witness := w.serve("logd witness --data w --log-url %s", small).capMemory(serverCap)
		eventually(w.t, "the first head is cosigned", func() bool {
			_, err := fetch(witness.url+wire.WitnessedCheckpointPath("log"), "")
			return err == nil
		})
		w.run("logd witness add --data w --log-url "+grown, 0)
		witness.await("at most 63 hashes")
	})
	w.subtest("a witness's signature lines", func(w *workspace) {
		log := w.serve("logd --log-id log")
		w.write("file", []byte("a"))
		w.run("logctl submit file --log-url "+log.url, 0)
		witness := standIn(w.t, map[string]string{wire.WitnessedCheckpointPath("log"): log.mustFetch("/checkpoint", "") + strings.Repeat(signatureLine, 100)})
		// No policy needs this witness, so the verdict stands without it.
		w.spawn("%s --log-url %s --witness-url %s", verify, log.url, witness).capMemory(logctlCap).wait(0, "at most 100 signature lines")
	})
}
