package manual

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/receiptlog/receiptlog/internal/cli/logctl"
	"github.com/receiptlog/receiptlog/internal/cli/logd"
)

// TestMain puts the commands on PATH as copies of this binary, so that the race detector covers them.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"logd": logd.Main, "logctl": func() { os.Exit(logctl.Main()) }})
}

var repository = os.DirFS("../../..")

type page struct {
	path string
	// prose is the text outside the fenced blocks.
	prose  string
	blocks []block
}

type block struct {
	language string
	line     int
	text     string
	// prints is the text block that follows with no prose between.
	prints string
}

var (
	fence    = regexp.MustCompile("^\\s*(?:```+|~~~+)\\s*(\\S*)")
	codeSpan = regexp.MustCompile("`([^`]+)`")
)

func readPages(t *testing.T) (pages []page) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "bench/README.md"} {
		paths, err := fs.Glob(repository, pattern)
		if check(t, err); len(paths) == 0 {
			t.Fatalf("there is no %s", pattern)
		}
		for _, path := range paths {
			pages = append(pages, readPage(t, path))
		}
	}
	return pages
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := fs.ReadFile(repository, path)
	check(t, err)
	p := page{path: path}
	var open *block
	var adjoins bool
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		switch match := fence.FindStringSubmatch(line); {
		case match != nil && open == nil:
			open = &block{language: match[1], line: i + 1}
		case match != nil && open.language == "text" && adjoins:
			p.blocks[len(p.blocks)-1].prints, open = open.text, nil
		case match != nil:
			p.blocks, open, adjoins = append(p.blocks, *open), nil, true
		case open != nil:
			open.text += line
		default:
			p.prose += line
			adjoins = adjoins && strings.TrimSpace(line) == ""
		}
	}
	if open != nil {
		t.Fatalf("%s:%d: the block is never closed", path, open.line)
	}
	return p
}

func (p page) shellBlocks() []block {
	return slices.DeleteFunc(slices.Clone(p.blocks), func(b block) bool { return b.language != "sh" })
}

func (p page) codeSpans() (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(p.prose, -1) {
		spans = append(spans, strings.ReplaceAll(match[1], "\n", " "))
	}
	return spans
}

// Only sh blocks are run, so no command may stand in a block of another kind.
func TestCommandsAreInShellBlocks(t *testing.T) {
	command := regexp.MustCompile(`(?m)^(\$|(\./)?logd|(\./)?logctl|go|curl) `)
	for _, p := range readPages(t) {
		for _, b := range p.blocks {
			data := slices.Contains([]string{"", "text", "json", "yaml", "sql", "go", "markdown", "mermaid"}, b.language)
			if b.language != "sh" && (!data || command.MatchString(b.text)) {
				t.Errorf("%s:%d: mark a block of commands as sh, or add its language to this test", p.path, b.line)
			}
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
