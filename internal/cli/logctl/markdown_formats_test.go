package logctl

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

func TestMarkdownOfAChain(t *testing.T) {
	r, key := newReview(t), chaintest.NewKey()
	r.key = key.Write(t, t.TempDir(), "chain.pub")
	log, receipts := "--log-url="+logtest.Start(t, logtest.Options{}).URL, chaintest.New("demo", key).Add(5).Receipts
	path := write(t, r.dir, "receipts.jsonl", chaintest.JSONL(receipts...))
	report, _ := r.markdown(0)
	r.requireText(report, "**Chains:** none is shown to be whole")
	if code, stdout, stderr := logctl(t, "submit", r.dir, log, "--issuer-key", r.key); code != 0 {
		t.Fatal(stdout, stderr)
	}
	report, _ = r.markdown(0, log)
	r.requireText(report, "**Verified.** 5 receipts, signed by `key ", "**Chains:** the chain is shown to be whole.", "UTC, by the log (size ")
	rows := regexp.MustCompile(`(?m)^\| .demo., sequence (\d) \| \d{4}-\S+ \S+ \| .key `+key.Public().ID()[:12]+`. \| .read_file. \| success \| verified \|$`).FindAllStringSubmatch(report, -1)
	if len(rows) != 5 || rows[0][1] != "1" || rows[4][1] != "5" {
		t.Errorf("want a row for each of 5 calls:\n%s", report)
	}

	// Cut to its first receipt, the chain is still a chain, whether its file or its directory is named.
	write(t, r.dir, "receipts.jsonl", receipts[0])
	for _, r.dir = range []string{r.dir, path} {
		report, stderr := r.markdown(1, log)
		r.requireText(report, "1 chain lacks receipts that the log holds.", "| `receipts.jsonl` | - | - | - | - | failed: `chain is whole` |")
		if r.requireText(stderr, "chain demo ends at 1 here; the log holds 5"); strings.Contains(report, "demo") {
			t.Errorf("the file's content is in:\n%s", report)
		}
	}
	report, _ = r.markdown(0, log, "--slice")
	r.requireText(report, "**Chains:** none is shown to be whole")
}

func TestMarkdownOfUnpublishedFormats(t *testing.T) {
	r, log := newReview(t), "--log-url="+logtest.Start(t, logtest.Options{}).URL
	for name, count := range map[string]string{"liyagent-bundle": " (3 receipts)", "agentics-receipts": ""} {
		path := "../../../examples/" + name + ".json"
		logctl(t, "submit", path, log)
		code, report, _ := logctl(t, "verify", "--markdown", path, log)
		if r.requireText(report, "**Partly checked.**", "| `"+name+"`"+count+" | - | - | - | - | partly checked, without `"); code != 2 {
			t.Errorf("%s: exit code %d, want 2", name, code)
		}
	}
	_, _, stderr := logctl(t, "verify", "--markdown", "../../../examples/liyagent-bundle.json")
	r.requireText(stderr, "pin the instance's key with --issuer-fingerprint")
}

func TestMarkdownCompleteness(t *testing.T) {
	r, log := newReview(t), "--log-url="+logtest.Start(t, logtest.Options{}).URL
	var paths []string
	for range 2 {
		paths = append(paths, r.issuer.SDKReceipt().Write(t, r.dir))
		logctl(t, "submit", r.dir, log)
	}
	report, _ := r.markdown(0, log, "--complete")
	r.requireText(report, "**Completeness:** complete.", "the 2 leaves from 0 up to 2")

	r.ok(os.Rename(paths[1], filepath.Join(r.dir, "."+filepath.Base(paths[1]))))
	report, _ = r.markdown(1, log, "--complete")
	r.requireText(report, "**Not verified.** Leaf 1 belongs to no given receipt", "**not complete**: `leaf 1 belongs")

	r.dir = t.TempDir()
	report, _ = r.markdown(1, log, "--complete")
	if r.requireText(report, "No receipt bundles found.", "**not complete**"); strings.Contains(report, "| Receipt") {
		t.Errorf("there is a table in:\n%s", report)
	}
}

func TestMarkdownCountsACallThatLeftNoReceipt(t *testing.T) {
	r := newReview(t)
	log := "--log-url=" + logtest.Start(t, logtest.Options{}).URL
	principal := "--principal-key=" + write(t, t.TempDir(), "principal.pub", r.issuer.Principal.Public().PEM())
	granted, authorization := r.issuer.GatewayReceipt()
	granted.Write(t, r.dir)
	write(t, r.dir, granted.ID+".authorization.json", authorization.JSON())
	unfinished, authorization := r.issuer.GatewayReceipt()
	write(t, r.dir, unfinished.ID+".authorization.json", authorization.JSON())
	logctl(t, "submit", r.dir, log)
	report, _ := r.markdown(0, log, principal, "--complete")
	r.requireText(report, "**Verified.** 2 receipts, signed by", "**Completeness:** complete.", "authorized")
}
