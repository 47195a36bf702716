package logd

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// rivals are flags of which only one may be given. One on the command line overrides both variables.
var rivals = map[string]string{"token-env": "open", "open": "token-env", "policy": "witness", "witness": "policy"}

// flagsFromEnvironment sets each flag that the command line left out from its variable.
func flagsFromEnvironment(command *cobra.Command, _ []string) (err error) {
	flags := command.Flags()
	var typed []string
	flags.Visit(func(flag *pflag.Flag) { typed = append(typed, flag.Name) })
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(command, flag.Name)
		value, set := os.LookupEnv(name)
		if err != nil || !set || flag.Changed || slices.Contains(typed, rivals[flag.Name]) || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
			return
		}
		// An unset variable in a template must not turn a token or a policy off.
		values := []string{strings.TrimSpace(value)}
		if _, list := flag.Value.(pflag.SliceValue); list {
			values = strings.Split(value, ",")
		}
		for _, value := range values {
			switch value = strings.TrimSpace(value); {
			case value == "":
				err = fmt.Errorf("%s is empty, or has an empty entry: give it a value, or unset it", name)
			case flag.Value.Type() == "bool" && slices.Contains([]string{"false", "0"}, strings.ToLower(value)):
			case flags.Set(flag.Name, value) != nil:
				err = fmt.Errorf("%s is no valid value for --%s (%s)", name, flag.Name, flag.Value.Type())
			}
		}
	})
	return err
}

// variableOf names a flag's variable. A subcommand shares only --data with the
// server that it acts on: the --key of rotate is not the --key of logd.
func variableOf(command *cobra.Command, flag string) string {
	if flag == "data" && command.HasParent() && !command.HasSubCommands() {
		command = command.Parent()
	}
	return strings.ToUpper(strings.NewReplacer(" ", "_", "-", "_").Replace(command.CommandPath() + " " + flag))
}
