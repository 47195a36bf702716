package logctl

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
)

var flagName = regexp.MustCompile(`(?:^|[^-\w])--([a-z][a-z-]*)`)

// literals returns the string literals of Go files, by their position.
func literals(t *testing.T, paths ...string) map[string]string {
	found, files := map[string]string{}, token.NewFileSet()
	for _, path := range paths {
		ast.Inspect(errtest.Must(parser.ParseFile(files, path, nil, 0)), func(node ast.Node) bool {
			if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
				found[files.Position(literal.Pos()).String()] = errtest.Must(strconv.Unquote(literal.Value))
			}
			return true
		})
	}
	if len(found) == 0 {
		t.Fatalf("%q have no strings", paths)
	}
	return found
}

func TestTheLibraryNamesNoFlag(t *testing.T) {
	const module = "github.com/receiptlog/receiptlog/"
	const ownFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	listed := errtest.Must(exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", ownFiles,
		module+"verify", module+"client", module+"receipt/...", module+"checkpoint").Output())
	for position, text := range literals(t, strings.FieldsFunc(string(listed), func(r rune) bool { return r == '\n' })...) {
		// Only logd locks a data directory, though it does so with a package that the library shares.
		if flagName.MatchString(strings.TrimSuffix(text, "its own --data directory")) {
			t.Errorf("%s names a flag: %q", position, text)
		}
	}
}

func TestEveryRemedyHasLogctlsWords(t *testing.T) {
	hasFlag := func(name string) (found bool) {
		for _, command := range rootCommand().Commands() {
			found = found || command.Flag(name) != nil
		}
		return found
	}
	for _, plain := range literals(t, filepath.Join("..", "..", "base", "remedy", "remedy.go")) {
		got := explain(fmt.Errorf("%s: %w", plain, remedy.Remedy(plain)))
		own, kept := strings.CutPrefix(got, plain+": ")
		if !kept || own == plain {
			t.Errorf("a file and a remedy that are both called %q become %q", plain, got)
		}
		for _, match := range flagName.FindAllStringSubmatch(own, -1) {
			if !hasFlag(match[1]) {
				t.Errorf("%q names no flag of logctl", own)
			}
		}
	}
}
