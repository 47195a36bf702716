package logctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/monitor"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	defaultInterval = 30 * time.Second
	// defaultGrace outlasts a slow tool call, during which its precommit is logged and no receipt is written.
	defaultGrace = 5 * time.Minute
)

type monitorFlags struct {
	trust        trustFlags
	mirror       string
	witnessURLs  []string
	interval     time.Duration
	once, asJSON bool
	issuerKeys   []string
	except       []uint64
	since        time.Time
	grace        time.Duration
}

func monitorCommand() *cobra.Command {
	var f monitorFlags
	cmd := &cobra.Command{
		Use:   "monitor [PATH...] {--trust FILE | --log-url URL}",
		Short: "Follow a log, catch it if it forks, and see what is logged under a key",
		Long: `Follow a log. Each pass checks that its head extends the last, recomputes its root from the
leaves, and compares it with what each witness last saw. A run resumes where the last one stopped.

With issuers' keys it reports each new entry in their trails, once. With the issuers' own receipts
too, as PATHs, an entry that they do not explain fails, on this run and on later ones.

  exit 0  --once found no fault, or the monitor was told to stop
  exit 1  a check failed. A fork leaves an evidence file for logctl audit
  exit 2  could not check. Without --once, a log that does not answer is tried again`,
		Example: `  logctl monitor --log-url http://127.0.0.1:8787 --once
  logctl monitor --log-url https://log.example.com --policy policy.txt --mirror mirror/
  logctl monitor receipts/ --trust team.trust --issuer ci`,
		Args: f.checkArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.trust.register(flags)
	flags.StringArrayVar(&f.witnessURLs, "witness-url", nil, "the `URL` of another witness to ask (repeatable)")
	flags.StringArrayVar(&f.issuerKeys, "issuer-key", nil, "the public key `FILE` of an issuer whose entries to report (repeatable)")
	flags.Func("since", "ask for no receipt of an entry that was logged before `TIME`: a date, which begins at 00:00 UTC, or RFC 3339", dateOrTime(&f.since))
	flags.Func("except", "accept a known stray at leaf `N` (repeatable, or with commas)", decimals(&f.except))
	flags.DurationVar(&f.grace, "grace", defaultGrace, "wait this `DURATION` for an entry's receipt to be written")
	flags.BoolVar(&f.once, "once", false, "make one pass and exit")
	flags.DurationVar(&f.interval, "interval", defaultInterval, "wait this `DURATION` between passes")
	flags.StringVar(&f.mirror, "mirror", "", "the `DIR` in which to keep a copy of the leaves")
	flags.BoolVar(&f.asJSON, "json", false, "print each result as a line of JSON")
	return cmd
}

func (f *monitorFlags) checkArgs(cmd *cobra.Command, paths []string) error {
	switch {
	case !f.since.IsZero() && len(paths) == 0:
		return usageError(cmd, errors.New("--since says which entries need a receipt: name the receipts too"))
	case f.since.After(clockOf(cmd.Context()).Now()):
		return usageError(cmd, errors.New("--since is in the future, so no entry would be checked"))
	case f.grace < 0:
		return usageError(cmd, errors.New("--grace must not be less than 0"))
	case f.interval <= 0:
		return usageError(cmd, errors.New("--interval must be more than 0"))
	}
	return nil
}

func (f *monitorFlags) config(cmd *cobra.Command, paths []string) (monitor.Config, error) {
	t, err := f.trust.load(false)
	if err == nil {
		err = needOneLog(t.log, t.policy)
	}
	var issuers receipt.Options
	if err == nil {
		err = readIssuers(&issuers, f.issuerKeys, nil)
	}
	switch issuers = t.withIssuers(issuers); {
	case err != nil:
		return monitor.Config{}, err
	case len(issuers.ListedIssuerKeys) > 0:
		return monitor.Config{}, errors.New("--issuer-key: Liyagent's keys have no trails to watch")
	case len(paths) > 0 && len(issuers.IssuerKeys) == 0:
		return monitor.Config{}, usageError(cmd, errors.New("receipts explain the entries under a key: give --issuer-key, or a --trust file with issuers"))
	}
	return monitor.Config{
		Log: t.log, Policy: t.policy, WitnessURLs: f.witnessURLs, MirrorDir: f.mirror, Clock: clockOf(cmd.Context()),
		Watch: monitor.Watch{
			Issuers: issuers, Paths: paths, Since: f.since, Except: f.except, Grace: f.grace, Once: f.once,
			Announce: func(text string) { fmt.Fprintln(cmd.ErrOrStderr(), printable.Line(text)) },
		},
	}, nil
}

func (f *monitorFlags) run(cmd *cobra.Command, paths []string) error {
	config, err := f.config(cmd, paths)
	if err != nil {
		return err
	}
	if config.Log.StateDir == "" {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: with no home directory, only a --mirror holds the next run to what this one sees: set XDG_STATE_HOME")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	m, err := monitor.Open(ctx, config)
	if err == nil {
		defer m.Close()
		err = f.follow(ctx, m, cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	if ctx.Err() == nil || err == nil || errors.Is(err, client.ErrCheckFailed) {
		return err
	}
	if f.once { // its exit 0 says that the log was checked
		return errors.New("stopped before the pass was done: run it again to resume")
	}
	return nil
}

// follow prints a pass only if it tells something new.
func (f *monitorFlags) follow(ctx context.Context, m *monitor.Monitor, stdout, stderr io.Writer) error {
	var printed monitor.Report
	for {
		report, err := m.Pass(ctx)
		switch {
		case errors.Is(err, client.ErrCheckFailed):
			return errors.Join(err, f.print(stdout, finding{Error: explain(err), Evidence: report.Evidence}))
		case err != nil && (f.once || ctx.Err() != nil || errors.Is(err, monitor.ErrLocal)):
			return err
		case err != nil:
			printError(stderr, fmt.Errorf("%w. Trying again in %v", err, f.interval))
			printed = monitor.Report{} // so that the recovery shows
		case !report.Repeats(printed):
			if err = f.print(stdout, report); err == nil {
				err = m.Reported()
			}
			if err = errors.Join(report.Finding(), err); err != nil || f.once {
				return err
			}
			printed = report
		}
		if err := clockOf(ctx).Sleep(ctx, f.interval); err != nil {
			return err
		}
	}
}

func (f *monitorFlags) print(stdout io.Writer, r result) error {
	if !f.asJSON {
		return printResult(stdout, r, false)
	}
	text, err := indented(r, "")
	var line strings.Builder
	for part := range strings.Lines(text) { // JSON has no raw line break within a string
		line.WriteString(strings.TrimSpace(part))
	}
	if err == nil {
		_, err = fmt.Fprintln(stdout, line.String())
	}
	return err
}

// finding is a pass that the log failed.
type finding struct{ Error, Evidence string }

func (f finding) String() string {
	if f.Evidence == "" {
		return "RESULT: NOT CONSISTENT\n"
	}
	return "RESULT: NOT CONSISTENT\nEVIDENCE: " + printable.Line(f.Evidence) + "\n"
}

func (f finding) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		OK       bool   `json:"ok"`
		Error    string `json:"error"`
		Evidence string `json:"evidence,omitempty"`
	}{false, f.Error, f.Evidence})
}
