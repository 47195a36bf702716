package logd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/cli/keeper"
	"github.com/receiptlog/receiptlog/internal/cli/serve"
	"github.com/receiptlog/receiptlog/internal/cli/steady"
	"github.com/receiptlog/receiptlog/internal/installation"
	"github.com/receiptlog/receiptlog/storage"
	"github.com/receiptlog/receiptlog/witness"
)

const (
	defaultWitnessDir    = "receiptlog-witness"
	defaultWitnessListen = "127.0.0.1:8788"
	shortestPoll         = 10 * time.Millisecond
)

type witnessOptions struct {
	dataDir    string
	listen     serve.Options
	name       string
	keyFile    string
	logs       witness.Logs
	poll       time.Duration
	keepLeaves bool
	logFormat  logFormat
}

func witnessCommand() *cobra.Command {
	var options witnessOptions
	command := &cobra.Command{
		Use:   "witness",
		Short: "Cosign the checkpoints of logs, so that they cannot fork",
		Long: "logd witness cosigns each head of a log that extends the last one it saw. On its first\n" +
			"start it creates its data directory, key and name. It remembers every log it is given.\n\n" +
			"Each flag can be set in the environment: --log-url as LOGD_WITNESS_LOG_URL, and so on.",
		Example: "  logd witness --log-url http://127.0.0.1:8787\n" +
			"  logd witness --listen :8788 --name example.org/witness --log-vkey \"$LOG_VKEY\"",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.validate(); err != nil {
				return err
			}
			logger := options.logFormat.logger(command.ErrOrStderr())
			tuneCollector()
			if err := runWitness(command.Context(), options, command.OutOrStdout(), logger); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags := command.Flags()
	options.addSharedFlags(flags)
	options.listen.AddFlags(flags, defaultWitnessListen)
	flags.StringVar(&options.name, "name", "", "the `NAME` of a new witness, fixed for ever (default: derived from the key)")
	flags.StringVar(&options.keyFile, "key", "", "sign with the private key in `FILE`, or through ssh-agent if it holds an OpenSSH public key (default: witness.key in the data directory)")
	flags.DurationVar(&options.poll, "poll", witness.DefaultPoll, "wait this `DURATION` between two polls of a log")
	flags.BoolVar(&options.keepLeaves, "keep-leaves", false, "copy the leaves of each polled log, serve them, and sign lookups in them")
	options.logFormat.addFlag(flags)
	command.AddCommand(witnessAddCommand())
	return command
}

func witnessAddCommand() *cobra.Command {
	options := witnessOptions{poll: witness.DefaultPoll}
	command := &cobra.Command{
		Use:     "add",
		Short:   "Add logs to a witness, which may be running",
		Example: "  logd witness add --log-url https://log.example.com\n  logd witness add --log-vkey \"$LOG_VKEY\"",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := options.validate(); err != nil {
				return err
			}
			if err := options.logs.CheckLists(command.Context()); err != nil {
				return runError{fmt.Errorf("nothing was added: %w", err)}
			}
			if err := witness.Add(options.dataDir, options.logs); err != nil {
				return runError{err}
			}
			fmt.Fprintf(command.OutOrStdout(), "Added to the witness in %s. If it is running, it needs no restart.\n", options.dataDir)
			return nil
		},
	}
	options.addSharedFlags(command.Flags())
	command.MarkFlagsOneRequired("log-url", "log-vkey", "tenants-of", "log-list")
	return command
}

func (o *witnessOptions) addSharedFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&o.dataDir, "data", defaultWitnessDir, "the witness's `DIR`")
	flags.StringArrayVar(&o.logs.URLs, "log-url", nil, "poll the log at `URL`, and keep the key first seen there; may be repeated")
	flags.StringArrayVar(&o.logs.VerifierKeys, "log-vkey", nil, "trust `VKEY` for the log that it names, or write \"VKEY ORIGIN\"; may be repeated")
	flags.StringArrayVar(&o.logs.TenantsOf, "tenants-of", nil, "poll each tenant of the logd at `URL`, from when it first sends a checkpoint; may be repeated")
	flags.StringArrayVar(&o.logs.Lists, "log-list", nil, "add the new logs of the logs/v0 list in `FILE` or at a URL, now and as it grows; may be repeated")
}

