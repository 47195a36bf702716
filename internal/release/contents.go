package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// shipped names what goes beside the programs. No pattern takes a whole folder, where a key or an .env may lie.
var shipped = []string{
	"LICENSE", "README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md", "docs/*.md", "docs/*.png", "deploy/*.service", "deploy/nginx.conf",
	"examples/*.json", "examples/*.pub", "examples/*.yml", "examples/*/*.jsonl", "examples/*/*.pub", "examples/*/receipts/*.json",
}

var licenceFileName = regexp.MustCompile(`(?i)^(licen[cs]e|copying|notice)`)

func shippedFiles(source string) ([]member, error) {
	var members []member
	for _, pattern := range shipped {
		names, err := fs.Glob(os.DirFS(source), pattern)
		if err != nil {
			return nil, err
		}
		if len(names) == 0 {
			return nil, fmt.Errorf("the source has no %s", pattern)
		}
		for _, name := range names {
			members = append(members, member{name: name, path: filepath.Join(source, name), mode: 0o644})
		}
	}
	return members, nil
}

// writeNotices gathers the licences of the modules that are linked in, which ask to travel with a binary.
func writeNotices(ctx context.Context, tools toolchain, path string) error {
	const format = "{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}}\t{{.Dir}}{{end}}{{end}}"
	listed, err := tools.run(ctx, append([]string{"list", "-deps", "-f", format}, programs...)...)
	if err != nil {
		return err
	}
	goRoot, err := tools.run(ctx, "env", "GOROOT")
	if err != nil {
		return err
	}
	modules := append(strings.Split(listed, "\n"), "Go\t"+goRoot)
	slices.Sort(modules)
	var notices []byte
	for _, line := range slices.Compact(modules) {
		module, dir, _ := strings.Cut(line, "\t")
		files, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, file := range files {
			if file.IsDir() || !licenceFileName.MatchString(file.Name()) {
				continue
			}
			text, err := os.ReadFile(filepath.Join(dir, file.Name()))
			if err != nil {
				return err
			}
			notices = fmt.Appendf(notices, "==== %s: %s ====\n\n%s\n", module, file.Name(), text)
		}
	}
	return os.WriteFile(path, notices, 0o644)
}
