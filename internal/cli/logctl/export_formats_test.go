package logctl

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/vectors"
)

// branch is a directory that receipts are exported to, and the flags that its reviewer gives too.
type branch struct {
	review
	out   string
	flags []string
}

func newBranch(t *testing.T, keys ...*chaintest.Key) *branch {
	b := &branch{review: newReview(t), out: filepath.Join(t.TempDir(), "receipts")}
	for _, key := range keys {
		b.flags = append(b.flags, "--issuer-key", key.Write(t, t.TempDir(), "signing.key.pub"))
	}
	return b
}

func (b *branch) run(code int, args ...string) string {
	b.t.Helper()
	got, stdout, stderr := logctl(b.t, slices.Concat(args, b.flags)...)
	if got != code {
		b.t.Fatalf("%s: exit code %d, want %d:\n%s%s", args[0], got, code, stdout, stderr)
	}
	return stdout + stderr
}

func (b *branch) take(code int, from string, flags ...string) string {
	b.t.Helper()
	return b.run(code, append([]string{"export", "--receipts", from, "--out", b.out}, flags...)...)
}

// holds requires that the files, in name order, have this content, and that they pass review.
func (b *branch) holds(want ...[]byte) (paths []string) {
	b.t.Helper()
	paths, _ = filepath.Glob(filepath.Join(b.out, "*"))
	if len(paths) != len(want) {
		b.t.Fatalf("there are %q, want %d files", paths, len(want))
	}
	for i, path := range paths {
		if got, err := os.ReadFile(path); !bytes.Equal(got, want[i]) {
			b.t.Errorf("%s has %d bytes, want %d others: %v", path, len(got), len(want[i]), err)
		}
	}
	if len(want) > 0 {
		b.run(0, "verify", "--repository", b.out)
	}
	return paths
}

func jsonl(c *chaintest.Chain) []byte { return chaintest.JSONL(c.Receipts...) }

// dayOfMarch starts a chain as Obsigna does each day.
func dayOfMarch(day int, key *chaintest.Key) *chaintest.Chain {
	c := chaintest.New(fmt.Sprintf("2026-03-%02d", day), key)
	c.Time = time.Date(2026, 3, day, 9, 0, 0, 0, time.UTC)
	return c
}

func TestExportOnlyAddsLinesAsAChainGrows(t *testing.T) {
	key := chaintest.NewKey()
	b, chain := newBranch(t, key), dayOfMarch(4, key).Add(1)
	live := chaintest.OpenDatabase(t, filepath.Join(b.dir, "receipts.db"))
	live.Append(t, chain.Receipts...)
	b.requireText(b.take(0, b.dir), "skipped receipts.db-wal: it is part of", ".jsonl (chain 2026-03-04, 1 receipt up to 2026-03-04T09:00:00Z)\n")
	path := b.holds(jsonl(chain))[0]

	write(t, b.out, filepath.Base(path), append([]byte("\ufeff"), bytes.ReplaceAll(jsonl(chain), []byte("\n"), []byte("\r\n\r\n"))...))
	live.Append(t, chain.Add(3).Receipts[1:]...)
	b.requireText(b.take(0, live.Path), "4 receipts up to", ": 3 new\n")
	b.holds(jsonl(chain))

	newestFirst := slices.Clone(chain.Add(1).Receipts)
	slices.Reverse(newestFirst)
	for _, form := range [][]byte{chaintest.List(newestFirst...), chaintest.Export(chain.ID, chain.Receipts...), jsonl(chain)} {
		b.take(0, write(t, t.TempDir(), "saved.json", form))
		b.holds(jsonl(chain))
	}
	for _, other := range []*chaintest.Chain{chain.Fork(3), chain.Fork(3).Add(5)} {
		b.requireText(b.take(1, write(t, t.TempDir(), "other.jsonl", jsonl(other))), "exists and differs")
		b.holds(jsonl(chain))
	}
}

