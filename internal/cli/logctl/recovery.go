package logctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/internal/installation/recovery"
	"github.com/receiptlog/receiptlog/storage"
)

// locationFlags name an installation's database, as logd's do.
type locationFlags struct{ dir, dbEnv string }

func (f *locationFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dir, "data", "", "the data `DIR`; with --db-env, one node's")
	flags.StringVar(&f.dbEnv, "db-env", "", "the environment variable `NAME` with PostgreSQL's URL")
}

func (f *locationFlags) given() bool { return f.dir != "" || f.dbEnv != "" }

func (f *locationFlags) checkArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 || !f.given() {
		return usageError(cmd, errors.New("name the logs' database with --data or --db-env"))
	}
	return nil
}

func (f *locationFlags) location() (installation.Location, error) {
	url, err := secretenv.Read("--db-env", f.dbEnv, "URL")
	return installation.Location{Dir: f.dir, PostgresURL: url}, err
}

// untilSignal lets a command clear up after itself. A second signal ends it at once.
func untilSignal(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// recoveryError makes damage a failed check, and any other error one that could not be made.
func recoveryError(cmd *cobra.Command, err error) error {
	if !errors.Is(err, storage.ErrDamaged) && !errors.Is(err, recovery.ErrMismatch) {
		return err
	}
	printError(cmd.ErrOrStderr(), err)
	return exitCode(exitFailed)
}

func printLog(stdout io.Writer, word string, r recovery.Result) {
	fmt.Fprintf(stdout, "%-9s %s", word, r.Name)
	if r.Head.LogID != "" {
		fmt.Fprintf(stdout, ": log %s, %v, key %s", printable.Line(r.Head.LogID), r.Head.Tree, printable.Short(r.Key.ID()))
	}
	fmt.Fprintln(stdout)
	for _, fault := range r.Faults {
		fmt.Fprintf(stdout, "  %s\n", printable.Line(fault))
	}
	for _, remark := range r.Remarks {
		fmt.Fprintf(stdout, "  note: %s\n", printable.Line(remark))
	}
	if r.Stop != nil && len(r.Faults) == 0 {
		fmt.Fprintf(stdout, "  read-only: %s\n", printable.Line(r.Stop.Reason))
	}
}
