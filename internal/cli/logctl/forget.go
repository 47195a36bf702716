package logctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

func forgetCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forget URL",
		Short: "Drop the key, id and head that are remembered for a log",
		Long: `Drop the key, id and head that are remembered for the log at URL. Its head then no longer
holds at any URL, and the next command trusts whatever this one shows, so first have the
log's operator confirm the change. Evidence files stay.`,
		Example: "  logctl forget http://127.0.0.1:8787",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			stateDir, err := logstate.DefaultDir()
			if err != nil {
				return err
			}
			known, err := logstate.Forget(cmd.Context(), stateDir, args[0])
			if err != nil {
				return err
			}
			outcome := "forgot"
			if !known {
				outcome = "nothing is remembered of"
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), outcome, printable.Line(args[0]))
			return err
		},
	}
}
