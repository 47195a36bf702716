package action

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/receiptlog/receiptlog/internal/test/githubtest"
)

type step struct {
	Name, Uses, Shell, Run string
	Env, With              map[string]string
}

type metadata struct {
	Name, Description string
	Inputs            map[string]struct {
		Description, Default string
		Required             bool
		DeprecationMessage   string `yaml:"deprecationMessage"`
	}
	Runs struct {
		Using string
		Steps []step
	}
}

// readAction refuses a member, such as `if`, that this runner would not honour.
func readAction(t *testing.T) (action metadata) {
	t.Helper()
	file, err := os.Open("../../../action.yml")
	must(t, err)
	defer file.Close()
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	must(t, decoder.Decode(&action))
	return action
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runnerTemp is shared, so that logctl is built once.
var (
	runnerTemp string
	build      sync.Once
)

func TestMain(m *testing.M) {
	var err error
	if runnerTemp, err = os.MkdirTemp("", "runner temp "); err != nil {
		panic(err)
	}
	defer os.RemoveAll(runnerTemp)
	m.Run()
}

// job runs the action's steps as GitHub's runner is documented to. The Go that
// runs the tests stands in for actions/setup-go.
type job struct {
	t         *testing.T
	workspace string
	github    *githubtest.Server
	event     string
	inputs    map[string]string
	// env is what the workflow adds to the environment of every step.
	env []string
}

type outcome struct {
	code         int
	log, summary string
}

var expression = regexp.MustCompile(`\$\{\{\s*(.*?)\s*\}\}`)

func (j *job) expand(text string, contexts map[string]string) string {
	return expression.ReplaceAllStringFunc(text, func(match string) string {
		value, known := contexts[expression.FindStringSubmatch(match)[1]]
		if !known {
			j.t.Fatalf("unknown expression %s", match)
		}
		return value
	})
}

func (j *job) contexts(action metadata, inputs map[string]string) map[string]string {
	root, err := filepath.Abs("../../..")
	must(j.t, err)
	contexts := map[string]string{"github.action_path": root, "github.token": githubtest.Token}
	for name, input := range action.Inputs {
		contexts["inputs."+name] = j.expand(input.Default, contexts)
	}
	given := maps.Clone(j.inputs)
	maps.Copy(given, inputs)
	for name, value := range given {
		if _, known := action.Inputs[name]; !known {
			j.t.Fatalf("the action has no input %s", name)
		}
		contexts["inputs."+name] = value
	}
	return contexts
}

// run takes inputs that add to the job's own.
func (j *job) run(inputs map[string]string) (o outcome) {
	j.t.Helper()
	action, scratch := readAction(j.t), j.t.TempDir()
	contexts := j.contexts(action, inputs)
	event, summary := filepath.Join(scratch, "event.json"), filepath.Join(scratch, "summary.md")
	must(j.t, errors.Join(os.WriteFile(event, []byte(j.event), 0o600), os.WriteFile(summary, nil, 0o600)))
	env := append(os.Environ(), "GITHUB_WORKSPACE="+j.workspace, "RUNNER_TEMP="+runnerTemp, "XDG_STATE_HOME="+scratch, "GORACE=atexit_sleep_ms=0",
		"GITHUB_API_URL="+j.github.URL, "GITHUB_REPOSITORY="+githubtest.Repository, "GITHUB_EVENT_PATH="+event, "GITHUB_STEP_SUMMARY="+summary)
	for _, s := range action.Runs.Steps {
		run := func() {
			cmd := exec.Command(s.Shell, "--noprofile", "--norc", "-eo", "pipefail", "-c", j.expand(s.Run, contexts))
			cmd.Dir, cmd.Env = j.workspace, slices.Concat(env, j.env)
			for name, value := range s.Env {
				cmd.Env = append(cmd.Env, fmt.Sprintf("%s=%s", name, j.expand(value, contexts)))
			}
			output, _ := cmd.CombinedOutput() // the exit code tells
			o.code, o.log = cmd.ProcessState.ExitCode(), o.log+string(output)
		}
		switch {
		case o.code != 0 || strings.HasPrefix(s.Uses, "actions/setup-go@"):
		case s.Name == "Build logctl":
			build.Do(run)
		default:
			run()
		}
	}
	text, err := os.ReadFile(summary)
	must(j.t, err)
	o.summary = string(text)
	return o
}

// commands returns the lines that the runner would act on.
func (o outcome) commands() (found []string) {
	resume := ""
	for line := range strings.Lines(o.log) {
		line = strings.TrimSpace(line)
		token, stops := strings.CutPrefix(line, "::stop-commands::")
		switch {
		case resume != "":
			if line == resume {
				resume = ""
			}
		case stops:
			resume = "::" + token + "::"
		case strings.HasPrefix(line, "::") || strings.Contains(line, "##["):
			found = append(found, line)
		}
	}
	if resume != "" {
		found = append(found, "commands were left stopped")
	}
	return found
}
