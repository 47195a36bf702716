package logctl

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/verify"
)

// outputs read the verdict from each form of the result.
var outputs = map[string]func(stdout string) verify.Verdict{
	"--json=false": func(stdout string) verify.Verdict {
		if match := regexp.MustCompile(`(?m)^RESULT: (.*)$`).FindStringSubmatch(stdout); match != nil {
			return verify.Verdict(match[1])
		}
		return ""
	},
	"--json": func(stdout string) verify.Verdict {
		var result struct{ Verdict verify.Verdict }
		_ = json.Unmarshal([]byte(stdout), &result) // an early error prints none
		return result.Verdict
	},
	"--markdown": func(stdout string) verify.Verdict {
		return verify.Verdict(strings.ToUpper(regexp.MustCompile(`(?m)^\*\*(.*?)\.\*\*`).FindStringSubmatch(stdout)[1]))
	},
}

func TestEveryOutputGivesOneVerdict(t *testing.T) {
	s, issuer := newPackScene(t, 0), custodytest.NewIssuer()
	keys := []string{s.issuerFlag, "--issuer-key=" + s.file("custody.pub", issuer.Key.Public().PEM()), s.keyFlag}
	demo, good, forged := chaintest.New("demo", s.issuer).Add(3), issuer.SDKReceipt(), custodytest.NewIssuer().SDKReceipt()
	chain, live, proofs := s.submit(demo), "--log-url="+s.log.URL, "--proofs="+t.TempDir()
	// beside returns a directory with the good receipt and one more file.
	beside := func(name string, content []byte) string {
		dir := filepath.Dir(good.Write(t, t.TempDir()))
		if err := os.Mkdir(filepath.Join(dir, "sub"), 0o700); err != nil {
			t.Fatal(err)
		}
		write(t, dir, name, content)
		return dir
	}
	clean := beside(".gitkeep", nil)
	s.run(0, "", slices.Concat([]string{"submit", clean, chain, live, proofs}, keys)...)
	packed := s.pack(0, "", chain)

	const none, ok, partly, failed = "", verify.Verified, verify.PartlyChecked, verify.NotVerified
	for name, c := range map[string]struct {
		args  []string
		later time.Duration
		// want and inRepository are the verdicts without and with --repository.
		want, inRepository verify.Verdict
	}{
		"all is there":                 {[]string{clean, chain, live, "--complete"}, 0, ok, ok},
		"a chain left out":             {[]string{clean, live, "--complete"}, 0, failed, failed},
		"a forgery in a subdirectory":  {[]string{beside("sub/"+forged.ID+".json", forged.JSON()), live}, 0, failed, failed},
		"a forgery not named *.json":   {[]string{beside("old.bak", forged.JSON()), live}, 0, failed, failed},
		"a forged authorization":       {[]string{beside("x.authorization.json", forged.JSON()), live}, 0, failed, failed},
		"a damaged receipt":            {[]string{beside("cut.json", good.JSON()[:900]), live}, 0, none, none},
		"a path that is gone":          {[]string{clean, filepath.Join(clean, "gone"), live}, 0, none, none},
		"no files":                     {[]string{t.TempDir(), live}, 0, none, none},
		"a copy under another name":    {[]string{beside("copy.json", good.JSON()), live}, 0, ok, failed},
		"a README":                     {[]string{beside("README.md", []byte("text")), live}, 0, failed, ok},
		"a chain cut to one receipt":   {[]string{s.file("1.json", demo.Receipts[0]), live}, 0, partly, failed},
		"one receipt as a slice":       {[]string{s.file("2.json", demo.Receipts[1]), live, "--slice"}, 0, ok, ok},
		"stored proofs of a bundle":    {[]string{clean, proofs}, 0, ok, ok},
		"stored proofs of a chain":     {[]string{chain, proofs}, 0, partly, partly},
		"an old head":                  {[]string{chain, live}, time.Hour, none, none},
		"a fresh pack":                 {[]string{packed}, 0, ok, none},
		"an old pack":                  {[]string{packed}, time.Hour, none, none},
		"an old pack, at a named size": {[]string{packed, "--to=6"}, time.Hour, ok, ok},
		"a pack older than allowed":    {[]string{packed, "--max-age=30m"}, time.Hour, failed, failed},
	} {
		for rules, want := range map[string]verify.Verdict{"--repository=false": c.want, "--repository": c.inRepository} {
			wantCode := map[verify.Verdict]int{ok: exitOK, failed: exitFailed, partly: exitUnchecked, none: exitUnchecked}[want]
			for output, verdictIn := range outputs {
				var stdout, stderr strings.Builder
				ctx := withClock(t.Context(), clocktest.At(time.Now().Add(c.later)))
				code := run(ctx, slices.Concat([]string{"verify", rules, output}, keys, c.args), &stdout, &stderr)
				got := verdictIn(stdout.String())
				if output == "--markdown" && got == failed && want == none { // it has one heading for both
					got = none
				}
				if got != want || code != wantCode {
					t.Errorf("%s, %s %s: got %q and exit code %d, want %q:\n%s%s", name, rules, output, got, code, want, &stdout, &stderr)
				}
			}
		}
	}
}
