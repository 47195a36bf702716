// Package logd is the logd command: its flags, and the wiring of a data
// directory, a log and an HTTP server.
package logd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/internal/cli/serve"
	"github.com/receiptlog/receiptlog/internal/cli/version"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
)

const (
	defaultDataDir = "receiptlog-data"
	defaultListen  = "127.0.0.1:8787"

	exitFailed = 1
	exitUsage  = 2
)

// Main runs logd with the process's arguments, and exits.
func Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	command, err := withCompletions(logCommand()).ExecuteContextC(ctx)
	if err == nil {
		os.Exit(0)
	}
	_, ran := errors.AsType[runError](err)
	if format := command.Flags().Lookup("log-format"); ran && format != nil && format.Value.String() == "json" {
		(&logFormat{json: true}).logger(os.Stderr).Error("logd has failed", "error", err)
	} else {
		fmt.Fprintln(os.Stderr, "logd:", err)
	}
	if ran {
		os.Exit(exitFailed)
	}
	fmt.Fprintf(os.Stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	os.Exit(exitUsage)
}

// runError is a failure that is not the command line's fault.
type runError struct{ error }

func (e runError) Unwrap() error { return e.error }

type logOptions struct {
	dataDir   string
	listen    serve.Options
	logID     string
	keyFile   string
	init      bool
	tokenEnv  string
	token     string
	open      bool
	hashOnly  bool
	rateLimit float64
	logFormat logFormat

	adminTokenEnv, adminToken string
	adminTokenFile            string
	dbEnv, postgresURL        string

	policyFile  string
	witnessURLs []string
	allowHTTP   bool
	policy      *checkpoint.Policy
	forget      bool
	paceFlags   []string
	paces       map[string]time.Duration
}

func logCommand() *cobra.Command {
	var options logOptions
	command := &cobra.Command{
		Use:   "logd",
		Short: "Serve a transparency log for agents' receipts",
		Long: "logd serves a transparency log for agents' receipts. On its first start it creates\n" +
			"its data directory, key and log id. On SIGTERM it answers the appends it has accepted\n" +
			"and exits within " + serve.ShutdownDeadline.String() + ".\n\n" +
			"Each flag can be set in the environment: --log-id as LOGD_LOG_ID, and so on.",
		Example: "  logd\n" +
			"  logd --witness http://127.0.0.1:8788\n" +
			"  LOG_TOKEN=... logd --listen :8787 --token-env LOG_TOKEN --hash-only\n" +
			"  logd --data /var/lib/receiptlog --key keys/log.key --log-id example.com/receipts --init",
		Version:           version.String(),
		Args:              cobra.NoArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: settleFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.validate(); err != nil {
				return err
			}
			logger := options.logFormat.logger(command.ErrOrStderr())
			tuneRuntime()
			if err := runLog(command.Context(), options, command.OutOrStdout(), logger); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.dataDir, "data", defaultDataDir, "keep the log in `DIR`")
	options.listen.AddFlags(flags, defaultListen)
	flags.StringVar(&options.logID, "log-id", "", "the `ID` of a new log, fixed for ever (default: derived from the key)")
	flags.StringVar(&options.keyFile, "key", "", "sign with the private key in `FILE`, or through ssh-agent if it holds an OpenSSH public key (default: log.key in the data directory)")
	flags.BoolVar(&options.init, "init", false, "let --key start a new log; give it on the first start only")
	flags.StringVar(&options.tokenEnv, "token-env", "", "take appends only with the token in environment variable `NAME`")
	flags.BoolVar(&options.open, "open", false, "take appends from anyone, with no token; junk can never be removed")
	flags.BoolVar(&options.hashOnly, "hash-only", false, "refuse appends that send a receipt instead of its hash")
	flags.StringVar(&options.policyFile, "policy", "", "get cosignatures from the witnesses of the tlog-policy or trust file in `FILE`")
	flags.StringArrayVar(&options.witnessURLs, "witness", nil, "get cosignatures from the witness at `URL`; of several, a majority is the quorum")
	flags.StringArrayVar(&options.paceFlags, "witness-pace", nil, "leave this `[NAME=]DURATION` between two requests to a witness about a log (default: what it announces, or 1s off loopback)")
	flags.BoolVar(&options.forget, "forget-witnesses", false, "sign without hearing from the witnesses that have cosigned; a restored copy then forks the log")
	flags.BoolVar(&options.allowHTTP, "allow-http", false, "send a password in a witness's URL over plain HTTP even to a host that is not loopback")
	flags.StringVar(&options.adminTokenEnv, "admin-token-env", "", "serve the admin API to holders of the token in environment variable `NAME`")
	flags.StringVar(&options.adminTokenFile, "admin-token-file", "", "the same for the token in `FILE`, which is made if it does not exist")
	flags.Float64Var(&options.rateLimit, "rate-limit", 0, "take at most `N` append requests a second for each log (default: no limit)")
	flags.StringVar(&options.dbEnv, "db-env", "", "keep the logs in PostgreSQL, at the URL in environment variable `NAME`")
	options.logFormat.addFlag(flags)
	command.MarkFlagsMutuallyExclusive("token-env", "open")
	command.MarkFlagsMutuallyExclusive("policy", "witness")
	command.MarkFlagsMutuallyExclusive("admin-token-env", "admin-token-file")
	command.AddCommand(witnessCommand(), rotateCommand())
	return command
}

func (o *logOptions) validate() error {
	if o.logID != "" {
		if err := checkpoint.CheckLogID(o.logID); err != nil {
			return err
		}
	}
	if !tenant.ValidRate(o.rateLimit) {
		return errors.New("--rate-limit must be a number of requests a second, or 0 for no limit")
	}
	var tokenErr, adminErr, dbErr error
	o.token, tokenErr = secretenv.Read("--token-env", o.tokenEnv, "token")
	o.adminToken, adminErr = secretenv.Read("--admin-token-env", o.adminTokenEnv, "token")
	if o.adminTokenFile != "" {
		o.adminToken, adminErr = adminTokenIn(o.adminTokenFile)
	}
	o.postgresURL, dbErr = secretenv.Read("--db-env", o.dbEnv, "URL")
	if err := cmp.Or(tokenErr, adminErr, dbErr, o.listen.Validate()); err != nil {
		return err
	}
	if o.adminToken != "" && o.adminToken == o.token {
		return errors.New("the admin token is also the token to append with, so every issuer could administer the log: make another")
	}
	policy, err := witnessPolicy(*o)
	if o.policy = policy; err != nil {
		return err
	}
	o.paces, err = parsePaces(o.paceFlags, policy)
	return err
}

// adminTokenIn makes the file if there is none, readable only by its owner.
func adminTokenIn(path string) (string, error) {
	if !disk.Exists(path) {
		// Another node may have made it meanwhile.
		if err := disk.CreateFile(path, []byte(rand.Text()+"\n"), 0o600); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", fmt.Errorf("--admin-token-file: %w", err)
		}
	}
	return secretenv.ReadToken("--admin-token-file", path)
}
