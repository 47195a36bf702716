package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/prcomment"
	"github.com/receiptlog/receiptlog/verify"
)

const maxReportBytes = 16 << 20

type commentFlags struct {
	tokenEnv string
	thread   prcomment.Thread
}

func commentCommand() *cobra.Command {
	var f commentFlags
	cmd := &cobra.Command{
		Use:   "comment FILE",
		Short: "Keep a Markdown report as one comment on a GitHub pull request",
		Long: `Keep a report of verify --markdown as one comment on a GitHub pull request.

The API is at $GITHUB_API_URL, or else at https://api.github.com. With no token, or no pull request,
nothing is sent. A failure to comment is a warning, and exits 0.`,
		Example: `  logctl comment report.md
  logctl comment report.md --repo example/shop --pr 12 --token-env BOT_TOKEN --author example-bot`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("name the one file that holds the report"))
			}
			return nil
		},
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.tokenEnv, "token-env", "GITHUB_TOKEN", "the variable `NAME` that holds the token")
	registerAllowHTTP(flags, &f.thread.AllowHTTP)
	flags.StringVar(&f.thread.Author, "author", "github-actions[bot]", "the `LOGIN` that the token comments as; nobody else's comment is edited")
	flags.StringVar(&f.thread.Repository, "repo", "", "the repository, as `OWNER/NAME` (default $GITHUB_REPOSITORY)")
	flags.Uint64Var(&f.thread.Number, "pr", 0, "the pull request's `NUMBER` (default that of the event in $GITHUB_EVENT_PATH)")
	return cmd
}

func (f *commentFlags) run(cmd *cobra.Command, args []string) error {
	report, err := disk.ReadText(args[0], maxReportBytes)
	if err != nil {
		return err
	}
	if strings.TrimSpace(string(report)) == "" {
		return fmt.Errorf("%s is empty: save the output of `logctl verify --markdown` in it", args[0])
	}
	if f.thread.Token = strings.TrimSpace(os.Getenv(f.tokenEnv)); f.thread.Token == "" {
		fmt.Fprintln(cmd.OutOrStdout(), "no comment: there is no token")
		return nil
	}
	outcome, err := f.post(cmd, string(report))
	if err != nil {
		// A workflow command, whose text the runner percent-decodes.
		cause := printable.Line(strings.ReplaceAll(explain(err), f.thread.Token, "***"))
		outcome = "::warning::could not keep the comment: " + strings.ReplaceAll(cause, "%", "%25")
	}
	fmt.Fprintln(cmd.OutOrStdout(), outcome)
	return nil
}

func (f *commentFlags) post(cmd *cobra.Command, report string) (outcome string, err error) {
	thread := f.thread
	thread.API = cmp.Or(os.Getenv("GITHUB_API_URL"), "https://api.github.com")
	thread.Repository = cmp.Or(thread.Repository, os.Getenv("GITHUB_REPOSITORY"))
	var event prcomment.Event
	if path := os.Getenv(eventVariable); thread.Number == 0 && path != "" {
		event, err = prcomment.ReadEvent(path)
		thread.Number = event.Number
	}
	if thread.Number == 0 {
		return "no comment: this is not a pull request", err
	}
	added, err := thread.Keep(cmd.Context(), verify.MarkdownMarker, report)
	// Some private repositories do give a fork a write token, so it is worth asking.
	if event.FromFork && errors.Is(err, prcomment.ErrReadOnly) {
		return "no comment: the token of a fork's pull request cannot write one", nil
	}
	if added {
		return fmt.Sprintf("added the comment to pull request %d", thread.Number), err
	}
	return fmt.Sprintf("updated the comment on pull request %d", thread.Number), err
}
