package logctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/export"
)

type exportFlags struct {
	check verifyFlags
	job   export.Job
}

func exportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export --receipts PATH --out DIR --trust FILE",
		Short: "Copy verified receipts into a repository",
		Long: `Copy verified receipts of any format into a directory meant for a repository.

Each chain of Agent Receipts is written whole, as JSON Lines, and a later export adds its new receipts.
Other files are copied byte for byte. A file or chain is refused if it does not verify, or has a call's
arguments, prompt or result in clear. The exit code is 1 if any was refused, or none was copied.`,
		Example: `  logctl export --receipts receipts --out .custody/receipts --issuer-key issuer.pub
  logctl export --receipts receipts.db --out .custody/receipts/my-branch --trust team.trust --since 2026-10-01`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.job.From, "receipts", "", "the `PATH` of the issuer's database, file or directory of receipts")
	flags.StringVar(&f.job.To, "out", "", "the `DIR` to copy them to")
	flags.Func("since", "skip a file or chain whose receipts are all dated before `TIME`: a date, which begins at 00:00 UTC, or RFC 3339", dateOrTime(&f.job.Since))
	flags.BoolVar(&f.job.AllowClear, "allow-clear", false, "also copy receipts whose arguments, prompt, result or facts are in clear")
	flags.BoolVar(&f.check.scope.given.Slice, "slice", false, "also copy a part of a chain, for which verify needs --slice too")
	f.check.trust.register(flags)
	f.check.receipts.registerKeys(flags)
	flags.StringVar(&f.check.proofs, "proofs", "", "the `DIR` that submit --proofs wrote; without --log-url, nothing is contacted")
	return cmd
}

func (f *exportFlags) run(cmd *cobra.Command, _ []string) (err error) {
	if f.job.From == "" || f.job.To == "" {
		return usageError(cmd, errors.New("give --receipts and --out"))
	}
	if f.job.Trust, err = f.check.config(cmd.Context()); err != nil {
		return err
	}
	out, counts := cmd.OutOrStdout(), map[export.Outcome]int{}
	err = f.job.Run(cmd.Context(), func(result export.Result) {
		counts[result.Outcome]++
		line := fmt.Sprintf("%-7s %s", result.Outcome, result.Name)
		if result.What != "" {
			line += " (" + result.What + ")"
		}
		if result.Why != "" {
			line += ": " + result.Why
		}
		fmt.Fprintln(out, printable.Line(line))
	})
	if err != nil {
		return err
	}
	if len(counts) == 0 {
		fmt.Fprintf(out, "%s is empty: name the issuer's database, file or directory of receipts\n", printable.Line(f.job.From))
	}
	fmt.Fprintf(out, "%d copied, %d refused, %d skipped\n", counts[export.Copied], counts[export.Refused], counts[export.Skipped])
	if counts[export.Refused] > 0 || counts[export.Copied] == 0 {
		return exitCode(exitFailed)
	}
	return nil
}
