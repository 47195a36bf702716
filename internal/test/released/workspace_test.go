package released_test

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
	"github.com/receiptlog/receiptlog/internal/cli/logd"
)

const (
	patience   = time.Minute
	adminToken = "the-admin-token-of-these-tests"
)

var binaries = flag.String("bin", "", "run the logd and logctl in this `directory`, and not today's")

// TestMain puts the commands on PATH as copies of this binary, so that the race detector covers them.
func TestMain(m *testing.M) {
	// Several tests only wait while logd compares a new PostgreSQL server, which takes three seconds.
	_ = flag.Set("test.parallel", "8") // the flag exists, and the command line still overrides it
	testscript.Main(m, map[string]func(){"logd": logd.Main, "logctl": func() { os.Exit(logctl.Main()) }})
}

// workspace is a directory with a test's own copy of a release's fixtures, in which commands run.
type workspace struct {
	t       *testing.T
	release string // the fixtures' folder
	dir     string
	env     []string
}

// eachRelease runs a test on the named archives of every release.
func eachRelease(t *testing.T, archives string, test func(w *workspace)) {
	t.Parallel()
	lists, _ := filepath.Glob("testdata/*/flags.txt") // the pattern is well formed
	if len(lists) == 0 {
		t.Fatal("testdata has no release")
	}
	for _, list := range lists {
		release := filepath.Dir(list)
		t.Run(filepath.Base(release), func(t *testing.T) {
			w := &workspace{t: t, release: release, dir: t.TempDir()}
			w.env = []string{"ADMIN_TOKEN=" + adminToken, "GORACE=atexit_sleep_ms=0"}
			w.useState("new-state")
			for name := range strings.FieldsSeq(archives) {
				w.unpack(name)
			}
			test(w)
		})
	}
}

// unpack renames each last-run file, since a server does not start 30 days after its last run.
func (w *workspace) unpack(name string) {
	file, err := os.Open(filepath.Join(w.release, name+".tar.gz"))
	w.check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	w.check(err)
	for archive := tar.NewReader(unzipped); ; {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		w.check(err)
		if path.Base(entry.Name) == "last-run" {
			entry.Name += ".aside"
		}
		if entry.Typeflag == tar.TypeDir {
			w.check(os.MkdirAll(w.path(entry.Name), 0o700))
			continue
		}
		content, err := io.ReadAll(archive)
		w.check(err)
		w.write(entry.Name, string(content))
	}
}

func (w *workspace) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) read(name string) string {
	w.t.Helper()
	content, err := os.ReadFile(w.path(name))
	w.check(err)
	return string(content)
}

// word returns the content of a file that holds one word.
func (w *workspace) word(name string) string {
	w.t.Helper()
	return strings.TrimSpace(w.read(name))
}

func (w *workspace) write(name, content string) {
	w.t.Helper()
	w.check(os.WriteFile(w.path(name), []byte(content), 0o600))
}

func (w *workspace) remove(name string) {
	w.t.Helper()
	w.check(os.Remove(w.path(name)))
}

// replace changes every occurrence of a text in a file, which must have one.
func (w *workspace) replace(name, old, replacement string) {
	w.t.Helper()
	content := w.read(name)
	if !strings.Contains(content, old) {
		w.t.Fatalf("%s does not hold %q", name, old)
	}
	w.write(name, strings.ReplaceAll(content, old, replacement))
}

// readdress makes the files of a directory speak of the server at another URL, since a test cannot
// choose its port. Their names have the URL's SHA-256, whole or its first 16 digits.
func (w *workspace) readdress(dir, oldURL, newURL string) {
	w.t.Helper()
	var renames []string
	for _, digits := range []int{64, 16} {
		for _, end := range []string{"", "/"} {
			renames = append(renames, hexSum(oldURL + end)[:digits], hexSum(newURL + end)[:digits])
		}
	}
	entries, err := os.ReadDir(w.path(dir))
	w.check(err)
	found := false
	for _, entry := range entries {
		if name := strings.NewReplacer(renames...).Replace(entry.Name()); name != entry.Name() {
			found = true
			w.write(path.Join(dir, name), strings.ReplaceAll(w.read(path.Join(dir, entry.Name())), oldURL, newURL))
			w.remove(path.Join(dir, entry.Name()))
		}
	}
	if !found {
		w.t.Fatalf("no file in %s is named for %s", dir, oldURL)
	}
}

