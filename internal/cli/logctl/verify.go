package logctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/files/pack"
	"github.com/receiptlog/receiptlog/verify"
)

type verifyFlags struct {
	trust                trustFlags
	receipts             receiptFlags
	scope                scopeFlags
	proofs, mirror       string
	witnessURLs          []string
	maxDelay             time.Duration
	allowPartial, asJSON bool
	asMarkdown           bool
	asOfEvent            bool
	// hash is nil unless it is asked about in place of a file.
	hash *checkpoint.Hash
	// packExpected is set if the verifier names a pack as one. Any other keeps no policy's log from being asked.
	packExpected bool
	// listing, if not nil, shows the result in place of a report.
	listing renderer
}

func verifyCommand() *cobra.Command {
	var f verifyFlags
	cmd := &cobra.Command{
		Use:   "verify PATH...",
		Short: "Check receipts and files, and their place in a log",
		Long: `Check receipts and files, and their place in a log.

  VERIFIED        exit 0  a receipt's own checks hold, and so does the evidence of any log named
  LOGGED          exit 0  a plain file, a hash or the leaf of a proof file is in the log; no signature was checked
  NOT VERIFIED    exit 1  a check failed
  PARTLY CHECKED  exit 2  nothing failed, but something could not be checked

An unreadable file, an unreachable log or a quorum that has not cosigned yet also exits 2.`,
		Example: `  logctl verify receipts/ --trust team.trust
  logctl verify receipts/ --issuer-key issuer.pub --log-url http://127.0.0.1:8787
  logctl verify receipts/ --issuer-key issuer.pub --proofs proofs/ --log-key log.vkey
  logctl verify receipts/ --issuer-key issuer.pub --policy policy.txt --max-delay 10m
  logctl verify receipts.db --issuer-key signing.key.pub --log-url http://127.0.0.1:8787 --complete
  logctl verify audit.pack --issuer-key issuer.pub --log-key log.vkey
  logctl verify report.pdf --log-url http://127.0.0.1:8787 --json
  logctl verify --hash "$HASH" --log-url http://127.0.0.1:8787
  logctl verify proofs/*.tlog-proof --log-key log.vkey`,
		Args: func(cmd *cobra.Command, paths []string) error {
			if f.hash != nil {
				return nil
			}
			return needPaths(cmd, paths)
		},
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.Func("hash", "ask about this `HASH`, a SHA-256 or a leaf hash, with no path or with its proof file", f.setHash)
	flags.BoolVar(&f.asOfEvent, "as-of-event", false, "unless another flag says when, judge as of the event in $GITHUB_EVENT_PATH less a grace, as the Action does")
	flags.BoolVar(&f.asMarkdown, "markdown", false, "print a report for a pull request")
	return cmd
}

func (f *verifyFlags) setHash(text string) error {
	if f.hash != nil {
		return errors.New("give one hash at a time")
	}
	hash, err := checkpoint.ParseCopiedHash(text)
	f.hash = &hash
	return err
}

// register adds the flags that list shares.
func (f *verifyFlags) register(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.trust.register(flags)
	flags.StringArrayVar(&f.witnessURLs, "witness-url", nil, "the `URL` of a witness to ask what it has seen of the log (repeatable)")
	flags.StringVar(&f.proofs, "proofs", "", "the `DIR` that submit --proofs wrote; without --log-url, nothing is contacted")
	f.registerMirror(flags)
	f.scope.register(flags)
	flags.BoolVar(&f.scope.given.Repository, "repository", false, "apply agent-custody's rules for a repository under review, as the Action does")
	flags.DurationVar(&f.maxDelay, "max-delay", 0, "fail a receipt that is dated more than this `DURATION`, such as 10m, before it provably existed")
	flags.BoolVar(&f.allowPartial, "allow-partial", false, "exit 0 on PARTLY CHECKED")
	flags.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
	f.receipts.register(flags)
}

func (f *verifyFlags) config(ctx context.Context) (verify.Config, error) {
	t, trustErr := f.trust.load(f.proofs != "" || f.mirror != "" || f.packExpected)
	options, optionsErr := f.receipts.options()
	scope, scopeErr := f.scope.scope()
	err := cmp.Or(trustErr, optionsErr, scopeErr)
	return verify.Config{
		Receipts: t.withIssuers(options), Log: t.log, Policy: t.policy, AskPolicyLogs: t.asksAll, Scope: scope, MaxDelay: f.maxDelay,
		ProofsDir: f.proofs, WitnessURLs: f.witnessURLs, Clock: clockOf(ctx), Explain: explain,
	}, err
}

// renderer shows the result of a run. It has no say in what is verified, or in the exit code.
type renderer interface {
	report(verify.Report) error
	// finish takes what the run returned.
	finish(verify.Summary, error) error
}

func (f *verifyFlags) run(cmd *cobra.Command, paths []string) error {
	if cmd.Flags().Changed("max-delay") && f.maxDelay <= 0 {
		return usageError(cmd, errors.New("--max-delay must be more than 0, such as 10m"))
	}
	if f.asMarkdown && (f.asJSON || f.receipts.disclosure != "") {
		return usageError(cmd, errors.New("--markdown cannot be combined with --json or --disclose"))
	}
	packed := len(paths) == 1 && pack.Is(paths[0])
	f.packExpected = packed && !f.scope.given.Repository && strings.EqualFold(filepath.Ext(paths[0]), ".pack")
	config, err := f.config(cmd.Context())
	if err != nil {
		return err
	}
	return f.withMirror(cmd.Context(), config, func(config verify.Config) error { return f.verify(cmd, config, paths, packed) })
}

func (f *verifyFlags) verify(cmd *cobra.Command, config verify.Config, paths []string, packed bool) error {
	if f.asOfEvent {
		defer f.tell(cmd, judgeAsOfEvent(cmd.Context(), &config))
	}
	stderr := cmd.ErrOrStderr()
	var out renderer = newPrinter(cmd.OutOrStdout(), f.asJSON, (f.hash != nil || isOneFile(paths)) && !config.Scope.Complete && !packed)
	if f.asMarkdown {
		stderr = commandFree{stderr}
		out = &markdownPrinter{stdout: cmd.OutOrStdout(), stderr: stderr}
	} else if f.listing != nil {
		out = f.listing
	}
	if f.asJSON || f.asMarkdown {
		config.Skipped = func(path, reason string) { printSkipped(stderr, path, reason) }
	}
	var firstErr error
	summary, err := f.ask(cmd.Context(), config, paths, func(r verify.Report) error {
		firstErr = cmp.Or(firstErr, r.Err)
		return out.report(r)
	})
	if err = cmp.Or(err, out.finish(summary, explained(err))); err == nil && summary.Verdict() == "" {
		err = fmt.Errorf("something could not be checked, so there is no verdict. The first cause: %w", firstErr)
	}
	if err != nil {
		printError(stderr, err)
	}
	switch verdict := summary.Verdict(); {
	case verdict == verify.NotVerified:
		return exitCode(exitFailed)
	case err == nil && (verdict.OK() || verdict == verify.PartlyChecked && f.allowPartial):
		return nil
	}
	return exitCode(exitUnchecked)
}

func (f *verifyFlags) ask(ctx context.Context, config verify.Config, paths []string, each func(verify.Report) error) (verify.Summary, error) {
	if f.hash != nil {
		return verify.Hash(ctx, config, *f.hash, paths, each)
	}
	return verify.Paths(ctx, config, paths, each)
}

func isOneFile(paths []string) bool {
	info, err := os.Stat(paths[0])
	return len(paths) == 1 && (err != nil || !info.IsDir())
}
