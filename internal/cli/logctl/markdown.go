package logctl

import (
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/verify"
)

// maxExplained bounds the entries on stderr that say why a row did not pass.
const maxExplained = 200

func (f *verifyFlags) runMarkdown(cmd *cobra.Command, config verify.Config, paths []string) error {
	if f.asJSON || f.receipts.disclosure != "" {
		return usageError(cmd, errors.New("--markdown cannot be combined with --json or --disclose"))
	}
	stderr := commandFree{cmd.ErrOrStderr()}
	config.Skipped = func(path, reason string) { printSkipped(stderr, path, reason) }
	explained := 0
	report, summary, err := verify.Markdown(cmd.Context(), config, paths, func(r verify.Report) error {
		if !r.Verdict.OK() && explained < maxExplained {
			explained++
			_, _ = io.WriteString(stderr, r.Brief()) // the report does not depend on it
		}
		return nil
	})
	_, unwritten := io.WriteString(cmd.OutOrStdout(), report)
	if err = cmp.Or(err, unwritten); err != nil {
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

// commandFree breaks up the one form of workflow command that a runner finds in
// the middle of a line. Each write must be whole lines.
type commandFree struct{ io.Writer }

func (w commandFree) Write(text []byte) (int, error) {
	return io.WriteString(w.Writer, strings.ReplaceAll(string(text), "##[", "##?"))
}