func TestExportSinceTakesWholeChains(t *testing.T) {
	key := chaintest.NewKey()
	b, first, second, third := newBranch(t, key), dayOfMarch(3, key).Add(2), dayOfMarch(4, key).Add(2), dayOfMarch(5, key).Add(2)
	second.Time = second.Time.Add(5 * time.Hour)
	live := chaintest.OpenDatabase(t, filepath.Join(b.dir, "receipts.db"))
	live.Append(t, slices.Concat(first.Receipts, second.Add(1).Receipts)...)
	b.requireText(b.take(0, live.Path, "--since", "2026-03-04T12:00:00Z"),
		"(chain 2026-03-03, 2 receipts up to 2026-03-03T09:00:00Z): issued before 2026-03-04T12:00:00Z", "1 copied, 0 refused, 1 skipped")
	b.holds(jsonl(second))

	live.Append(t, slices.Concat(second.Add(2).Receipts[3:], third.Receipts)...)
	b.requireText(b.take(0, live.Path, "--since", "2026-03-05"), ": 2 new\n", "2 copied, 0 refused, 1 skipped")
	b.holds(jsonl(second), jsonl(third))
}

func TestExportTakesTheRotationThatAChainRestsOn(t *testing.T) {
	old, next := chaintest.NewKey(), chaintest.NewKey()
	b, rotating, later := newBranch(t, old), dayOfMarch(3, old).Add(1).Rotate(next).Add(1), dayOfMarch(4, next).Add(2)
	database := chaintest.WriteDatabase(t, b.dir, "receipts.db", slices.Concat(dayOfMarch(2, old).Add(1).Receipts, rotating.Receipts, later.Receipts)...)
	b.requireText(b.take(0, database, "--since", "2026-03-04"), "taken for the key rotation in it", "2 copied, 0 refused, 1 skipped")
	b.holds(jsonl(rotating), jsonl(later))

	b = newBranch(t, next)
	b.take(0, database, "--since", "2026-03-04")
	b.holds(jsonl(later))

	b = newBranch(t, old)
	rotating.Add(1, chaintest.Set("credentialSubject.intent.prompt_preview", "a secret"))
	b.requireText(b.take(1, chaintest.WriteDatabase(t, b.dir, "receipts.db", slices.Concat(rotating.Receipts, later.Receipts)...)), "0 copied, 2 refused")
	b.holds()
}

func TestExportRefusesAChainAndTakesTheOthers(t *testing.T) {
	key, other := chaintest.NewKey(), chaintest.NewKey()
	b := newBranch(t, key, other)
	good, namesake := chaintest.New("../a/agent/\n", key).Add(2), chaintest.New("../a/agent/\n", other).Add(2)
	open := chaintest.New("open", key).Add(1).Add(1, chaintest.Set("credentialSubject.action.parameters_disclosure.command", "a secret")).Add(1)
	twice := chaintest.New("twice", key).Add(2)
	write(t, b.dir, "all.jsonl", slices.Concat(jsonl(good), jsonl(namesake), jsonl(open), jsonl(twice), jsonl(twice.Fork(1).Add(1)),
		jsonl(chaintest.New("forged", chaintest.NewKey()).Add(1))))
	write(t, b.dir, "newest.json", chaintest.List(chaintest.New("part", key).Add(4).Receipts[2:]...))
	write(t, b.dir, "torn.jsonl", bytes.TrimSuffix(jsonl(chaintest.New("torn", key).Add(2)), []byte("}\n")))
	said := b.take(1, b.dir)
	b.requireText(said, "copied  ___a_agent__-", "it holds action.parameters_disclosure in clear", "does not verify: one receipt at each sequence",
		"does not verify: receipt signatures", "or give --slice", "refused torn.jsonl: ", "2 copied, 6 refused, 0 skipped")
	if b.run(0, "verify", "--repository", b.out); strings.Contains(said, "a secret") {
		t.Errorf("a value in clear was printed:\n%s", said)
	}
	b.requireText(b.take(1, b.dir, "--allow-clear", "--slice"), "4 copied, 4 refused")
	b.run(0, "verify", "--repository", "--slice", b.out)
}

