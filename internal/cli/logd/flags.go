package logd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/internal/cli/completion"
	"github.com/receiptlog/receiptlog/internal/cli/flagvalues"
)

// exclusive are flags of which only one may be given. One on the command line overrides both variables.
var exclusive = map[string]string{
	"token-env": "open", "open": "token-env", "policy": "witness", "witness": "policy",
	"admin-token-env": "admin-token-file", "admin-token-file": "admin-token-env",
}

// settleFlags runs before every command.
func settleFlags(command *cobra.Command, _ []string) error {
	return cmp.Or(flagsFromEnvironment(command), flagvalues.Require(command.Flags()))
}

// flagsFromEnvironment sets each flag that the command line left out from its variable.
func flagsFromEnvironment(command *cobra.Command) (err error) {
	flags := command.Flags()
	var typed []string
	flags.Visit(func(flag *pflag.Flag) { typed = append(typed, flag.Name) })
	flags.VisitAll(func(flag *pflag.Flag) {
		name := variableOf(command, flag.Name)
		value, set := os.LookupEnv(name)
		if err != nil || !set || flag.Changed || slices.Contains(typed, exclusive[flag.Name]) || flag.Annotations[cobra.FlagSetByCobraAnnotation] != nil {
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

// logFormat is the value of --log-format.
type logFormat struct{ json bool }

func (f *logFormat) addFlag(flags *pflag.FlagSet) {
	flags.Var(f, "log-format", "write log lines to stderr in `FORMAT` text or json")
}

func (f *logFormat) Set(name string) error {
	if f.json = strings.EqualFold(name, "json"); !f.json && !strings.EqualFold(name, "text") {
		return errors.New("use text or json")
	}
	return nil
}

func (f *logFormat) String() string {
	if f.json {
		return "json"
	}
	return "text"
}

func (*logFormat) Type() string { return "text or json" }

func (f *logFormat) logger(w io.Writer) *slog.Logger {
	if f.json {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}

func withCompletions(root *cobra.Command) *cobra.Command {
	completion.Add(root, map[string][]string{"FORMAT": {"text", "json"}})
	return root
}
