package js_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
	"github.com/receiptlog/receiptlog/internal/cli/logd"
	"github.com/receiptlog/receiptlog/internal/test/chaintest"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/test/jstest"
	"github.com/receiptlog/receiptlog/internal/test/servetest"
)

// patience ends a command that hangs, so that what it printed is shown.
const patience = 3 * time.Minute

// TestMain puts the commands on PATH, as copies of this binary.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"logd": logd.Main, "logctl": func() { os.Exit(logctl.Main()) }})
}

// run requires a command to succeed in dir, and keeps it from the user's own state.
func run(t *testing.T, dir string, env []string, name string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	command, state := exec.CommandContext(ctx, name, args...), t.TempDir()
	command.Dir = dir
	command.Env = slices.Concat(os.Environ(), env, []string{"XDG_STATE_HOME=" + state, "npm_config_cache=" + state, "npm_config_update_notifier=false", "GORACE=atexit_sleep_ms=0"})
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, jstest.Failures(output))
	}
}

func filesIn(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry != nil && !entry.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func TestTheInstalledPackage(t *testing.T) {
	jstest.Node(t)
	t.Parallel()
	project := t.TempDir()
	installed := filepath.Join(project, "node_modules", "receiptlog")
	if err := os.CopyFS(project, os.DirFS("test/installed")); err != nil {
		t.Fatal(err)
	}
	chaintest.Write(t, project, "package.json", []byte(`{"private": true, "type": "module"}`))
	run(t, ".", nil, "npm", "pack", "--offline", "--pack-destination", project)
	run(t, project, nil, "npm", "install", "--offline", "--no-audit", errtest.Must(filepath.Glob(filepath.Join(project, "*.tgz")))[0])

	t.Run("contents", func(t *testing.T) {
		want := []string{"LICENSE", "README.md", "package.json", "receiptlog.d.ts"}
		for _, name := range want {
			errtest.Must(os.Stat(name)) // so that go test does not reuse a result from before it changed
		}
		want = append(want, slices.DeleteFunc(filesIn("."), func(name string) bool { return !strings.HasPrefix(name, "src/") || filepath.Ext(name) != ".js" })...)
		if got := filesIn(installed); !slices.Equal(got, want) {
			t.Errorf("the package has %q, want %q", got, want)
		}
		var manifest map[string]any
		if err := json.Unmarshal(errtest.Must(os.ReadFile(filepath.Join(installed, "package.json"))), &manifest); err != nil {
			t.Fatal(err)
		}
		for name := range manifest {
			if strings.HasSuffix(strings.ToLower(name), "dependencies") && name != "devDependencies" {
				t.Errorf("the package has %s", name)
			}
		}
	})
	t.Run("types", func(t *testing.T) {
		tsc := jstest.Path(t, "node_modules/.bin/tsc")
		if _, err := os.Stat(tsc); err != nil {
			t.Skip("there is no TypeScript compiler: run npm ci in js/")
		}
		run(t, project, nil, tsc, "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022", "consumer.ts")
	})
	for _, name := range []string{"issuing", "lies", "requests"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &stage{t: t, now: time.Now()}
			url, _ := servetest.Start(t, s)
			run(t, project, []string{"STAGE_URL=" + url, fmt.Sprint("STAGE_TIME=", s.now.UnixMilli())}, "node", "--test-reporter=tap", name+".test.js")
		})
	}
}
