package logctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/internal/installation/recovery"
)

type importFlags struct {
	job            recovery.Import
	to             locationFlags
	fromDBEnv, key string
	oldKeys        []string
}

func importCommand() *cobra.Command {
	var f importFlags
	cmd := &cobra.Command{
		Use:   "import SOURCE (--data DIR | --db-env NAME)",
		Short: "Bring in agent-custody's log, a backup or a mirror, or move an installation",
		Long: `Bring logs in, keeping every index and root. Stop logd first. SOURCE is one of:

  agent-custody's log.jsonl, or a log-export directory   into an empty log, which goes on from it
  a backup or a data directory, or --from-db-env         into an empty place, read-only unless --move
  the mirror of a logctl monitor                         refills a log with the leaves that it lacks

If an import is interrupted, run it again.`,
		Example: `  logctl import log.jsonl --data receiptlog-data
  logctl import export/ --data receiptlog-data --tenant acme
  logctl import receiptlog-data --db-env DATABASE_URL --move
  logctl import backups/monday --data restored && logctl import mirror/ --data restored`,
		Args: f.checkArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.to.register(flags)
	flags.StringVar(&f.job.Tenant, "tenant", "", "import only into the log of tenant `NAME`, which is added if need be")
	flags.StringVar(&f.fromDBEnv, "from-db-env", "", "import from PostgreSQL, at the URL in environment variable `NAME`; SOURCE is then one node's directory, or left out")
	flags.BoolVar(&f.job.Move, "move", false, "let the copy sign, and stop the source for good")
	flags.StringVar(&f.key, "key", "", "sign agent-custody's log with the private key in `FILE` (default: that of --data, or a new one)")
	flags.StringVar(&f.job.LogID, "log-id", "", "the `ID` for agent-custody's log (default: the export's)")
	flags.StringArrayVar(&f.oldKeys, "log-key", nil, "the public key `FILE` that must have signed the export's head (repeatable)")
	return cmd
}

func (f *importFlags) checkArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 1 || (len(args) == 0 && f.fromDBEnv == "") || (len(args) == 1 && args[0] == "") {
		return usageError(cmd, errors.New("name one source"))
	}
	return f.to.checkArgs(cmd, nil)
}

func (f *importFlags) complete(args []string) (err error) {
	if len(args) == 1 {
		f.job.From.Dir = args[0]
	}
	if f.job.From.PostgresURL, err = secretenv.Read("--from-db-env", f.fromDBEnv, "URL"); err != nil {
		return err
	}
	if f.job.To, err = f.to.location(); err != nil {
		return err
	}
	if f.job.OldKeys, err = readKeys("log-key", f.oldKeys); err != nil {
		return err
	}
	if f.key != "" {
		if f.job.Key, err = disk.ReadSigningKey(f.key); err != nil {
			return fmt.Errorf("--key: %w", err)
		}
	}
	if f.job.LogID != "" {
		return checkpoint.CheckLogID(f.job.LogID)
	}
	return nil
}

func (f *importFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.complete(args); err != nil {
		return err
	}
	results, err := f.job.Run(cmd.Context())
	if err != nil {
		return recoveryError(cmd, err)
	}
	for _, result := range results {
		printLog(cmd.OutOrStdout(), "imported", result)
	}
	if f.job.Move {
		fmt.Fprintln(cmd.OutOrStdout(), "The source now only serves reads. Start logd on the copy with the same key, which was not copied.")
	}
	return nil
}
