package action

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/test/custodytest"
	"github.com/receiptlog/receiptlog/internal/test/githubtest"
	"github.com/receiptlog/receiptlog/internal/test/logtest"
	"github.com/receiptlog/receiptlog/internal/test/witnesstest"
	"github.com/receiptlog/receiptlog/verify"
)

type with = map[string]string

// pullRequest has two synthetic receipts, which a real log holds.
type pullRequest struct {
	job
	log      *logtest.Log
	issuer   *custodytest.Issuer
	receipts []string
}

func newPullRequest(t *testing.T, options logtest.Options, comments ...githubtest.Comment) *pullRequest {
	t.Parallel()
	p := &pullRequest{log: logtest.Start(t, options), issuer: custodytest.NewIssuer()}
	p.job = job{
		t: t, workspace: t.TempDir(), github: githubtest.Start(t, comments...),
		event:  fmt.Sprintf(`{"action": "synchronize", "pull_request": {"number": %d}}`, githubtest.Number),
		inputs: with{"issuer-key": "issuer.pub", "log-url": p.log.URL, "log-id": p.log.LogID, "pin": p.log.Key.Public().ID()},
	}
	log, err := client.New(client.Config{URL: p.log.URL})
	must(t, err)
	p.issuer.Append = func(leaf checkpoint.Hash) (checkpoint.Envelope, checkpoint.Inclusion) {
		proof, err := log.Append(context.Background(), client.Entry{Leaf: leaf})
		must(t, err)
		return proof.Head.TreeHead, proof.Inclusion
	}
	p.write("issuer.pub", p.issuer.Key.Public().PEM())
	p.add(p.issuer.SDKReceipt())
	p.add(p.issuer.SDKReceipt())
	return p
}

func (j *job) write(name string, content []byte) string {
	path := filepath.Join(j.workspace, name)
	must(j.t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(j.t, os.WriteFile(path, content, 0o600))
	return path
}

func (p *pullRequest) add(bundle custodytest.Bundle) {
	p.receipts = append(p.receipts, p.write(".custody/receipts/"+bundle.ID+".json", bundle.JSON()))
}

// expect also requires that the last comment is the summary, and that the runner was told nothing.
func (j *job) expect(inputs with, code int, says ...string) {
	j.t.Helper()
	o := j.run(inputs)
	comments := j.github.Comments()
	if o.code != code || len(comments) == 0 || comments[len(comments)-1].Body != o.summary || o.commands() != nil ||
		!strings.HasPrefix(o.summary, verify.MarkdownMarker+"\n") || strings.Contains(o.log, githubtest.Token) ||
		slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(o.summary, text) }) {
		j.t.Fatalf("with %q: exit code %d and %d comments, want %d and %q:\n%s", inputs, o.code, len(comments), code, says, o.log)
	}
}

func TestInputsReachTheShellOnlyThroughTheEnvironment(t *testing.T) {
	action, passed := readAction(t), ""
	for _, s := range action.Runs.Steps {
		if strings.Contains(s.Run, "${{") {
			t.Errorf("step %q has an expression in its script", s.Name)
		}
		passed += fmt.Sprint(s.Env)
	}
	for name, input := range action.Inputs {
		if input.DeprecationMessage == "" && !strings.Contains(passed, "${{ inputs."+name+" }}") {
			t.Errorf("input %s is not used", name)
		}
	}
}