func TestExportHidesNoTamperingWithADatabase(t *testing.T) {
	key := chaintest.NewKey()
	b := newBranch(t, key)
	live := chaintest.OpenDatabase(t, filepath.Join(b.dir, "receipts.db"))
	live.Append(t, dayOfMarch(4, key).Add(2).Receipts...)
	_, err := live.SQL.Exec(`UPDATE receipts SET status = 'failure'`)
	b.ok(err)
	b.requireText(b.take(1, live.Path), "does not verify: unsigned copies agree")
	b.holds()
}

func TestExportAsksTheLogAboutAChain(t *testing.T) {
	key := chaintest.NewKey()
	b, chain := newBranch(t, key), chaintest.New("demo", key).Add(3)
	b.flags = append(b.flags, "--log-url", logtest.Start(t, logtest.Options{}).URL)
	b.run(0, "submit", write(t, b.dir, "receipts.jsonl", jsonl(chain)))
	b.requireText(b.take(1, write(t, t.TempDir(), "cut.jsonl", jsonl(chain.Fork(2)))), "the log holds later receipts of it")
	path := write(t, b.dir, "receipts.jsonl", jsonl(chain.Add(1)))
	b.requireText(b.take(1, path), "not logged yet", "run logctl submit")
	b.holds()
	b.run(0, "submit", path)
	b.take(0, path)
	b.holds(jsonl(chain))
}

func TestExportTakesUnpublishedFormats(t *testing.T) {
	for name, flags := range map[string][]string{
		"liyagent-bundle.json":   {"--issuer-key", "../../../examples/liyagent-audit-key.json"},
		"agentics-receipts.json": nil,
	} {
		b, path := newBranch(t), "../../../examples/"+name
		b.flags = flags
		content, err := os.ReadFile(path)
		b.ok(err)
		b.requireText(b.take(1, path, "--since", "2026-01-03"), "issued before", "0 copied, 0 refused, 1 skipped")
		b.requireText(b.take(1, write(t, b.dir, "."+name, content)), "verify would pass over")
		// Each hash is changed, since Liyagent's fail if only some match.
		open := strings.NewReplacer(`"kind":`, `"Arguments": {"to": "a secret"}, "kind":`, `"decision":`, `"Arguments": ["a secret"], "decision":`).Replace(string(content))
		b.requireText(b.take(1, write(t, b.dir, name, []byte(open))), "it holds arguments in clear")
		b.holds()
		b.requireText(b.take(0, path, "--since", "2026-01-02T03:02:00Z"), "copied  "+name+" (", "verify needs --allow-partial")
		b.requireFiles(b.out, map[string][]byte{strings.TrimSuffix(name, ".json"): content})
		b.run(0, "verify", "--repository", "--allow-partial", b.out)
	}
	b := newBranch(t)
	b.requireText(b.take(2, "../../../examples/liyagent-bundle.json"), "give --issuer-key")
}

func TestExportOfRealDatabasesVerifies(t *testing.T) {
	for _, c := range []struct{ dir, from, key, says string }{
		{"obsigna-0.26", "receipts.db", "signing.key.pub", "2 copied, 0 refused"},
		{"obsigna-0.26", "live-wal", "signing.key.pub", "chain demo-2, 20 receipts"},
		{"obsigna-0.26", "list-all.json", "signing.key.pub", "2 copied, 0 refused"},
		{"obsigna-0.26-rotated", ".", "signing.key.pub", "chain rotated, 10 receipts"},
		{"mcp-proxy-0.3.3", "export.json", "pub.pem", "20 receipts"},
		{"mcp-proxy-0.3.3-html-escaped", "receipts.db", "pub.pem", "5 receipts"},
	} {
		b := newBranch(t)
		b.ok(os.CopyFS(b.dir, os.DirFS(vectors.Path(t, "agent-receipts/real/"+c.dir))))
		b.flags = []string{"--issuer-key", filepath.Join(b.dir, c.key), "--log-url", logtest.Start(t, logtest.Options{}).URL}
		from := filepath.Join(b.dir, c.from)
		b.run(0, "submit", from)
		b.requireText(b.take(0, from), c.says)
		b.requireText(b.take(0, from), ": 0 new")
		b.run(0, "verify", "--repository", "--complete", b.out)
	}
}
