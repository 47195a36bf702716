package released_test

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A line of flags.txt is a command, a flag and, if the flag takes a value, the word for it in --help.
var flagLine = regexp.MustCompile(`^(\w+(?: \w+)*) (-\S+)(?: (\S+))?\n$`)

func TestEveryCommandAndFlagIsAccepted(t *testing.T) {
	values := map[string]string{"DURATION": "1s", "FORMAT": "text", "TIME": "2026-10-01"}
	eachRelease(t, "", func(w *workspace) {
		list, err := os.ReadFile(filepath.Join(w.release, "flags.txt"))
		w.check(err)
		arguments := map[string]string{}
		for line := range strings.Lines(string(list)) {
			match := flagLine.FindStringSubmatch(line)
			if match == nil {
				w.t.Fatalf("flags.txt has the line %q", line)
			}
			command, name, value := match[1], match[2], match[3]
			arguments[command] += " " + name
			if value != "" {
				arguments[command] += " " + cmp.Or(values[value], "1")
			}
		}
		for _, command := range slices.Sorted(maps.Keys(arguments)) {
			// Every flag is parsed before the help is shown. An unknown command would show its parent's usage.
			w.run(command+arguments[command]+" --help", 0, "Usage:\n  "+command)
		}
	})
}
