//go:build unix

package manual

import (
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/receiptlog/receiptlog/internal/test/pgtest"
)

const (
	patience   = 4 * time.Minute
	notRunFile = "testdata/not-run.txtar"
)

func TestCommandsRun(t *testing.T) {
	t.Parallel()
	notRun, err := txtar.ParseFile(notRunFile)
	check(t, err)
	unusedScenes, err := filepath.Glob("testdata/scenes/*")
	check(t, err)
	for _, p := range readPages(t) {
		var blocks []block
		for _, b := range p.shellBlocks() {
			if !takeExemption(notRun, p, b) {
				blocks = append(blocks, b)
			}
		}
		if len(blocks) == 0 {
			continue
		}
		name := strings.TrimSuffix(path.Base(p.path), ".md")
		scene := "testdata/scenes/" + name + ".bash"
		unusedScenes = slices.DeleteFunc(unusedScenes, func(other string) bool { return other == scene })
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runPage(t, p, blocks, scene)
		})
	}
	for _, exempt := range notRun.Files {
		t.Errorf("%s has a block that its page does not (%s):\n%s", notRunFile, exempt.Name, exempt.Data)
	}
	for _, scene := range unusedScenes {
		t.Errorf("%s belongs to no page with commands", scene)
	}
}

// takeExemption removes a block from the list, and reports whether it was there, word for word and with a reason.
func takeExemption(notRun *txtar.Archive, p page, b block) bool {
	i := slices.IndexFunc(notRun.Files, func(exempt txtar.File) bool {
		return strings.HasPrefix(exempt.Name, p.path+": ") && string(exempt.Data) == b.text
	})
	if i >= 0 {
		notRun.Files = slices.Delete(notRun.Files, i, i+1)
	}
	return i >= 0
}

var (
	address = regexp.MustCompile(`\b(?:https?|postgres)://[^\s/'"]+`)
	// A block that would reach beyond its directory must not even be tried.
	outsideEffect = regexp.MustCompile(`(?m)\b(sudo|docker|systemctl|useradd|git|go (test|generate|install))\b|\.ci/|[\s=>]/(etc|usr|var|srv|mnt|home)/|\bgo run \./[^c]`)
	// A reader leaves these running in a terminal of their own.
	lasting = regexp.MustCompile(`(?m)^((?:go run \./cmd/|\./)?logd(?: witness)?(?: --[^&\n]*?)?|logctl submit .* --follow|logctl monitor .* --interval \w+)(?: &)?$`)
)

func runPage(t *testing.T, p page, blocks []block, scene string) {
	need(t, "bash", "curl", "jq", "openssl")
	work, harness := t.TempDir(), t.TempDir()
	examples, err := fs.Sub(repository, "examples")
	check(t, err)
	check(t, os.CopyFS(filepath.Join(work, "examples"), examples))

	log, witness := freeAddress(t), freeAddress(t)
	env := []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + harness, "TMPDIR=" + harness, "HARNESS=" + harness, "LC_ALL=C",
		"GORACE=atexit_sleep_ms=0", "LOGD_LISTEN=" + log, "LOGD_WITNESS_LISTEN=" + witness,
	}
	standIns := []string{"127.0.0.1:8787", log, "127.0.0.1:8788", witness, "https://log.example.com", "http://" + log, "/mnt/", work + "/mnt/"}
	if slices.ContainsFunc(blocks, func(b block) bool { return strings.Contains(b.text, "DATABASE_URL") }) {
		server := pgtest.Start(t)
		env = append(env, "PGHOST="+filepath.Dir(server.Socket()), "PGUSER="+pgtest.Superuser, "TEST_DATABASE_URL="+server.URL())
		standIns = append(standIns, "postgres://receiptlog:PASSWORD@db.example.com/receiptlog?sslmode=verify-full", server.URL())
	}
	ours := []string{"http://" + log, "http://" + witness, "postgres://" + pgtest.User + "@"}
	for _, anotherWitness := range []string{"127.0.0.1:8789", "127.0.0.1:8790"} {
		free := freeAddress(t)
		standIns, ours = append(standIns, anotherWitness, free), append(ours, "http://"+free)
	}
	for i, b := range blocks {
		text := strings.NewReplacer(standIns...).Replace(b.text)
		foreign := slices.ContainsFunc(address.FindAllString(text, -1), func(url string) bool { return !slices.Contains(ours, url) })
		if foreign || outsideEffect.MatchString(strings.ReplaceAll(text, work, ".")) {
			t.Fatalf("%s:%d reaches outside the test. Change it, or add it to %s:\n-- %[1]s: REASON --\n%[4]s", p.path, b.line, notRunFile, b.text)
		}
		text = fmt.Sprintf("echo '--- %s:%d'\n%s", p.path, b.line, lasting.ReplaceAllString(text, "start $1"))
		check(t, os.WriteFile(filepath.Join(harness, fmt.Sprint("block-", i+1)), []byte(text), 0o600))
		check(t, os.WriteFile(filepath.Join(harness, fmt.Sprint("prints-", i+1)), []byte(b.prints), 0o600))
	}
	runHarness(t, work, env, scene)
}

func runHarness(t *testing.T, dir string, env []string, scene string) {
	here, err := os.Getwd()
	check(t, err)
	transcript, err := os.Create(filepath.Join(t.TempDir(), "transcript"))
	check(t, err)
	defer transcript.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", filepath.Join(here, "testdata/harness.bash"), filepath.Join(here, scene))
	env = append(env, "TRANSCRIPT="+transcript.Name())
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = dir, env, transcript, transcript
	// Its own session leaves it no terminal to prompt on, and gives all that it starts one id to be ended by.
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(t, shell.Start())
	failure := shell.Wait()
	if failure != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // nothing may be left to end
	}
	text, err := os.ReadFile(transcript.Name())
	check(t, err)
	if t.Logf("%s", text); failure != nil || strings.Contains(string(text), "DATA RACE") {
		t.Errorf("the page's commands failed (%v). Its scene is %s; a block that CI cannot run goes in %s", failure, scene, notRunFile)
	}
}

func need(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed", program)
		}
	}
}

var firstPort, portsTried = 20_000 + rand.Int32N(10_000), atomic.Int32{}

// freeAddress stays below the ports that the kernel hands out, so no other test is given it while a page's server is down.
func freeAddress(t *testing.T) string {
	for {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+portsTried.Add(1)))
		if err == nil {
			check(t, listener.Close())
			return listener.Addr().String()
		}
		if portsTried.Load() > 1000 {
			t.Fatal(err)
		}
	}
}
