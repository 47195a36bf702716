package logctl

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/naivetree"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
	"github.com/receiptlog/receiptlog/internal/wire"
)

func wantExit(t *testing.T, code int, words string, args ...string) {
	t.Helper()
	got, stdout, stderr := logctl(t, args...)
	if got != code || !strings.Contains(stdout+stderr, words) {
		t.Fatalf("%q exited with %d, want %d with %q:\n%s%s", args, got, code, words, stdout, stderr)
	}
}

// serveImported signs with the key that the import made, unless one is given.
func serveImported(t *testing.T, dir string, key *checkpoint.PrivateKey) *logtest.Log {
	t.Helper()
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	if key == nil {
		var err error
		if key, err = disk.ReadPrivateKey(filepath.Join(dir, "log.key")); err != nil {
			t.Fatal(err)
		}
	}
	return logtest.Start(t, logtest.Options{Dir: dir, Key: key})
}

// wantBundleKept requires that the log has the bundle's tree, and its leaf at its index.
func wantBundleKept(t *testing.T, log *logtest.Log, bundle custodytest.Bundle) {
	t.Helper()
	head, err := bundle.TreeHead.UnverifiedHead()
	if err != nil {
		t.Fatal(err)
	}
	root, rootErr := log.Log.View().Root(t.Context(), head.Tree.Size)
	leaves, err := log.Log.View().Hashes(t.Context(), 0, bundle.Inclusion.LeafIndex, 1)
	if rootErr != nil || err != nil || root != head.Tree.Root || leaves[0] != bundle.Leaf() {
		t.Errorf("leaf %d under %v was not kept: %v, %v", bundle.Inclusion.LeafIndex, head.Tree, rootErr, err)
	}
}

// oldLog is agent-custody's log with three receipts, and the first one's leaf again between them.
type oldLog struct {
	*custodytest.Log
	issuer  *custodytest.Issuer
	bundles []custodytest.Bundle
	// verify has the arguments that verify the receipts, but none about the log.
	verify []string
}

func newOldLog(t *testing.T, remoteID string) *oldLog {
	l, dir := &oldLog{issuer: custodytest.NewIssuer()}, t.TempDir()
	if l.Log = (&custodytest.Log{Key: l.issuer.Key, ID: remoteID}); remoteID != "" {
		l.Key = checkpoint.GenerateKey()
	}
	l.issuer.Append = l.Append
	for i := range 3 {
		l.bundles = append(l.bundles, l.issuer.SDKReceipt())
		if l.bundles[i].Write(t, dir); i == 1 {
			l.Append(l.bundles[0].Leaf())
		}
	}
	l.verify = []string{"verify", dir, "--issuer-key", write(t, t.TempDir(), "issuer.pub", l.issuer.Key.Public().PEM())}
	return l
}

func encoded[Value any](value Value) []byte {
	text, _ := json.Marshal(value) // the tests' values always encode
	return text
}

func (l *oldLog) head(leaves naivetree.Leaves, age time.Duration) custodytest.Object {
	return custodytest.Object{"treeHead": errtest.Must(l.Key.SignTreeHead(checkpoint.Head{LogID: l.ID, Tree: leaves.Tree(), Time: time.Now().Add(-age)}))}
}

func (l *oldLog) export(t *testing.T) string {
	dir := t.TempDir()
	var lines []byte
	for _, leaf := range l.Leaves {
		lines = fmt.Appendf(lines, "{\"hash\":\"%s\"}\n", leaf)
	}
	write(t, dir, "log.jsonl", lines)
	write(t, dir, "head.json", append([]byte("\ufeff"), encoded(l.head(l.Leaves, 0))...))
	write(t, dir, "keys.json", encoded(wire.KeyDocument{Keys: []wire.PublishedKey{{KeyID: l.Key.Public().ID(), PublicKey: l.Key.Public()}}}))
	write(t, dir, "checkpoints.json", encoded([]custodytest.Object{l.head(l.Leaves[:2], time.Hour), l.head(l.Leaves[:2], 0)}))
	return dir
}

