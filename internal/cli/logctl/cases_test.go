package logctl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/test/clocktest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/verify"
)

// verdictCase is an entry of testdata/cases.yaml, which explains the members.
type verdictCase struct {
	Name                 string
	Log                  string
	Logged, Files, Since []caseFile
	Paths                []string
	Trust, Question      string
	Evidence             string
	Later                time.Duration
	Verdict              verify.Verdict
	Says                 []string
	NoPack               string `yaml:"no pack"`
}

const noVerdict verify.Verdict = "NONE"

// outputs read the verdict from each form of the result.
var outputs = map[string]func(stdout string) verify.Verdict{
	"--json=false": func(stdout string) verify.Verdict {
		if match := regexp.MustCompile(`^RESULT: ([A-Z ]*[A-Z])[. ]`).FindStringSubmatch(stdout); match != nil {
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

func TestCases(t *testing.T) {
	var cases []verdictCase
	decoder := yaml.NewDecoder(bytes.NewReader(errtest.Must(os.ReadFile("testdata/cases.yaml"))))
	decoder.KnownFields(true)
	if err := decoder.Decode(&cases); err != nil {
		t.Fatal(err)
	}
	stock := newStock(t)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { c.run(newCaseScene(t, stock, c.Log)) })
	}
}

func (c verdictCase) run(s *caseScene) {
	s.logAll(c.Logged)
	dir := s.t.TempDir()
	files := c.Files
	if files == nil {
		files = c.Logged
	}
	for _, file := range files {
		s.write(dir, file)
	}
	paths := []string{dir}
	if c.Paths != nil {
		paths = nil
		for _, path := range c.Paths {
			paths = append(paths, filepath.Join(dir, path))
		}
	}
	if c.Trust == "" && !slices.ContainsFunc(c.Logged, func(file caseFile) bool { return file.Lines == "" }) && c.Logged != nil {
		c.Trust = " " // lines have no issuer
	}
	trust := s.flags(cmp.Or(c.Trust, "--issuer-key=$KEYS/issuer.pub --issuer-key=$KEYS/custody.pub --principal-key=$KEYS/principal.pub"))
	packed, question := filepath.Join(s.t.TempDir(), "audit.pack"), s.flags(c.Question)
	s.forgetLogs()
	_, stdout, stderr := logctl(s.t, slices.Concat([]string{"pack", "--out", packed, "--log-url", s.log.URL}, trust, paths)...)
	packing := stdout + stderr
	s.logAll(c.Since)

	if c.Evidence != "" {
		if strings.Contains(c.Evidence, "$PACK") {
			paths = nil
		}
		s.variables["PACK"] = packed
		c.check(s, slices.Concat(paths, trust, question, s.flags(c.Evidence)))
		return
	}
	c.check(s, slices.Concat(paths, trust, question, s.flags("--log-url=$URL"), s.policy))
	switch written := disk.Exists(packed); {
	case written != (c.NoPack == ""), !strings.Contains(packing, c.NoPack):
		s.t.Errorf("a pack was written: %t, and the case has %q:\n%s", written, c.NoPack, packing)
	case written:
		c.Says = nil // the names and the moment are the pack's
		c.check(s, slices.Concat([]string{packed}, trust, question, s.flags("--log-key=$VKEY"), s.policy))
	}
}

// check requires the verdict, its exit code and the phrases in each output, on a machine that remembers no log.
func (c verdictCase) check(s *caseScene, args []string) {
	wantCode := map[verify.Verdict]int{
		verify.Verified: exitOK, verify.Logged: exitOK, verify.NotVerified: exitFailed, verify.PartlyChecked: exitUnchecked, noVerdict: exitUnchecked,
	}[c.Verdict]
	if c.Verdict == verify.PartlyChecked && slices.Contains(args, "--allow-partial") {
		wantCode = exitOK
	}
	var seen []string
	if strings.Contains(c.Evidence, "$REMEMBERED") {
		seen = []string{"--seen=" + string(s.log.Log.View().Checkpoint)}
	}
	askLibrary(s.t, time.Now().Add(c.Later), slices.Concat(args, seen), c.Verdict)
	for output, verdictIn := range outputs {
		if !strings.Contains(c.Evidence, "$REMEMBERED") {
			s.forgetLogs()
		}
		var stdout, stderr strings.Builder
		ctx := withClock(s.t.Context(), nil)
		if c.Later > 0 {
			ctx = withClock(ctx, clocktest.At(time.Now().Add(c.Later)))
		}
		code := run(ctx, slices.Concat([]string{"verify", output}, args), &stdout, &stderr)
		got, shown := cmp.Or(verdictIn(stdout.String()), noVerdict), stdout.String()
		if output == "--markdown" && got == verify.NotVerified && c.Verdict == noVerdict { // it has one heading for both
			got = noVerdict
		}
		if c.Verdict == verify.NotVerified || c.Verdict == noVerdict && c.Evidence == "" { // causes may be on stderr, but never what qualifies a pass
			shown += stderr.String()
		}
		if got != c.Verdict || code != wantCode || slices.ContainsFunc(c.Says, func(phrase string) bool { return !strings.Contains(shown, phrase) }) {
			s.t.Fatalf("%s %q: got %q and exit code %d, want %q and %q:\n%s%s", output, args, got, code, c.Verdict, c.Says, &stdout, &stderr)
		}
	}
}
