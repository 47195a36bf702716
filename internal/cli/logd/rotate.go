package logd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/internal/installation"
)

// surveyWait lets a witness time out.
const surveyWait = 10 * time.Second

type rotateOptions struct {
	dataDir, keyFile string
	overlap          time.Duration
	cancel, force    bool
}

func rotateCommand() *cobra.Command {
	var options rotateOptions
	command := &cobra.Command{
		Use:   "rotate",
		Short: "Replace the log's key, while it runs",
		Long: "rotate has the log sign with a second key for the overlap, and then hand over to it.\n" +
			"The log id and the tree stay. The handover waits while it would cost the quorum of\n" +
			"witnesses. Run it again to move the handover, or to ask the witnesses again.",
		Example: "  logd rotate\n  logd rotate --overlap 0\n  logd rotate --data /var/lib/receiptlog --key keys/log-2.key --overlap 168h",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.overlap < 0 {
				return errors.New("--overlap cannot be negative")
			}
			if err := rotate(command.Context(), options, command.OutOrStdout()); err != nil {
				return runError{err}
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.dataDir, "data", defaultDataDir, "the log's data `DIR`")
	flags.StringVar(&options.keyFile, "key", "", "the new private key's `FILE` (default: a new key in the data directory)")
	flags.DurationVar(&options.overlap, "overlap", 24*time.Hour, "sign with both keys for this `DURATION`; 0 hands over now")
	flags.BoolVar(&options.cancel, "cancel", false, "drop a rotation that has not handed over yet")
	flags.BoolVar(&options.force, "force", false, "hand over even if too few witnesses have accepted the new key")
	command.MarkFlagsMutuallyExclusive("cancel", "key")
	command.MarkFlagsMutuallyExclusive("cancel", "force")
	command.MarkFlagsMutuallyExclusive("cancel", "overlap")
	return command
}

func rotate(ctx context.Context, options rotateOptions, stdout io.Writer) error {
	if options.cancel {
		keyFile, err := installation.CancelRotation(options.dataDir)
		if err == nil {
			fmt.Fprintf(stdout, "The rotation is cancelled. Once logd reports that, %s may be deleted.\n", keyFile)
		}
		return err
	}
	plan, err := installation.PlanRotation(options.dataDir, options.keyFile, time.Now().Add(options.overlap), options.force)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "next key id  %s\nhandover at  %s\nA running logd starts the overlap within a second, and prints the new verifier key.\n",
		plan.KeyID, plan.HandoverAt.Format(time.RFC3339))
	ctx, cancel := context.WithTimeout(ctx, surveyWait)
	defer cancel()
	switch survey := installation.AwaitSurvey(ctx, options.dataDir); {
	case survey == nil:
		fmt.Fprintln(stdout, "No logd has reported the overlap yet. Its output will say why, or name any witnesses that have not accepted the new key.")
	case len(survey.Lacking) == 0:
	case survey.Costly && !options.force:
		fmt.Fprintf(stdout, "These witnesses have not accepted the new key: %v.\nThe handover would cost the quorum, so it waits for them. "+
			"Give --force, or send their operators the new verifier keys:\n%s", survey, survey.KeyLines(options.dataDir))
	default:
		fmt.Fprintf(stdout, "These witnesses have not accepted the new key: %v.\nThe handover does not wait for them. Send their operators the new verifier keys:\n%s",
			survey, survey.KeyLines(options.dataDir))
	}
	return nil
}