func TestImportContinuesAnIssuersLogUnderANewKey(t *testing.T) {
	old, dir := newOldLog(t, ""), t.TempDir()
	file := write(t, dir, "log.jsonl", fmt.Appendf(nil, "\ufeff%s\r\n\r\n{\"hash\":\"%s\"}\r\n{\"hash\":\"%s\",\"pruned\":\"%s\"}\n \n%s\n\"torn",
		encoded(string(custodytest.Canon(old.bundles[0].Envelope))), old.Leaves[1], checkpoint.Hash{}, old.Leaves[2], encoded(string(custodytest.Canon(old.bundles[2].Envelope)))))
	data, issuerKey := filepath.Join(dir, "data"), write(t, dir, "issuer.key", errtest.Must(old.Key.PEM()))
	wantExit(t, 2, "counts as an issuer's", "import", file, "--data", data, "--key", issuerKey)
	wantExit(t, 2, "counts as an issuer's", "import", old.export(t), "--data", data, "--key", issuerKey)
	wantExit(t, 2, "line 2 is not a log entry", "import", write(t, dir, "bad.jsonl", []byte("\"a\"\n7\n")), "--data", data)
	wantExit(t, 2, "start logd once", "import", file, "--data", data, "--tenant", "acme")
	wantExit(t, 0, "cut short", "import", file, "--data", data)
	wantExit(t, 0, "nothing was changed", "import", file, "--data", data)
	wantExit(t, 2, "only into an empty log", "import", write(t, dir, "other.jsonl", []byte("\"a\"\n")), "--data", data)
	wantExit(t, 0, "acme: log acme, "+old.Leaves.Tree().String(), "import", file, "--data", data, "--tenant", "acme")
	wantExit(t, 2, "would be a fork", "import", file, "--data", data, "--tenant", "twin", "--log-id", "acme")
	wantExit(t, 0, "RESULT: SOUND", "fsck", "--data", data)

	for _, dir := range []string{data, filepath.Join(data, "tenants", "acme")} {
		key, _ := disk.ReadPrivateKey(filepath.Join(data, "log.key"))
		log := serveImported(t, dir, key)
		for _, bundle := range old.bundles {
			wantBundleKept(t, log, bundle)
		}
		wantExit(t, 0, "VERIFIED", append(old.verify, "--log-url", log.URL)...)
		wantExit(t, 0, "", "submit", file, "--log-url", log.URL)
		if found, err := log.Log.View().Find(t.Context(), old.Leaves[2]); err != nil || found[0] != 0 {
			t.Errorf("the repeated leaf is found at %v, %v", found, err)
		}
	}
}

func TestImportOfAnExportUnderItsOwnKeyWaitsForTheLastHead(t *testing.T) {
	old, data := newOldLog(t, "theirs"), t.TempDir()
	export, key, tree := old.export(t), write(t, t.TempDir(), "old.key", errtest.Must(old.Key.PEM())), old.Leaves.Tree()
	wantExit(t, 0, "read-only: it is a copy", "import", export, "--data", data, "--key", key)
	wantExit(t, 2, "is not SIZE:ROOT", "resume", "--data", data, "--last-head", "4:abc")
	wantExit(t, 0, "resumes", "resume", "--data", data, "--last-head", "4:"+base64.StdEncoding.EncodeToString(tree.Root[:]))
	wantExit(t, 0, "RESULT: SOUND", "fsck", "--data", data)
	log := serveImported(t, data, old.Key)
	wantExit(t, 0, "VERIFIED", append(old.verify, "--log-url", log.URL, "--log-id", "theirs", "--pin", old.Key.Public().ID())...)
	if kept, err := log.Log.View().History(t.Context(), 0, 1); err != nil || kept[0].Tree.Size != 2 || time.Since(kept[0].Time) < time.Hour {
		t.Errorf("the old checkpoint was not kept with its first time: %v, %v", kept, err)
	}

	// The old log grew while it was exported.
	data = t.TempDir()
	write(t, export, "checkpoints.json", encoded([]custodytest.Object{old.head(slices.Concat(old.Leaves, old.Leaves), 0)}))
	wantExit(t, 0, "had grown to 8", "import", export, "--data", data, "--key", key)
	wantExit(t, 1, "it signed size 8", "resume", "--data", data, "--last-head", "4:"+strings.ToUpper(tree.Root.String()))
}

