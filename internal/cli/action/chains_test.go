package action

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/githubtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

const (
	graceSentence = "a grace of 5 minutes before"
	exported      = "pr/.custody/receipts/fix/typo"
	trustFile     = "base/.custody/team.trust"
)

// author works with Obsigna, and opens pull requests that examples/workflow.yml checks. The
// work is done on a day long past by the log's clock, which is then set right for the job.
type author struct {
	job
	log      *logtest.Log
	logTime  atomic.Pointer[time.Time]
	key      *chaintest.Key
	database *chaintest.Database
}

func at(clock string) time.Time {
	parsed, _ := time.Parse(time.DateTime, "2026-03-04 "+clock) // a mistake gives the year 1, and fails the test
	return parsed
}

func newAuthor(t *testing.T) *author {
	t.Parallel()
	a := &author{key: chaintest.NewKey(), database: chaintest.OpenDatabase(t, filepath.Join(t.TempDir(), "receipts.db"))}
	a.job = job{t: t, workspace: t.TempDir(), github: githubtest.Start(t), inputs: exampleInputs(t)}
	a.logTime.Store(new(at("08:00:00")))
	a.log = logtest.Start(t, logtest.Options{Now: func() time.Time {
		if past := a.logTime.Load(); past != nil {
			return *past
		}
		return time.Now()
	}})
	a.write("laptop.pub", a.key.Public().PEM())
	a.run(with{"github-token": ""}) // builds logctl
	must(t, os.MkdirAll(filepath.Join(a.workspace, filepath.Dir(trustFile)), 0o700))
	a.logctl("trust", "--log-url", a.log.URL, "--issuer", "laptop-7=laptop.pub", "--out", trustFile)
	return a
}

// exampleInputs are those of the example workflow, for a branch called fix/typo.
func exampleInputs(t *testing.T) with {
	text, err := os.ReadFile("../../../examples/workflow.yml")
	must(t, err)
	var workflow struct {
		Jobs map[string]struct{ Steps []step }
	}
	must(t, yaml.Unmarshal([]byte(strings.ReplaceAll(string(text), "${{ github.head_ref }}", "fix/typo")), &workflow))
	steps := workflow.Jobs["verify"].Steps
	return steps[len(steps)-1].With
}

func (a *author) logctl(args ...string) {
	a.t.Helper()
	cmd := exec.Command(filepath.Join(runnerTemp, "receiptlog", "logctl"), args...)
	cmd.Dir, cmd.Env = a.workspace, append(os.Environ(), "XDG_STATE_HOME="+a.t.TempDir())
	if output, err := cmd.CombinedOutput(); err != nil {
		a.t.Fatalf("logctl %q: %v:\n%s", args, err, output)
	}
}

// calls adds n receipts to a chain, and logs them.
func (a *author) calls(clock string, chain *chaintest.Chain, n int) {
	a.t.Helper()
	chain.Time = at(clock)
	a.logTime.Store(new(chain.Time))
	before := len(chain.Receipts)
	a.database.Append(a.t, chain.Add(n).Receipts[before:]...)
	a.logctl("submit", a.database.Path, "--trust", trustFile)
}

func (a *author) export() {
	a.t.Helper()
	a.logctl("export", "--receipts", a.database.Path, "--out", exported, "--issuer-key", "laptop.pub")
}

func (a *author) pushes(clock string) {
	a.logTime.Store(nil)
	a.event = fmt.Sprintf(`{"pull_request": {"number": %d, "updated_at": %q}}`, githubtest.Number, at(clock).Format(time.RFC3339))
}

func (a *author) expectNoGrace(inputs with, code int, says ...string) {
	a.t.Helper()
	a.expect(inputs, code, says...)
	if report := a.github.Comments()[0].Body; strings.Contains(report, graceSentence) {
		a.t.Errorf("with %q, the grace was applied:\n%s", inputs, report)
	}
}

func TestAGreenPullRequestStaysGreenWhenItsAuthorWorksOn(t *testing.T) {
	a := newAuthor(t)
	chain := chaintest.New("2026-03-04", a.key)
	a.calls("09:00:10", chain, 7)
	a.export()
	a.calls("09:10:20", chain, 2) // the commit and the push
	a.pushes("09:10:30")
	judged := "Judged as of 4 March 2026, 09:05 UTC, " + graceSentence + " the event."
	a.expect(nil, 0, "**Verified.**", "laptop-7", "2 later receipts", judged)

	a.calls("11:00:00", chain, 4)
	a.pushes("09:10:30")
	a.expect(nil, 0, "**Verified.**", "6 later receipts", judged)
	a.expect(with{"complete": "issuer"}, 0, "**Verified.**", "6 later receipts", judged)
	a.expect(with{"complete": "true", "from": "3"}, 0, "**Verified.**", judged)
	a.expectNoGrace(with{"complete": "true", "from": "21"}, 1, "**Not verified.**") // a range that begins inside the grace
	a.event = fmt.Sprintf(`{"pull_request": {"number": %d}, "repository": {"pushed_at": %d}}`, githubtest.Number, at("09:10:30").Unix())
	a.expect(nil, 0, judged)

	a.expectNoGrace(with{"until": " Now\r\n"}, 1, "chain is whole")
	a.expectNoGrace(with{"until": "2026-03-04T10:00:00Z"}, 1, "chain is whole")
	a.expectNoGrace(with{"until": "2026-03-04T09:10:00Z"}, 0, "**Verified.**")
	a.expectNoGrace(with{"slice": "true"}, 0, "**Verified.**")
	a.expectNoGrace(with{"to": "21"}, 0, "**Verified.**")
	a.expectNoGrace(with{"trust": "(not given)", "issuer-key": "laptop.pub"}, 0, "No log was asked")
	for _, refused := range []with{{"slice": "true", "until": "2026-03-05"}, {"to": "21", "until": "2026-03-05"}, {"until": "soon"}, {"slice": "yes"}} {
		a.expect(refused, 2, "**Not verified.**")
	}
}

