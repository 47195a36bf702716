// Package completion derives a command's shell completions from its help, so that
// a new flag or argument needs none of its own.
package completion

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// files are the placeholders that stand for a file.
var files = []string{"FILE", "PATH", "EVIDENCE", "SOURCE"}

// Add has command and those under it complete each value by its placeholder: DIR
// with directories, FILE and its like with files, a|b with those words, and
// any other with nothing. values lists the words for further placeholders.
func Add(command *cobra.Command, values map[string][]string) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		placeholder, _ := pflag.UnquoteUsage(flag)
		complete := forPlaceholder(placeholder, values)
		if strings.HasSuffix(flag.Name, "-env") {
			complete = variableNames
		}
		if flag.NoOptDefVal == "" {
			_ = command.RegisterFlagCompletionFunc(flag.Name, complete) // a flag that has its own keeps it
		}
	})
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = forArguments(arguments(command.Use), values)
	}
	for _, child := range command.Commands() {
		Add(child, values)
	}
}

// arguments returns the placeholders of a usage line that need no flag, as in "[--data] DIR".
func arguments(use string) (placeholders []string) {
	words := strings.Fields(use)
	for i := 1; i < len(words); i++ {
		word := strings.Trim(words[i], "[]{}()|")
		needsFlag := strings.Contains(words[i-1], "--") && !strings.HasSuffix(words[i-1], "]")
		if word != "" && !strings.HasPrefix(word, "-") && !needsFlag {
			placeholders = append(placeholders, word)
		}
	}
	return placeholders
}

func forArguments(placeholders []string, values map[string][]string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		for i, placeholder := range placeholders {
			if name, repeats := strings.CutSuffix(placeholder, "..."); repeats || i == len(args) {
				return forPlaceholder(name, values)(command, args, typed)
			}
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
}

func forPlaceholder(placeholder string, values map[string][]string) cobra.CompletionFunc {
	switch {
	case placeholder == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case slices.Contains(files, placeholder):
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case strings.Contains(placeholder, "|"):
		return cobra.FixedCompletions(strings.Split(placeholder, "|"), cobra.ShellCompDirectiveNoFileComp)
	}
	return cobra.FixedCompletions(values[placeholder], cobra.ShellCompDirectiveNoFileComp)
}

// variableNames never shows a value, which may be a secret.
func variableNames(_ *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name != "" && strings.HasPrefix(name, typed) {
			names = append(names, name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
