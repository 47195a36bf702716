package layers

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

const module = "github.com/receiptlog/receiptlog/"

// layers has the top first. A package may import its own folder, and those of later layers.
var layers = [][]string{
	{"internal/test", "deploy", "docs"},
	{"cmd", "internal/release"},
	{"internal/cli"},
	{"verify", "api"},
	{"internal/installation"},
	{"witness", "client"},
	{"internal/files", "tlog"},
	{"receipt", "storage"},
	{"internal/wire"},
	{"internal/trust"},
	{"internal/base"},
	{"checkpoint", "js"},
}

var drivers = []string{"go.etcd.io/bbolt", "github.com/jackc/", "modernc.org/"}

// barred are the dependencies, direct or not, that the layers allow and a package must still do without.
var barred = map[string][]string{
	// A program that only verifies needs no store and no server.
	"verify": append([]string{module + "witness", module + "tlog", module + "storage"}, drivers...),
	"client": append([]string{module + "tlog", module + "storage"}, drivers...),
	// A program that serves a log chooses its own store.
	"api":  drivers,
	"tlog": append([]string{module + "storage/", "net/http"}, drivers...),
	// The servers never read a receipt.
	"cmd/logd": {module + "receipt", module + "verify", "modernc.org/"},
}

// pure are the packages that do no I/O.
var pure = []string{"checkpoint", "internal/trust", "internal/wire/tiles"}

type listed struct {
	ImportPath, Dir        string
	GoFiles, Imports, Deps []string
}

// packages returns those of the module, by their paths within it.
func packages(t *testing.T) map[string]listed {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Dir,GoFiles,Imports,Deps", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]listed{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		all[strings.TrimPrefix(p.ImportPath, module)] = p
	}
	return all
}

// place returns the layer and the folder of a package, or -1.
func place(path string) (layer int, folder string) {
	for layer, folders := range layers {
		for _, folder := range folders {
			if strings.HasPrefix(path+"/", folder+"/") {
				return layer, folder
			}
		}
	}
	return -1, ""
}

func TestImportsPointDown(t *testing.T) {
	for path, p := range packages(t) {
		layer, folder := place(path)
		if layer < 0 {
			t.Errorf("%s is in no layer", path)
		}
		for _, imported := range p.Imports {
			own, ours := strings.CutPrefix(imported, module)
			if theirs, theirFolder := place(own); ours && theirs <= layer && theirFolder != folder {
				t.Errorf("%s imports %s, which is not below it", path, own)
			}
		}
		if layer > 0 && slices.Contains(p.Deps, "testing") {
			t.Errorf("%s depends on a test helper", path)
		}
	}
}

func TestNoBarredDependency(t *testing.T) {
	all := packages(t)
	for path, prefixes := range barred {
		if len(all[path].Deps) == 0 {
			t.Errorf("there is no package %s", path)
		}
		for _, imported := range all[path].Deps {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(imported, prefix) }) {
				t.Errorf("%s depends on %s", path, imported)
			}
		}
	}
}

func TestTheRulesDoNoIO(t *testing.T) {
	all, readsClock := packages(t), regexp.MustCompile(`\btime\.(Now|Since|Until|Sleep|After)\(`)
	for _, path := range pure {
		p := all[path]
		if len(p.GoFiles) == 0 {
			t.Errorf("there is no package %s", path)
		}
		for _, imported := range []string{"os", "io/fs", "net", "net/http", "log", "log/slog", module + "internal/base/disk", module + "internal/wire/remote"} {
			if slices.Contains(p.Imports, imported) {
				t.Errorf("%s imports %s", path, imported)
			}
		}
		for _, name := range p.GoFiles {
			// Policy.MetBy is for Go users, who have no clock to pass.
			if source := errtest.Must(os.ReadFile(filepath.Join(p.Dir, name))); readsClock.Match(source) && name != "policy.go" {
				t.Errorf("%s/%s reads the system's clock", path, name)
			}
		}
	}
}

func TestOnlyOnePackageMakesRequests(t *testing.T) {
	requests := regexp.MustCompile(`\bhttp\.(Client\{|DefaultClient|NewRequest|Get\(|Post\()`)
	for path, p := range packages(t) {
		layer, _ := place(path)
		made := slices.ContainsFunc(p.GoFiles, func(name string) bool { return requests.Match(errtest.Must(os.ReadFile(filepath.Join(p.Dir, name)))) })
		if layer > 0 && made != (path == "internal/wire/remote") {
			t.Errorf("%s makes HTTP requests by itself: %v", path, made)
		}
	}
}

// The architecture page lists the layers, and so cannot fall behind them.
func TestThePageDrawsEveryFolder(t *testing.T) {
	page := string(errtest.Must(os.ReadFile("../../../docs/architecture.md")))
	var drawn [][]string
	_, drawing, _ := strings.Cut(page, "```text\n")
	drawing, _, _ = strings.Cut(drawing, "```")
	for line := range strings.Lines(drawing) {
		folders, _, _ := strings.Cut(line, "  ")
		drawn = append(drawn, strings.Split(folders, ", "))
	}
	if !slices.EqualFunc(drawn, layers[1:], slices.Equal) {
		t.Errorf("the page draws %v, and the layers are %v", drawn, layers[1:])
	}
}