func TestImportOfAnExportUnderANewKey(t *testing.T) {
	old, data := newOldLog(t, "theirs"), t.TempDir()
	oldKey := write(t, t.TempDir(), "old.pub", old.Key.Public().PEM())
	wantExit(t, 0, "need it beside the new key", "import", old.export(t), "--data", data, "--log-key", oldKey)
	log := serveImported(t, data, nil)
	wantExit(t, 0, "VERIFIED", append(old.verify, "--log-url", log.URL, "--log-key", oldKey, "--log-key", filepath.Join(data, "log.pub"))...)
	wantExit(t, 0, "VERIFIED", append(old.verify, "--log-key", oldKey)...)
}

func TestImportRefusesAnExportThatDoesNotAddUp(t *testing.T) {
	old, stranger := newOldLog(t, "theirs"), newOldLog(t, "theirs")
	lines, _ := os.ReadFile(filepath.Join(old.export(t), "log.jsonl"))
	for _, c := range []struct {
		file, want string
		text       []byte
	}{
		{"log.jsonl", "gives size 8", slices.Concat(lines, lines)},
		{"log.jsonl", "has no line end", bytes.TrimSpace(lines)},
		{"head.json", "the tree head in head.json", encoded(stranger.head(old.Leaves, 0))},
		{"checkpoints.json", "entry 1 of", encoded([]custodytest.Object{stranger.head(old.Leaves[:1], 0)})},
		{"checkpoints.json", "two histories", encoded([]custodytest.Object{old.head(stranger.Leaves[:1], 0)})},
		{"keys.json", "another key id", encoded(wire.KeyDocument{Keys: []wire.PublishedKey{{KeyID: "0", PublicKey: old.Key.Public()}}})},
	} {
		export, data := old.export(t), filepath.Join(t.TempDir(), "data")
		write(t, export, c.file, c.text)
		wantExit(t, 1, c.want, "import", export, "--data", data)
		if _, err := os.Stat(data); err == nil {
			t.Errorf("%s: a directory was made", c.want)
		}
	}
	wantExit(t, 1, "the tree head in head.json", "import", old.export(t), "--data", t.TempDir(), "--log-key", write(t, t.TempDir(), "k.pub", stranger.Key.Public().PEM()))
}

func TestImportKeepsTheVectorsBundles(t *testing.T) {
	v := vectors.Load[receiptVectors](t, "agent-custody/receipts.json")
	logs := vectors.Load[struct {
		Cases []struct{ Log []json.RawMessage }
	}](t, "agent-custody/receipts.json")
	for i, c := range v.Cases {
		if !c.Expected.OK {
			continue
		}
		t.Run(c.Name, func(t *testing.T) {
			var lines bytes.Buffer
			var bundle custodytest.Bundle
			err := json.Unmarshal(c.Bundle, &bundle)
			for _, line := range logs.Cases[i].Log {
				err = errors.Join(err, json.Compact(&lines, line), lines.WriteByte('\n'))
			}
			head, headErr := bundle.TreeHead.UnverifiedHead()
			if err != nil || headErr != nil {
				t.Fatal(err, headErr)
			}
			data := t.TempDir()
			args, keys := []string{"import", write(t, t.TempDir(), "log.jsonl", lines.Bytes()), "--data", data}, v.keyFlags(t, "--log-key", c.LogKeys)
			if head.LogID != "" {
				args, keys = append(args, "--log-id", head.LogID), append(keys, "--log-key", filepath.Join(data, "log.pub"))
			}
			wantExit(t, 0, "its key is new", args...)
			log := serveImported(t, data, nil)
			wantBundleKept(t, log, bundle)
			wantFailing(t, slices.Concat(v.verifyArgs(t, c), keys, []string{"--log-url", log.URL}), nil)
		})
	}
}
