package logctl

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/cli/prcomment"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/verify"
)

const eventVariable = "GITHUB_EVENT_PATH"

// graceMinutes covers the calls that commit and push receipts, whose own receipts cannot be among them.
// action.yml and docs/pull-requests.md state it too.
const graceMinutes = 5

// judgeAsOfEvent has config judge as of the workflow's event less the grace, unless it has no use for such a time.
// It returns the sentence that tells a reader so, or "".
func judgeAsOfEvent(ctx context.Context, config *verify.Config) string {
	scope, now := &config.Scope, config.Clock.Now()
	if config.Log.URL == "" && !config.AskPolicyLogs || scope.Slice || scope.To != nil || !scope.Until.IsZero() {
		return ""
	}
	at, before := now, "this run, whose event has no time"
	// An event that cannot be read leaves the later time, which asks for more.
	if event, err := prcomment.ReadEvent(os.Getenv(eventVariable)); err == nil && !event.Time.IsZero() {
		at, before = event.Time, "the event"
	}
	// The log's bounds are exact at whole minutes.
	until := at.Add(-graceMinutes * time.Minute).Truncate(time.Minute).UTC()
	// A period or range that begins inside the grace would be empty, and any set complete.
	if until.After(now) || !until.After(scope.Since) || scope.Complete && !rangeBeganBefore(ctx, *config, until) {
		return ""
	}
	// Before its issuers had trails, no set is complete.
	if (scope.Issuers || !scope.Since.IsZero()) && !trailsBeganBefore(ctx, *config, until) {
		return ""
	}
	scope.Until = until
	return fmt.Sprintf("Judged as of %s UTC, a grace of %d minutes before %s. Receipts that were logged later may be left out.",
		until.Format("2 January 2006, 15:04"), graceMinutes, before)
}

// rangeBeganBefore and trailsBeganBefore take the log's word, and remember nothing. A lie or an
// error can only have the set judged as of now, by a run that reports it.
func rangeBeganBefore(ctx context.Context, config verify.Config, at time.Time) bool {
	_, size := logAt(ctx, config, at)
	return size > config.Scope.From
}

func trailsBeganBefore(ctx context.Context, config verify.Config, at time.Time) bool {
	if config.Log.URL == "" { // all the policy's logs are asked
		return slices.ContainsFunc(config.Policy.Logs, func(log checkpoint.PolicyLog) bool {
			config.Log.URL, config.Log.LogID = log.URL, log.ID
			return log.URL != "" && trailsBeganBefore(ctx, config, at)
		})
	}
	log, size := logAt(ctx, config, at)
	return size > 0 && slices.ContainsFunc(slices.Concat(config.Receipts.IssuerKeys, config.Receipts.EarlierIssuerKeys), func(key checkpoint.PublicKey) bool {
		for entries, err := range log.TrailEntries(ctx, key.Trail(), 1, 1) {
			return err == nil && entries[0].Index < size // an empty trail is an error
		}
		return false
	})
}

// logAt returns the log and a size that it had reached by then, which is 0 after an error.
func logAt(ctx context.Context, config verify.Config, at time.Time) (_ *client.Client, size uint64) {
	config.Log.StateDir = ""
	named, err := config.Log.ForPolicy(ctx, config.Policy)
	if err != nil {
		return nil, 0
	}
	log, err := client.New(named)
	if err != nil {
		return nil, 0
	}
	heads, err := log.HeadsAround(ctx, at, nil, nil)
	if err != nil {
		return nil, 0
	}
	return log, trust.BoundOf(at, heads, nil, config.Clock.Now()).Before
}

// tell adds a sentence, if there is one, below the report.
func (f *verifyFlags) tell(cmd *cobra.Command, sentence string) {
	out := cmd.OutOrStdout()
	if f.asJSON {
		out = cmd.ErrOrStderr()
	}
	if sentence != "" {
		fmt.Fprintf(out, "\n%s\n", sentence)
	}
}