func (o *witnessOptions) validate() error {
	if o.poll < shortestPoll {
		return fmt.Errorf("--poll must be at least %v", shortestPoll)
	}
	if o.name != "" {
		if _, err := (checkpoint.PublicKey{}).WitnessKey(o.name); err != nil {
			return err
		}
	}
	return errors.Join(o.listen.Validate(), o.logs.Check())
}

// runWitness serves a witness until ctx ends.
func runWitness(ctx context.Context, options witnessOptions, stdout io.Writer, logger *slog.Logger) error {
	clock := steady.New(logger)
	if err := clock.CheckStart(options.dataDir); err != nil {
		return err
	}
	w, publicKeyFile, err := openWitnessDir(options, clock.Now, logger)
	if err != nil {
		return err
	}
	clock.RecordRun(ctx, options.dataDir)
	socket, err := options.listen.Listen(ctx, logger)
	if err != nil {
		return errors.Join(err, w.Close())
	}
	fmt.Fprintf(stdout, `logd witness is listening on %s
Its line for a policy file:
witness %s %s %[1]s
  public key    %[4]s
  to add a log  logd witness add --data %s --log-url URL (or --log-vkey VKEY)
Next: logd --witness %[1]s
`, socket.URL, w.Name(), w.Key(), publicKeyFile, options.dataDir)
	return socket.Serve(ctx, w, logger, func(context.Context) error { return w.Close() })
}

const (
	witnessKeyName = "witness"
	// witnessVKeyName is written before anything is served, so it also marks a directory as used.
	witnessVKeyName = "witness.vkey"
)

func openWitnessDir(options witnessOptions, now func() time.Time, logger *slog.Logger) (_ *witness.Witness, publicKeyFile string, err error) {
	defer func() { err = withWitnessRemedy(err) }()
	private, public := disk.KeyPaths(options.dataDir, witnessKeyName)
	vkeyFile := filepath.Join(options.dataDir, witnessVKeyName)
	used := disk.Exists(vkeyFile) || (options.keyFile == "" && disk.Exists(private))
	isNew := !disk.Exists(filepath.Join(options.dataDir, witness.FileName))
	if used && isNew {
		return nil, "", fmt.Errorf("%s has a witness's key but not its %s, and a witness that forgets what it signed can cosign a fork: "+
			"put the file back, or start a new witness, with a new key, in a new directory", options.dataDir, witness.FileName)
	}
	key, unused, err := witnessKey(options, private, isNew)
	if err != nil {
		return nil, "", err
	}
	config := witness.Config{Dir: options.dataDir, Key: key, Name: options.name, Logs: options.logs, Poll: options.poll, Logger: logger, Now: now}
	if options.keepLeaves {
		config.Keeper = keeper.New(options.dataDir, key, logger)
	} else if kept := filepath.Join(options.dataDir, keeper.DirName); disk.Exists(kept) {
		logger.Warn("without --keep-leaves, the logs that were kept are neither served nor brought up to date", "dir", kept)
	}
	w, err := witness.Open(config)
	if err != nil {
		return nil, "", err
	}
	if isNew && !unused {
		logger.Warn("starting with no memory of any log: if this key has witnessed before, stop and point --data at its directory")
	}
	if unused {
		err = disk.PutKeyInPlace(private)
	}
	err = errors.Join(err, disk.WritePublicKey(public, key.Public()), disk.WriteIfChanged(vkeyFile, []byte(w.Key().String()+"\n")))
	if err != nil {
		return nil, "", errors.Join(err, w.Close())
	}
	return w, public, nil
}

// witnessKey also makes the directory. See [disk.DirectoryKey] for unused.
func witnessKey(options witnessOptions, private string, isNew bool) (key *checkpoint.PrivateKey, unused bool, err error) {
	if options.keyFile != "" {
		if key, err = disk.ReadSigningKey(options.keyFile); err != nil {
			return nil, false, fmt.Errorf("--key: %w", err)
		}
	}
	if err := installation.MakeDataDir(options.dataDir); err != nil || key != nil {
		return key, false, err
	}
	if key, unused, err = disk.DirectoryKey(private, isNew); errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is missing: put the witness's key back, or name its file with --key", private)
	}
	return key, unused, err
}

func withWitnessRemedy(err error) error {
	if errors.Is(err, storage.ErrDamaged) {
		return fmt.Errorf("%w. Nothing was signed. An older copy of %s could cosign a fork: unless you have an exact one, "+
			"start a new witness, with a new key, in a new directory", err, witness.FileName)
	}
	return withDiskRemedy(err)
}
