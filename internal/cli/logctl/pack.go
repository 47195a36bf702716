package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/packer"
	"github.com/receiptlog/receiptlog/verify"
)

type packFlags struct {
	// check is how the pack is verified once it is written.
	check verifyFlags
	out   string
}

func packCommand() *cobra.Command {
	var f packFlags
	cmd := &cobra.Command{
		Use:   "pack PATH... {--trust FILE | --log-url URL | --mirror DIR} --out FILE",
		Short: "Write one file that an auditor verifies with no network",
		Long: `Write one file that an auditor verifies with no network.

It holds the receipts, the log's signed and cosigned heads, and every leaf hash of the log.
Under a policy whose witnesses keep the leaves, it holds their lookups instead, unless you give --scan.
Other files that lie beside the receipts are left out. Values that receipts hold in clear stay in clear.
With --since or --until, only the receipts that were logged in that period are packed.
The pack is then verified: --slice, --complete, --except and the keys apply to that check.

Exit codes: 0 written and nothing failed, 1 a check failed, 2 not written, or written without a quorum.`,
		Example: `  logctl pack receipts.db --issuer-key signing.key.pub --log-url http://127.0.0.1:8787 --out audit.pack
  logctl verify audit.pack --issuer-key signing.key.pub --log-key log.vkey --complete
  logctl pack receipts/ --trust team.trust --since 2026-03-01 --until 2026-04-01 --out march.pack`,
		Args: needPaths,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.out, "out", "", "the `FILE` to write; only an earlier pack is replaced")
	f.check.trust.register(flags)
	f.check.scope.register(flags)
	f.check.receipts.register(flags)
	f.check.registerMirror(flags)
	flags.Lookup("scan").Usage = "pack the log's whole tree, so that the pack answers any question"
	return cmd
}

func (f *packFlags) run(cmd *cobra.Command, paths []string) error {
	config, err := f.check.config(cmd.Context())
	if err != nil {
		return err
	}
	if f.out == "" {
		return usageError(cmd, errors.New("give --out"))
	}
	return f.check.withMirror(cmd.Context(), config, func(config verify.Config) error { return f.write(cmd, config, paths) })
}

func (f *packFlags) write(cmd *cobra.Command, config verify.Config, paths []string) error {
	if err := needOneLog(config.Log, config.Policy); err != nil {
		return usageError(cmd, err)
	}
	if err := config.ValidateForPack(); err != nil {
		return fmt.Errorf("no pack was written: %w", err)
	}
	stderr := cmd.ErrOrStderr()
	made, err := packer.Job{
		Paths: paths, Out: f.out, Log: config.Log, Receipts: config.Receipts, Policy: config.Policy, Clock: config.Clock,
		Scope:   config.Scope,
		Skipped: func(path, reason string) { printSkipped(stderr, path, reason) },
	}.Run(cmd.Context())
	if err != nil {
		return fmt.Errorf("no pack was written: %w", err)
	}
	config.Scope.MaxAge = cmp.Or(config.Scope.MaxAge, verify.AnyAge) // its maker accepts its moment, though the log may have grown
	return f.verify(cmd, config, made)
}

func printPicked(stdout, stderr io.Writer, picked packer.Picked) {
	line := fmt.Sprintf("picked %d of %s", picked.Count, printable.Count(picked.Of, "receipt", "receipts"))
	if picked.Margin > 0 {
		line += fmt.Sprintf(", with %d that the signed heads put neither in the period nor outside it", picked.Margin)
	}
	if picked.Outside > 0 {
		line += fmt.Sprintf(", with %d from outside the period that the others need to verify", picked.Outside)
	}
	fmt.Fprintln(stdout, line)
	if picked.Unlogged > 0 {
		fmt.Fprintf(stderr, "warning: left out %s that the log does not hold, and so no period does: `logctl verify` on the files says which\n",
			printable.Count(picked.Unlogged, "receipt", "receipts"))
	}
}

func (f *packFlags) verify(cmd *cobra.Command, config verify.Config, made packer.Result) error {
	stdout := cmd.OutOrStdout()
	inClear, text := map[string]bool{}, verify.Text{OmitPassing: true}
	summary, err := verify.Paths(cmd.Context(), config, []string{f.out}, func(r verify.Report) error {
		if r.Summary != nil {
			for _, field := range r.Summary.InClear {
				inClear[field] = true
			}
		}
		text.Add(r)
		return nil
	})
	unwritten := text.Render(stdout, summary, err)
	tree := "the whole tree"
	if made.Small {
		tree = "witnesses' lookups in the tree"
	}
	fmt.Fprintf(stdout, "\nwrote %s: %s, and %s (%s) of log %s\n",
		printable.Line(f.out), printable.Count(made.Files, "file", "files"), tree, printable.Count(made.Head.Tree.Size, "leaf", "leaves"), printable.Line(made.Log.LogID))
	if made.WhyWhole != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "note: witnesses' lookups could not stand in for the tree: %s\n", printable.Line(made.WhyWhole.Error()))
	}
	if made.Picked != nil {
		printPicked(stdout, cmd.ErrOrStderr(), *made.Picked)
	}
	if len(inClear) > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: receipts in this pack hold values in clear (%.200s), and whoever gets it can read them\n",
			printable.Line(strings.Join(slices.Sorted(maps.Keys(inClear)), ", ")))
	}
	switch err = cmp.Or(err, unwritten); {
	case summary.Verdict() == verify.NotVerified:
		cause := "the pack was written, but does not verify"
		if made.Head.Tree.Size > made.Began && config.Scope.Until.IsZero() {
			cause += fmt.Sprintf(". The log grew meanwhile: if the issuer is still at work, pack again, or verify with --to %d", made.Began)
		}
		printError(cmd.ErrOrStderr(), errors.New(cause))
		return exitCode(exitFailed)
	case err != nil || summary.Verdict() == "":
		return fmt.Errorf("the pack was written, but could not be checked: %w", cmp.Or(err, errors.New("see the errors above")))
	case made.Unwitnessed:
		return errors.New("the pack was written, but the log's witnesses have not cosigned all that is in it, " +
			"so it fails under a policy. Pack again once they answer")
	}
	return nil
}
