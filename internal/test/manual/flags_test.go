package manual

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// commands has the flags of each command, such as "logctl admin add".
type commands map[string][]string

var (
	listedCommands = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
	listedFlag     = regexp.MustCompile(`(?m)(?:^  -\w, |^      |; also )(--[\w-]+)`)
	flagWord       = regexp.MustCompile(`(?:^|[\s\[])(--[a-z][\w-]*)`)
	variable       = regexp.MustCompile(`\bLOGD_[A-Z_]*[A-Z]\b`)
	commandEnd     = regexp.MustCompile(`[\n;|&()]`)
)

// otherTools are the folders of the other programs whose flags a page describes.
var otherTools = map[string]string{"CONTRIBUTING.md": "internal/release"}

// parents are the commands whose subcommands a page names alone.
var parents = map[string]string{"docs/scaling.md": "logctl admin"}

// learn adds a command and all those under it, from their --help.
func (c commands) learn(t *testing.T, name string) {
	words := strings.Fields(name + " --help")
	command := exec.CommandContext(t.Context(), words[0], words[1:]...)
	command.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	help, err := command.Output()
	check(t, err)
	_, flags, _ := strings.Cut(string(help), "\nFlags:\n")
	for _, match := range listedFlag.FindAllStringSubmatch(flags, -1) {
		c[name] = append(c[name], match[1])
	}
	if len(c[name]) == 0 {
		t.Fatalf("found no flag in the help of %s:\n%s", name, help)
	}
	if list := listedCommands.FindSubmatch(help); list != nil {
		for line := range strings.Lines(string(list[1])) {
			// The shells' commands are alike, so one stands for them.
			if sub := strings.Fields(line)[0]; !slices.Contains([]string{"help", "zsh", "fish", "powershell"}, sub) {
				c.learn(t, name+" "+sub)
			}
		}
	}
}

// named returns the command that a line calls, or "", and the text after its name.
func (c commands) named(line string) (name, rest string) {
	words := strings.Fields(line)
	start := slices.IndexFunc(words, func(word string) bool { return c[path.Base(word)] != nil })
	if start < 0 {
		return "", line
	}
	name, words = path.Base(words[start]), words[start+1:]
	for len(words) > 0 && c[name+" "+words[0]] != nil {
		name, words = name+" "+words[0], words[1:]
	}
	return name, strings.Join(words, " ")
}

// flagsUnder returns the flags of the commands whose names begin with prefix.
func (c commands) flagsUnder(prefix string) (flags []string) {
	for name := range c {
		if strings.HasPrefix(name, prefix) {
			flags = append(flags, c[name]...)
		}
	}
	return flags
}

func flagsIn(text string) (flags []string) {
	for _, match := range flagWord.FindAllStringSubmatch(text, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// commandLines returns a page's code, cut wherever another command may begin.
func (p page) commandLines() []string {
	code := p.codeSpans()
	for _, b := range p.shellBlocks() {
		code = append(code, strings.ReplaceAll(b.text, "\\\n", " "))
	}
	return commandEnd.Split(strings.Join(code, "\n"), -1)
}

func TestTheProgramsAndTheDocsAgree(t *testing.T) {
	t.Parallel()
	programs, pages := commands{}, readPages(t)
	programs.learn(t, "logd")
	programs.learn(t, "logctl")
	t.Run("each documented flag exists", func(t *testing.T) {
		for _, p := range pages {
			for _, line := range p.commandLines() {
				programs.checkFlags(t, p, line)
			}
		}
	})
	t.Run("each documented variable exists", func(t *testing.T) {
		for _, p := range pages {
			for _, name := range variable.FindAllString(strings.Join(p.commandLines(), "\n"), -1) {
				if !programs.reads(name) {
					t.Errorf("%s: %s stands for no flag", p.path, name)
				}
			}
		}
	})
	t.Run("each flag is documented", func(t *testing.T) {
		var documented []string
		for _, p := range pages {
			if path.Dir(p.path) == "docs" {
				documented = append(documented, flagsIn(strings.Join(p.codeSpans(), " "))...)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(programs)) {
			for _, flag := range programs[name] {
				if !slices.Contains(documented, flag) {
					t.Errorf("no page describes %s of %s", flag, name)
				}
			}
		}
	})
	t.Run("each command of logctl is listed", programs.checkListed)
}

func (c commands) checkListed(t *testing.T) {
	list, _, _ := strings.Cut(readPage(t, "docs/logctl.md").prose, "\n## ")
	for name := range c {
		if words := strings.Fields(name); words[0] == "logctl" && len(words) == 2 && !strings.Contains(list, "`"+words[1]) {
			t.Errorf("the table in docs/logctl.md lacks %s", words[1])
		}
	}
}

// checkFlags holds a line to the command that it names, in full or as in `verify --scan`. A bare flag may be any command's.
func (c commands) checkFlags(t *testing.T, p page, line string) {
	name, rest := c.named(line)
	for _, parent := range []string{cmp.Or(parents[p.path], "logctl"), "logctl"} {
		if short, after := c.named(parent + " " + line); name == "" && short != parent {
			name, rest = short, after
		}
	}
	if name == "" && !strings.HasPrefix(line, "--") {
		return
	}
	known := c[name]
	if name == "" || name == "logctl admin" {
		known = c.flagsUnder(name)
	}
	for _, flag := range flagsIn(rest) {
		if !slices.Contains(known, flag) && (name != "" || !otherToolHas(t, p, flag)) {
			t.Errorf("%s: %s is no flag, in %q", p.path, flag, line)
		}
	}
}

func otherToolHas(t *testing.T, p page, flag string) bool {
	sources, err := fs.Glob(repository, otherTools[p.path]+"/*.go")
	check(t, err)
	return slices.ContainsFunc(sources, func(source string) bool {
		text, err := fs.ReadFile(repository, source)
		check(t, err)
		return strings.Contains(string(text), `"`+strings.TrimPrefix(flag, "--")+`"`)
	})
}

func (c commands) reads(variable string) bool {
	for name, flags := range c {
		for _, flag := range flags {
			if variable == strings.ToUpper(strings.NewReplacer(" --", "_", " ", "_", "-", "_").Replace(name+" "+flag)) {
				return true
			}
		}
	}
	return false
}
