// Package completiontest asks a command for its completions, as a shell does.
package completiontest

import (
	"io"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// cobra ends its answer with one of these directives for the shell.
const (
	Files       = ":0"
	NoFiles     = ":4"
	Directories = ":16"
)

// Check compares the answer to each typed line, with spaces for its line breaks, to the one wanted.
func Check(t *testing.T, newRoot func() *cobra.Command, wanted map[string]string) {
	t.Helper()
	for typed, want := range wanted {
		var answer strings.Builder
		root := newRoot()
		root.SetArgs(append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(typed, " ")...))
		root.SetOut(&answer)
		root.SetErr(io.Discard)
		err := root.Execute()
		if got := strings.Join(strings.Fields(answer.String()), " "); err != nil || got != want {
			t.Errorf("%q completes to %q (%v), want %q", typed, got, err, want)
		}
	}
}
