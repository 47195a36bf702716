package logctl

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/export"
)

type exportFlags struct {
	check verifyFlags
	job   export.Job
	since string
}

func exportCommand() *cobra.Command {
	var f exportFlags
	cmd := &cobra.Command{
		Use:   "export --receipts DIR --out DIR --issuer-key FILE",
		Short: "Copy verified agent-custody receipts into a repository",
		Long: `Copy verified agent-custody receipts, byte for byte, into a directory meant for a repository.

A receipt is refused if it does not verify, is not named <id>.json, or has its arguments, result or
facts in clear. The exit code is 1 if any was refused, or none was copied.`,
		Example: `  logctl export --receipts receipts --out .custody/receipts --issuer-key issuer.pub
  logctl export --receipts receipts --out .custody/receipts --issuer-key issuer.pub --log-url http://127.0.0.1:8787 --since 2026-10-01`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.job.From, "receipts", "", "the issuer's `DIR` of receipts")
	flags.StringVar(&f.job.To, "out", "", "the `DIR` to copy them to")
	flags.StringVar(&f.since, "since", "", "skip receipts dated before this `TIME`, such as 2026-10-01 or 2026-10-01T09:00:00Z")
	flags.BoolVar(&f.job.AllowClear, "allow-clear", false, "also copy receipts whose arguments, result or facts are in clear")
	keys := &f.check.receipts
	flags.StringArrayVar(&keys.issuerKeys, "issuer-key", nil, "an issuer's public key `FILE` (repeatable)")
	flags.StringArrayVar(&keys.principalKeys, "principal-key", nil, "the public key `FILE` of a principal who signs grants (repeatable)")
	flags.StringArrayVar(&keys.approvalKeys, "approval-key", nil, "the public key `FILE` of a person who approves calls (repeatable)")
	flags.StringArrayVar(&keys.upstreamKeys, "upstream-key", nil, "the public key `FILE` of a tool that attests results (repeatable)")
	f.check.trust.register(flags)
	flags.StringVar(&f.check.proofs, "proofs", "", "the `DIR` that submit --proofs wrote; without --log-url, nothing is contacted")
	return cmd
}

func (f *exportFlags) run(cmd *cobra.Command, _ []string) (err error) {
	if f.job.From == "" || f.job.To == "" {
		return usageError(cmd, errors.New("give --receipts and --out"))
	}
	if f.job.Since, err = parseSince(f.since); err != nil {
		return err
	}
	if f.job.Trust, err = f.check.config(cmd.Context()); err != nil {
		return err
	}
	if issuers := f.job.Trust.Receipts; len(issuers.IssuerKeys)+len(issuers.ListedIssuerKeys) == 0 {
		return usageError(cmd, errors.New("give --issuer-key, or a --trust file with issuers"))
	}
	counts := map[export.Outcome]int{}
	err = f.job.Run(cmd.Context(), func(result export.Result) {
		counts[result.Outcome]++
		line := fmt.Sprintf("%-7s %s", result.Outcome, result.Name)
		if result.Why != "" {
			line += ": " + result.Why
		}
		fmt.Fprintln(cmd.OutOrStdout(), printable.Line(line))
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%d copied, %d refused, %d skipped\n", counts[export.Copied], counts[export.Refused], counts[export.Skipped])
	if counts[export.Refused] > 0 || counts[export.Copied] == 0 {
		return exitCode(exitFailed)
	}
	return nil
}

// parseSince takes a bare date as UTC, as agent-custody does.
func parseSince(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	typed := strings.NewReplacer("T", "", " ", "").Replace(strings.ToUpper(text))
	for _, layout := range []string{"2006-01-02", "2006-01-0215:04:05Z07:00", "2006-01-0215:04Z07:00", "2006-01-0215:04:05Z0700"} {
		if since, err := time.Parse(layout, typed); err == nil {
			return since, nil
		}
	}
	return time.Time{}, fmt.Errorf("--since %.80q is neither a date nor a time with its zone: write it as 2026-10-01 or 2026-10-01T09:00:00Z", text)
}
