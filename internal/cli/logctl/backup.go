package logctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/internal/installation/recovery"
)

type backupFlags struct {
	at                 locationFlags
	url, tokenEnv, out string
	allowHTTP          bool
}

func backupCommand() *cobra.Command {
	var f backupFlags
	cmd := &cobra.Command{
		Use:   "backup --out DIR (--log-url URL | --data DIR | --db-env NAME)",
		Short: "Copy every log of an installation, while it runs or not",
		Long: `Copy every log of an installation, with its tenants and their tokens' hashes, and check the copy
against the signed heads. The result is a data directory without the private key, whose logs only
serve reads until logctl resume. Appends go on meanwhile.`,
		Example: `  logctl backup --log-url http://127.0.0.1:8787 --token-env ADMIN_TOKEN --out backups/monday
  logctl backup --data receiptlog-data --out backups/monday`,
		Args: f.checkArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.out, "out", "", "the `DIR` to create")
	flags.StringVar(&f.url, "log-url", "", "the `URL` of a running logd")
	flags.StringVar(&f.tokenEnv, "token-env", "", "the environment variable `NAME` with the admin token or, if logd has none, the default log's")
	registerAllowHTTP(flags, &f.allowHTTP)
	f.at.register(flags)
	return cmd
}

func (f *backupFlags) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) > 0 || f.out == "":
		return usageError(cmd, errors.New("name the directory to create with --out"))
	case f.at.given() == (f.url != ""):
		return usageError(cmd, errors.New("name a running log with --log-url, or else its database with --data or --db-env"))
	case f.tokenEnv != "" && f.url == "":
		return usageError(cmd, errors.New("--token-env goes with --log-url"))
	}
	return nil
}

func (f *backupFlags) run(cmd *cobra.Command, _ []string) error {
	token, tokenErr := secretenv.Read("--token-env", f.tokenEnv, "token")
	at, err := f.at.location()
	if err := errors.Join(tokenErr, err); err != nil {
		return err
	}
	ctx, stop := untilSignal(cmd)
	defer stop()
	var results []recovery.Result
	if f.url != "" {
		results, err = recovery.Download(ctx, recovery.RunningLog{URL: f.url, Token: token, AllowHTTP: f.allowHTTP}, f.out)
	} else {
		results, err = recovery.Backup(ctx, at, f.out)
	}
	if err != nil {
		return recoveryError(cmd, err)
	}
	whole := true
	for _, result := range results {
		word := "copied"
		if len(result.Faults) > 0 {
			word, whole = "MISSING", false
		}
		result.Stop = nil // every log of a backup has one
		printLog(cmd.OutOrStdout(), word, result)
	}
	if !whole {
		fmt.Fprintf(cmd.OutOrStdout(), "The backup in %s is NOT WHOLE: keep the earlier ones.\n", printable.Line(f.out))
		return exitCode(exitFailed)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "The backup is in %s. It has no private key: keep a copy of that apart.\n", printable.Line(f.out))
	return nil
}