func hexSum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// useState names the verifier's state directory for the commands that follow.
func (w *workspace) useState(dir string) { w.env = append(w.env, "XDG_STATE_HOME="+w.path(dir)) }

type process struct {
	w      *workspace
	line   string
	cmd    *exec.Cmd
	file   string // has all that it printed
	exited chan struct{}
	url    string
}

// spawn starts a command line whose arguments have no spaces.
func (w *workspace) spawn(line string) *process {
	w.t.Helper()
	output, err := os.CreateTemp(w.dir, "output")
	w.check(err)
	defer output.Close()
	words := strings.Fields(line)
	p := &process{w: w, line: line, file: filepath.Base(output.Name()), exited: make(chan struct{})}
	p.cmd = exec.Command(filepath.Join(*binaries, words[0]), words[1:]...)
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = w.dir, append(os.Environ(), w.env...), output, output
	w.check(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // the exit code is read from cmd
		close(p.exited)
	}()
	w.t.Cleanup(func() {
		_ = p.cmd.Process.Kill()
		<-p.exited
		if text := w.read(p.file); strings.Contains(text, "DATA RACE") || strings.Contains(text, "panic:") {
			w.t.Errorf("%s printed:\n%s", line, text)
		}
	})
	return p
}

// run waits for a command, and checks its exit code and that it printed each of the texts.
func (w *workspace) run(line string, code int, texts ...string) string {
	w.t.Helper()
	return w.spawn(line).wait(code, texts...)
}

func (p *process) wait(code int, texts ...string) string {
	p.w.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.w.t.Fatalf("%s did not exit:\n%s", p.line, p.w.read(p.file))
	}
	printed := p.w.read(p.file)
	if got := p.cmd.ProcessState.ExitCode(); got != code {
		p.w.t.Fatalf("%s exited with %d, want %d:\n%s", p.line, got, code, printed)
	}
	p.w.wantAll(p.line, printed, texts...)
	return printed
}

func (w *workspace) wantAll(source, got string, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			w.t.Fatalf("%s did not say %q:\n%s", source, text, got)
		}
	}
}

var banner = regexp.MustCompile(`(?s)listening on (\S+).*Next: `)

// serve starts logd or logd witness on a free port.
func (w *workspace) serve(line string) *process {
	w.t.Helper()
	p := w.spawn(line + " --listen 127.0.0.1:0")
	for deadline := time.After(patience); ; {
		if match := banner.FindStringSubmatch(w.read(p.file)); match != nil {
			p.url = match[1]
			return p
		}
		select {
		case <-time.After(5 * time.Millisecond):
			continue
		case <-p.exited:
		case <-deadline:
		}
		w.t.Fatalf("%s did not start:\n%s", line, w.read(p.file))
	}
}

// serveLog starts logd on a data directory, which more flags may follow.
func (w *workspace) serveLog(data string) *process {
	w.t.Helper()
	if !strings.Contains(data, "--witness") {
		data += " --forget-witnesses" // those that cosigned the release's log are not running
	}
	return w.serve("logd --admin-token-env ADMIN_TOKEN --data " + data)
}

// wantNoStart checks that logd refuses a data directory, which more flags may follow.
func (w *workspace) wantNoStart(data string, texts ...string) {
	w.t.Helper()
	w.run("logd --listen 127.0.0.1:0 --data "+data, 1, texts...)
}

func (p *process) stop() {
	p.w.t.Helper()
	p.w.check(p.cmd.Process.Signal(syscall.SIGTERM))
	p.wait(0)
}

func (w *workspace) eventually(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}