func TestOneCommentFollowsTheVerdict(t *testing.T) {
	others := slices.Repeat([]githubtest.Comment{{Author: "stranger", Body: verify.MarkdownMarker + "\n**Verified.**"}}, 250)
	p := newPullRequest(t, logtest.Options{}, others...)
	p.expect(nil, 0, "**Verified.** 2 receipts, signed by `key ", "log `"+p.log.LogID+"`", "pinned), asked now", "**Completeness:** not checked")
	p.expect(with{"pin": checkpoint.GenerateKey().Public().ID()}, 1, ", so 2 receipts do not verify.", "log key is the trusted key")
	p.expect(with{"log-id": "another"}, 1, ", so 2 receipts do not verify.")
	p.expect(with{"path": "absent"}, 2, "`cannot be read`")
	for _, broken := range []with{{"issuer-key": "absent.pub"}, {"issuer-key": " \r\n"}, {"complete": "yes"}, {"pin": "a\nb"}, {"path": ""}} {
		p.expect(broken, 2, "**Not verified.** The check could not be run.")
	}
	p.write(".custody/receipts/forged.json", custodytest.NewIssuer().SDKReceipt().JSON())
	p.expect(nil, 1, "1 of 3 receipts fails the check", "| `forged` | - | - | - | - | `receipt signature (issuer key)` |")
	must(t, p.log.Close())
	p.expect(nil, 2, "**Not verified.** The check could not be finished")
	if got := p.github.Comments(); len(got) != len(others)+1 || !slices.Equal(got[:len(others)], others) {
		t.Errorf("there are %d comments, want the stranger's unchanged and one more", len(got))
	}
}

func TestAnEmptyInputTurnsNoCheckOff(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	for name, input := range readAction(t).Inputs {
		if name == "github-token" || input.DeprecationMessage != "" { // neither bears on the verdict
			continue
		}
		for _, blank := range []string{"", " \r\n"} {
			if o := p.run(with{name: blank}); o.code != 2 || !strings.Contains(o.log, "the input "+name+" is empty") || !strings.Contains(o.summary, "**Not verified.**") {
				t.Errorf("with %s: %q, exit code %d:\n%s", name, blank, o.code, o.log)
			}
		}
	}
}

func TestPartialChecksAndDelays(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	p.issuer.Now = time.Now().Add(-48 * time.Hour)
	granted, _ := p.issuer.GatewayReceipt()
	p.add(granted)
	p.write("principal.pub", p.issuer.Principal.Public().PEM())
	p.expect(nil, 2, "**Partly checked.**")
	p.expect(with{"allow-partial": "True\r\n"}, 0, "**Partly checked.**")
	p.expect(with{"principal-key": "principal.pub"}, 0, "**Verified.** 3 receipts,")
	p.expect(with{"principal-key": "principal.pub", "max-delay": "1h"}, 1, "1 of 3", "logged within the allowed delay")
}

func TestAPolicysWitnessesAreNamed(t *testing.T) {
	key := checkpoint.GenerateKey()
	vkey := key.Public().VerifierKey("example.com/log")
	witness := witnesstest.Start(t, witnesstest.Options{LogVKeys: []string{vkey}})
	text := fmt.Sprintf("log %s\nwitness w %v %s\nquorum w\n", vkey, witness.WitnessKey, witness.URL)
	policy, err := checkpoint.ParsePolicy([]byte(text))
	must(t, err)
	p := newPullRequest(t, logtest.Options{Key: key, LogID: "example.com/log", Policy: policy})
	p.write("policy.txt", []byte(strings.Replace(text, vkey, vkey+" "+p.log.URL, 1)))
	p.inputs = with{"issuer-key": "issuer.pub"}
	p.expect(with{"policy": "policy.txt", "complete": "true"}, 0, "**Verified.**", "and 1 witness", "by the witnesses")
	p.expect(with{"log-key": vkey}, 0, "**Verified.**", "pinned), by its signed proofs")
}

