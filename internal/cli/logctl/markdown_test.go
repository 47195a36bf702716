package logctl

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

// review is a directory of synthetic receipts, and their issuer.
type review struct {
	t        *testing.T
	issuer   *custodytest.Issuer
	dir, key string
}

func newReview(t *testing.T) review {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	issuer := custodytest.NewIssuer()
	return review{t, issuer, t.TempDir(), write(t, t.TempDir(), "issuer.pub", issuer.Key.Public().PEM())}
}

func (r review) markdown(code int, flags ...string) (report, stderr string) {
	r.t.Helper()
	got, report, stderr := logctl(r.t, append([]string{"verify", "--repository", "--markdown", r.dir, "--issuer-key", r.key}, flags...)...)
	if got != code {
		r.t.Fatalf("exit code %d, want %d:\n%s%s", got, code, report, stderr)
	}
	return report, stderr
}

func (r review) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r review) requireText(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestMarkdownReport(t *testing.T) {
	r := newReview(t)
	good := r.issuer.SDKReceipt()
	good.Write(t, r.dir)
	granted, _ := r.issuer.GatewayReceipt()
	granted.Write(t, r.dir)
	write(t, r.dir, "w-copy.json", good.JSON())
	write(t, r.dir, "x-forged.json", custodytest.NewIssuer().SDKReceipt().JSON())
	write(t, r.dir, "y-other.json", []byte(`{"name": "shop"}`))
	write(t, r.dir, "z-text.json", []byte("hello"))
	write(t, r.dir, "cut.json", good.JSON()[:900])
	report, stderr := r.markdown(1)
	signer := "key " + r.issuer.Key.Public().ID()[:12]
	want := strings.ReplaceAll(`<!-- agent-custody -->
## agent-custody receipts

**Not verified.** 2 of 4 receipts and 2 other files do not verify. 1 file could not be checked.

- **Failed** (1 receipt): ~file name matches receipt id~
- **Failed** (1 receipt): ~receipt signature (issuer key)~
- **Failed** (2 files): ~file is a receipt~
- **Not checked** (1 receipt): ~delegation signature (principal key): no principal key was given~
- **Not checked** (1 receipt): ~delegation binds principal and agent: no principal key was given~
- **Completeness:** not checked, so receipts may have been left out.
- **Rests on:** for what did not fail, the issuer's key alone, whose holder could have rewritten, dropped or backdated receipts.

| Receipt | Time (UTC) | Signer | Tool | Outcome | Result |
| --- | --- | --- | --- | --- | --- |
| ~w-copy~ | - | - | - | - | ~file name matches receipt id~ |
| ~x-forged~ | - | - | - | - | ~receipt signature (issuer key)~ |
| ~y-other~ | - | - | - | - | ~not a receipt bundle~ |
| ~z-text~ | - | - | - | - | ~not a JSON file~ |
| ~cut~ | - | - | - | - | ~not a JSON file~ |
| ~`+granted.ID+`~ | TIME | ~`+signer+`~ | ~orders.refund~ | executed | partly checked, without ~delegation signature (principal key)~; ~delegation binds principal and agent~ |
| ~`+good.ID+`~ | TIME | ~`+signer+`~ | ~orders.refund~ | executed | verified |

- **Time:** the oldest is ~x~: dated x by its issuer; nobody else vouches for a time.
- **Not shown:** that what a receipt says is true, or that every call has a receipt.
`, "~", "`")
	report = regexp.MustCompile(`\| \d{4}-\d\d-\d\d \d\d:\d\d:\d\d \|`).ReplaceAllString(report, "| TIME |")
	if report = regexp.MustCompile(`oldest is \S+ dated \S+`).ReplaceAllString(report, "oldest is `x`: dated x"); report != want {
		t.Errorf("got:\n%s\nwant:\n%s", report, want)
	}
	r.requireText(stderr, "cut.json: this agent-custody receipt is damaged", "FAIL  receipt signature")
}

func TestMarkdownDirectoryRules(t *testing.T) {
	r := newReview(t)
	granted, authorization := r.issuer.GatewayReceipt()
	granted.Write(t, r.dir)
	forged := custodytest.NewIssuer().SDKReceipt()
	write(t, r.dir, granted.ID+".authorization.json", authorization.JSON())
	write(t, r.dir, "README.md", []byte("text"))
	write(t, r.dir, ".gitkeep", nil)
	r.ok(os.Mkdir(filepath.Join(r.dir, "sub"), 0o700))
	principal := "--principal-key=" + write(t, t.TempDir(), "principal.pub", r.issuer.Principal.Public().PEM())
	dir := r.dir
	t.Chdir(dir)
	for _, r.dir = range []string{dir, dir + "/", ".", "sub/.."} {
		report, stderr := r.markdown(0, principal)
		r.requireText(report, "**Verified.** 1 receipt is signed by `key ", "`. No log was asked.", "**Passed over:** 3 paths.")
		r.requireText(stderr, "README.md: it is no receipt", ".authorization.json: it is an authorization")
	}
	report, _ := r.markdown(1, principal, "README.md")
	r.requireText(report, "| `README.md` | - | - | - | - | `not a JSON file` |")
	report, _ = r.markdown(2, principal, "absent")
	r.requireText(report, "| `absent` | - | - | - | - | `cannot be read` |")
	for _, name := range []string{"old.json.bak", "disguised.authorization.json", "sub/" + forged.ID + ".json"} {
		path := write(t, dir, name, forged.JSON())
		report, _ := r.markdown(1, principal)
		r.requireText(report, "1 of 2 receipts fails the check `receipt signature (issuer key)`.")
		r.ok(os.Remove(path))
	}

	r.ok(os.Remove(granted.ID + ".json"))
	report, _ = r.markdown(2, principal)
	r.requireText(report, "No receipt bundles found")

	authorization.Write(t, dir) // in place of its receipt
	report, _ = r.markdown(1, principal)
	r.requireText(report, "`file name matches receipt id`")
}

func TestMarkdownCountsEveryFailure(t *testing.T) {
	r := newReview(t)
	r.issuer.SDKReceipt().Write(t, r.dir)
	for i := range 205 {
		write(t, r.dir, fmt.Sprintf("z%d.json", i), []byte("{}"))
	}
	report, _ := r.markdown(1)
	r.requireText(report, "205 files fail the check `file is a receipt`.", "\n\n6 more rows are not shown, of which 5 do not verify.\n")
	if rows := strings.Count(report, "\n| `"); rows != 200 || strings.Contains(report, "| verified |") {
		t.Errorf("%d rows, want 200 failures", rows)
	}
}

func TestMarkdownTextStaysText(t *testing.T) {
	const hostile = "a|`b` <img> @everyone \\ ##[error]\n::error::é"
	const shown = "`a??b? ?img? @everyone ? ##?error]?"
	r := newReview(t)
	log := logtest.Start(t, logtest.Options{LogID: "@everyone/`<b>##[error]"})
	r.issuer.Seal(r.issuer.SDK().Set("tool.name", hostile+strings.Repeat("x", 100))).Write(t, r.dir)
	logctl(t, "submit", r.dir, "--log-url", log.URL)
	write(t, r.dir, hostile+".json", []byte("{}"))
	write(t, r.dir, "."+hostile, nil)
	r.issuer.Seal(r.issuer.SDK().Set("tool.name", "PRIVATE").Set("issuer.keyid", "PRIVATE").Set("request.args.amount", 1).
		Set("facts.PRIVATE", custodytest.Object{"tool": "t", "args": custodytest.Object{}, "value": 1, "provenance": "observed"}).
		Set("capture", custodytest.Object{"mode": "digest", "withheld": [][]string{{"facts", "PRIVATE", "value"}, {"session", "PRIVATE"}}}),
	).Write(t, r.dir)
	report, stderr := r.markdown(1, "--log-url", log.URL)
	r.requireText(report, "| "+shown+"::error::?` | - |", shown+"::error::?xxx", "xxx...` | executed", "log `@everyone/??b?##?error]`", "`fact * value` (+2 more)")
	outside := regexp.MustCompile("`[^`\n]{1,600}`").ReplaceAllString(strings.TrimPrefix(report, "<!-- agent-custody -->"), "")
	if strings.ContainsAny(outside, "`<>@\\") || strings.Contains(report, "PRIVATE") || regexp.MustCompile(`(?m)##\[|^\s*::`).MatchString(report+stderr) {
		t.Errorf("text got out:\n%s%s", report, stderr)
	}
}

func TestMarkdownWithoutAVerdict(t *testing.T) {
	r := newReview(t)
	const none = "<!-- agent-custody -->\n## agent-custody receipts\n\n**Not verified.** No receipt bundles found.\n"
	if report, _ := r.markdown(2, "--allow-partial"); report != none {
		t.Errorf("got:\n%s", report)
	}
	granted, _ := r.issuer.GatewayReceipt()
	granted.Write(t, r.dir)
	report, _ := r.markdown(0, "--allow-partial")
	if r.requireText(report, "**Partly checked.**"); strings.Contains(strings.ToLower(report), "verified") {
		t.Errorf("got:\n%s", report)
	}
	log := logtest.Start(t, logtest.Options{})
	r.ok(log.Close())
	report, _ = r.markdown(2, "--allow-partial", "--log-url", log.URL)
	r.requireText(report, "**Not verified.** The check could not be finished. The cause: `")

	for _, flag := range []string{"--json", "--disclose=" + write(t, t.TempDir(), "d.json", []byte("{}"))} {
		report, stderr := r.markdown(2, flag)
		if r.requireText(stderr, "--markdown cannot be combined"); report != "" {
			t.Errorf("got:\n%s", report)
		}
	}
	write(t, r.dir, "cut.json", granted.JSON()[:900])
	report, _ = r.markdown(2, "--allow-partial")
	r.requireText(report, "**Not verified.** 1 file could not be checked.")
}

func TestMarkdownOfAPlainFile(t *testing.T) {
	r := newReview(t)
	log, path := logtest.Start(t, logtest.Options{}), write(t, r.dir, "notes.txt", []byte("text"))
	logctl(t, "submit", path, "--log-url", log.URL)
	_, report, _ := logctl(t, "verify", "--markdown", path, "--log-url", log.URL)
	r.requireText(report, "**Logged.**", "| `notes.txt` | - | - | - | - | logged, but no receipt |", "remembered), asked now")
}
