package logctl

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/installation/recovery"
)

func fsckCommand() *cobra.Command {
	var f locationFlags
	cmd := &cobra.Command{
		Use:   "fsck ([--data] DIR | --db-env NAME)",
		Short: "Check every stored log against its signed heads",
		Long: `Recompute the tree and the index of every log in a data directory, a backup or a database, and hold
them to the heads that the log signed. It needs no key, and changes nothing.

  exit 0  every log is sound
  exit 1  one is damaged, and the place is named
  exit 2  could not check`,
		Example: `  logctl fsck --data backups/monday
  logctl fsck --db-env DATABASE_URL --data /var/lib/receiptlog`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && f.dir == "" {
				f.dir, args = args[0], nil
			}
			return f.checkArgs(cmd, args)
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return fsck(cmd, f) },
	}
	cmd.Flags().SortFlags = false
	f.register(cmd.Flags())
	return cmd
}

func fsck(cmd *cobra.Command, f locationFlags) error {
	at, err := f.location()
	if err != nil {
		return err
	}
	var damaged bool
	err = recovery.Fsck(cmd.Context(), at, func(result recovery.Result) {
		word := "sound"
		if len(result.Faults) > 0 {
			word, damaged = "DAMAGED", true
		}
		printLog(cmd.OutOrStdout(), word, result)
	})
	switch {
	case damaged:
		if err != nil {
			printError(cmd.ErrOrStderr(), err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "RESULT: DAMAGED")
		return exitCode(exitFailed)
	case err != nil:
		return recoveryError(cmd, err)
	}
	fmt.Fprintln(cmd.OutOrStdout(), "RESULT: SOUND")
	return nil
}