func TestOddValuesStayData(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	const odd = `-a "b" 'c' $(touch ran) ` + "`touch ran`" + ` ;* \n`
	p.write(odd+".pub", p.issuer.Key.Public().PEM())
	p.write("other.pub", checkpoint.GenerateKey().Public().PEM())
	must(t, os.Rename(filepath.Join(p.workspace, ".custody/receipts"), filepath.Join(p.workspace, odd)))
	p.inputs["path"], p.inputs["issuer-key"] = odd+"\r\n", "\r\n  other.pub \r\n\r\n\t"+odd+".pub\r\n"
	p.expect(with{"log-url": " " + p.log.URL + "\r\n\n", "comment-author": "GitHub-Actions[bot]\n"}, 0, "**Verified.** 2 receipts,")
	p.expect(with{"log-id": odd}, 1, "do not verify")
	p.expect(with{"path": "--help"}, 2, "`cannot be read`")
	p.expect(with{"issuer-key": "##[error]absent"}, 2, "could not be run")
	p.write(odd+"/a\n::error::b ##[error]c.json", []byte("{}"))
	p.expect(nil, 1, "| `a?::error::b ##?error]c` |")
	if _, err := os.Stat(filepath.Join(p.workspace, "ran")); err == nil || len(p.github.Comments()) != 1 {
		t.Error("an input was run as a command, or there are several comments")
	}
}

func TestNoCommentIsNoFailure(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	check := func(inputs with, code, requests int, warning string) {
		t.Helper()
		before := p.github.Requests()
		o := p.run(inputs)
		told := strings.Join(o.commands(), "\n")
		if o.code != code || !strings.Contains(o.summary, "| Receipt |") || p.github.Requests()-before != requests || len(p.github.Comments()) > 0 ||
			!strings.Contains(told, warning) || strings.HasPrefix(told, "::warning::") != (warning != "") || strings.Contains(o.log+o.summary, "synthetic-") {
			t.Errorf("with %q: exit code %d after %d requests:\n%s", inputs, o.code, p.github.Requests()-before, o.log)
		}
	}
	check(with{"github-token": githubtest.ReadOnlyToken}, 0, 2, "pull-requests: write")
	check(with{"github-token": githubtest.ReadOnlyToken, "log-id": "another"}, 1, 2, "403")
	check(with{"github-token": "synthetic-expired"}, 0, 1, "Bad credentials")
	check(with{"github-token": ""}, 0, 0, "")
	p.event = fmt.Sprintf(`{"pull_request": {"number": %d, "head": {"repo": {"id": 2}}, "base": {"repo": {"id": 1}}}}`, githubtest.Number)
	check(with{"github-token": githubtest.ReadOnlyToken}, 0, 2, "")
	check(with{"github-token": githubtest.ReadOnlyToken, "log-id": "another"}, 1, 2, "")
	check(with{"github-token": "synthetic-expired"}, 0, 1, "Bad credentials")
	p.event = `{"ref": "refs/heads/main"}`
	check(nil, 0, 0, "")
	p.event = "cut"
	check(nil, 0, 0, "not a workflow's event")
}

func TestALeftOutReceiptFails(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	p.add(p.issuer.SDKReceipt())
	p.inputs["complete"] = "true"
	p.expect(with{"from": "0"}, 0, "**Completeness:** complete.")
	must(t, os.Remove(p.receipts[0]))
	must(t, os.Remove(p.receipts[2]))
	p.expect(nil, 1, "**Not verified.**", "**not complete**: `2 leaves")
	p.expect(with{"from": "1", "to": "2"}, 0, "**Verified.**", "from 1 up to 2", "2 lie outside")
	p.expect(with{"complete": "false"}, 0, "**Completeness:** not checked")
}

func TestALinkCannotStandInForTheReceipts(t *testing.T) {
	p := newPullRequest(t, logtest.Options{})
	must(t, os.Symlink(".custody", filepath.Join(p.workspace, "pr")))
	must(t, os.Symlink(".custody/receipts", filepath.Join(p.workspace, "linked")))
	for _, path := range []string{"pr/receipts", "linked", "./linked/", filepath.Join(p.workspace, "pr/receipts")} {
		p.expect(with{"path": path}, 2, "could not be run")
	}
	p.expect(with{"path": filepath.Join(p.workspace, ".custody/receipts")}, 0, "**Verified.**")
}
