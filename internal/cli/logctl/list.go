package logctl

import (
	"errors"

	"github.com/spf13/cobra"
)

func listCommand() *cobra.Command {
	var f verifyFlags
	var asCSV bool
	cmd := &cobra.Command{
		Use:   "list PATH...",
		Short: "Verify receipts, and print a row for each call",
		Long: `Verify receipts as verify does, and print a row for each call, in time order.

A row has the issuer's time for the call, the time by which it was logged, your name for the key that
signed, the chain, the tool, the outcome and the verdict. A receipt that failed, or whose signature was
not verified, shows only its file and sequence: logctl verify, with the same flags, says why.

Exit codes are those of verify: 0 verified, 1 a check failed, 2 could not check.`,
		Example: `  logctl list receipts/ --trust team.trust
  logctl list march.pack --trust team.trust --since 2026-03-01 --until 2026-04-01 --csv > march.csv`,
		Args: needPaths,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if asCSV && f.asJSON {
				return usageError(cmd, errors.New("--csv cannot be combined with --json"))
			}
			f.listing = &callList{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr(), asCSV: asCSV, asJSON: f.asJSON}
			return f.run(cmd, paths)
		},
	}
	cmd.Flags().BoolVar(&asCSV, "csv", false, "print the rows as CSV, and the result on stderr")
	f.register(cmd.Flags())
	return cmd
}
