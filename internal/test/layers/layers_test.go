package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/receiptlog/receiptlog/"

// order has the top first. A folder may depend only on those after it, even through internal/.
var order = []string{"cmd", "verify", "api", "witness", "client", "tlog", "storage", "receipt", "checkpoint"}

// barred are the dependencies that the order allows and a folder must still do without.
var barred = map[string][]string{
	// A program that only verifies needs no store and no server.
	"verify":     {module + "api", module + "witness", module + "tlog", module + "storage", "go.etcd.io/bbolt", "github.com/jackc/", "modernc.org/"},
	"client":     {module + "tlog", module + "storage", "go.etcd.io/bbolt", "github.com/jackc/", "modernc.org/"},
	"tlog":       {module + "storage/", "go.etcd.io/bbolt", "github.com/jackc/", "net/http"},
	"checkpoint": {module, "net/http"},
	// The servers never read a receipt.
	"cmd/logd": {module + "receipt", module + "verify", "modernc.org/"},
}

// dependencies returns all that each package of the module imports, directly or not.
func dependencies(t *testing.T) map[string][]string {
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(string(listed)) {
		fields := strings.Fields(line)
		all[strings.TrimPrefix(fields[0], module)] = fields[1:]
	}
	return all
}

func rank(path string) int {
	folder, _, _ := strings.Cut(path, "/")
	return slices.Index(order, folder)
}

func TestImportsPointDown(t *testing.T) {
	all := dependencies(t)
	for path, imports := range all {
		if rank(path) < 0 {
			if !strings.HasPrefix(path, "internal/") && path != "deploy" && path != "docs" {
				t.Errorf("%s has no place in the order", path)
			}
			continue
		}
		for _, imported := range imports {
			own, ours := strings.CutPrefix(imported, module)
			if ours && rank(own) >= 0 && rank(own) < rank(path) {
				t.Errorf("%s depends on %s, which is above it", path, own)
			}
			if imported == "testing" {
				t.Errorf("%s depends on a test helper", path)
			}
		}
	}
	for path, prefixes := range barred {
		if len(all[path]) == 0 {
			t.Errorf("there is no package %s", path)
		}
		for _, imported := range all[path] {
			if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(imported, prefix) }) {
				t.Errorf("%s depends on %s", path, imported)
			}
		}
	}
}
