package logctl

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestNoFlagTakesAnUnsetVariableForAValue(t *testing.T) {
	var visit func(command *cobra.Command)
	visit = func(command *cobra.Command) {
		for _, sub := range command.Commands() {
			visit(sub)
		}
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			for _, value := range []string{"", " \n", "--help"} {
				root := rootCommand()
				fresh, _, _ := root.Find(strings.Fields(command.CommandPath())[1:])
				fresh.InitDefaultHelpFlag()
				err := fresh.ParseFlags([]string{"--" + flag.Name + "=" + value})
				if err == nil {
					err = root.PersistentPreRunE(fresh, nil)
				}
				if err == nil || !strings.Contains(err.Error(), "--"+flag.Name) {
					t.Errorf("%s --%s=%q: got %v", command.CommandPath(), flag.Name, value, err)
				}
			}
		})
	}
	visit(rootCommand())
}