func TestATailCutFromBeforeTheGraceIsRed(t *testing.T) {
	a := newAuthor(t)
	chain := chaintest.New("2026-03-04", a.key)
	a.calls("09:00:10", chain, 3)
	a.export()
	a.calls("09:04:50", chain, 1)
	a.pushes("09:09:59")
	a.expect(nil, 0, "09:04 UTC", "1 later receipt")
	a.pushes("09:10:00")
	a.expect(nil, 1, "**Not verified.**", "chain is whole", "09:05 UTC")

	const oldCommit = `{"head_commit": {"timestamp": "2026-03-04T09:01:00Z"}}`
	a.event = fmt.Sprintf(`{"pull_request": {"number": %d}, "merge_group": %s}`, githubtest.Number, oldCommit)
	a.expect(nil, 1, "chain is whole", graceSentence+" this run")
	a.event = fmt.Sprintf(`{"pull_request": {"number": %d, "updated_at": "2999-01-01T00:00:00Z"}}`, githubtest.Number)
	a.expectNoGrace(nil, 1, "chain is whole")
}

func TestADeletedChainIsCaughtForTheIssuer(t *testing.T) {
	a := newAuthor(t)
	a.calls("08:30:00", chaintest.New("earlier", a.key), 2)
	a.calls("09:00:10", chaintest.New("kept", a.key), 2)
	a.calls("09:01:10", chaintest.New("deleted", a.key), 1)
	a.export()
	a.pushes("09:10:30")
	remove := func(id string) {
		paths, _ := filepath.Glob(filepath.Join(a.workspace, exported, id+"-*.jsonl"))
		must(t, os.Remove(paths[0]))
	}
	remove("earlier")
	period := with{"complete": "issuer", "since": "2026-03-04T09:00:00Z"}
	a.expect(period, 0, "**Verified.**")
	a.expect(with{"complete": "issuer"}, 1, "**Not verified.**", "2 receipts of laptop-7")
	remove("deleted")
	a.expect(nil, 0, "**Verified.**")
	a.expect(period, 1, "**Not verified.**", "1 receipt of laptop-7")
	period["except"] = "14\n"
	a.expect(period, 0, "**Verified.**", "14")

	// A period that begins inside the grace is not taken for an empty one.
	a.pushes("09:02:00")
	a.expectNoGrace(with{"since": "2026-03-04T09:00:00Z"}, 1, "1 receipt of laptop-7")
}

func TestAnIssuersFirstMinutesAreJudgedAsOfNow(t *testing.T) {
	a := newAuthor(t)
	a.write("notes.txt", []byte("the log is older than the trail"))
	a.logctl("submit", "notes.txt", "--log-url", a.log.URL)
	chain := chaintest.New("2026-03-04", a.key)
	a.calls("09:00:10", chain, 2)
	a.export()
	a.pushes("09:02:00")
	a.expectNoGrace(with{"complete": "issuer"}, 0, "**Verified.**")
	a.expectNoGrace(with{"since": "2026-03-04"}, 0, "**Verified.**")
}

func TestOnlyTheInputsSayWhomToTrust(t *testing.T) {
	a := newAuthor(t)
	a.calls("09:00:10", chaintest.New("2026-03-04", a.key), 1)
	a.export()
	a.pushes("09:10:30")
	for _, value := range []string{trustFile, "absent.trust", ""} {
		a.env = []string{"LOGCTL_TRUST=" + value}
		a.expect(nil, 0, "laptop-7")
		if o := a.run(with{"trust": "(not given)", "issuer-key": "laptop.pub"}); o.code != 0 || strings.Contains(o.log, "LOGCTL_TRUST") || strings.Contains(o.log, "laptop-7") {
			t.Errorf("exit code %d:\n%s", o.code, o.log)
		}
		if o := a.run(with{"trust": "(not given)"}); o.code != 2 || !strings.Contains(o.log, "give the input trust or issuer-key") {
			t.Errorf("exit code %d:\n%s", o.code, o.log)
		}
	}
}

func TestTheGraceIsStated(t *testing.T) {
	for _, path := range []string{"action.yml", "docs/pull-requests.md"} {
		text, err := os.ReadFile("../../../" + path)
		if err != nil || !strings.Contains(strings.Join(strings.Fields(string(text)), " "), strings.TrimSuffix(graceSentence, " before")) {
			t.Errorf("%s does not state it: %v", path, err)
		}
	}
}
