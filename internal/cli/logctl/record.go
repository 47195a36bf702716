package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/cli/record"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/receipt"
)

type recordFlags struct {
	trust           trustFlags
	config          record.Config
	key, tokenEnv   string
	witnessed, hook bool
}

func recordCommand() *cobra.Command {
	var f recordFlags
	cmd := &cobra.Command{
		Use:   "record --key KEY --out FILE {--trust FILE | --log-url URL} {-- SERVER [ARG...] | --hook}",
		Short: "Log a receipt for each of an agent's tool calls, before it runs",
		Long: `Stand between an MCP client and a stdio server, or with --hook be a Claude Code hook.

Each tool call gets a signed Agent Receipt, which is synced to the file and logged before
the call may run, and a second one for its result. They hold hashes of the arguments and
the result, never the values. A call that cannot be logged is refused.

Several recorders may share one key and file. The exit code is the server's.`,
		Example: `  logctl record --key agent.key --out calls.jsonl --log-url http://127.0.0.1:8787 -- my-mcp-server --its-flag
  logctl record --hook --key agent.key --out calls.jsonl --trust team.trust`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.SetInterspersed(false) // the server's flags are its own, even without "--"
	flags.StringVar(&f.key, "key", "", "the private `KEY` file that signs, as logctl keygen writes it (required)")
	flags.StringVar(&f.config.Path, "out", "", "the JSON Lines `FILE` that keeps the receipts, created if needed (required)")
	flags.BoolVar(&f.hook, "hook", false, "record the Claude Code hook event on stdin")
	f.trust.register(flags)
	flags.StringVar(&f.tokenEnv, "token-env", "", "the variable `NAME` that holds the log's token, which the server does not get")
	flags.BoolVar(&f.witnessed, "witnessed", false, "let a call run only once the log's witnesses have cosigned; a quorum in --trust or --policy implies it")
	flags.BoolVar(&f.config.LogOptional, "log-optional", false, "let a call run if the log is away, and log its receipts later")
	flags.DurationVar(&f.config.Timeout, "timeout", 10*time.Second, "how long a call may wait for the log; keep it well below the client's own timeout")
	_ = cmp.Or(cmd.MarkFlagRequired("key"), cmd.MarkFlagRequired("out")) // fails only for an unknown flag
	return cmd
}

func (f *recordFlags) run(cmd *cobra.Command, server []string) error {
	if f.hook == (len(server) > 0) {
		return usageError(cmd, errors.New("give either the server's command, after --, or --hook"))
	}
	if f.config.Timeout <= 0 {
		return usageError(cmd, errors.New("--timeout must be above zero"))
	}
	code, err := 0, f.load(cmd)
	switch {
	case f.hook: // what an exit code does depends on the event
		var message string
		if code, message = record.Hook(cmd.Context(), f.config, err, cmd.InOrStdin()); message != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), message)
		}
		err = nil
	case err == nil:
		process := exec.Command(server[0], server[1:]...)
		process.Stderr = cmd.ErrOrStderr()
		process.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return f.tokenEnv != "" && strings.HasPrefix(pair, f.tokenEnv+"=") })
		code, err = record.Serve(cmd.Context(), f.config, process, cmd.InOrStdin(), cmd.OutOrStdout())
	}
	if err != nil || code == exitOK {
		return err
	}
	return exitCode(code)
}

// load completes the config.
func (f *recordFlags) load(cmd *cobra.Command) error {
	var s submission
	f.config.Explain = func(err error) string { return printable.Line(explain(explainSubmit(err, s.log))) }
	key, keyErr := disk.ReadPrivateKey(f.key)
	t, trustErr := f.trust.load(false)
	token, tokenErr := secretenv.Read("--token-env", f.tokenEnv, "token")
	if err := cmp.Or(keyErr, trustErr, tokenErr); err != nil {
		return err
	}
	if err := needOneLog(t.log, t.policy); err != nil {
		return usageError(cmd, err)
	}
	s = submission{log: t.log, policy: t.policy, witnessed: f.witnessed}
	s.log.Token, s.log.Attempts = token, recordAttempts
	if _, err := client.New(s.log); err != nil { // a wrong URL is no outage
		return err
	}
	f.config.Warn = func(err error) { fmt.Fprintln(cmd.ErrOrStderr(), "logctl record: warning:", f.config.Explain(err)) }
	s.config.Note = func(text string) { f.config.Warn(errors.New(text)) }
	s.config.Issuers = t.withIssuers(receipt.Options{})
	if keys := &s.config.Issuers.IssuerKeys; !slices.Contains(*keys, key.Public()) {
		if len(*keys) > 0 {
			s.config.Note("no issuer in the trust file has this key, so its receipts will not verify under that file")
		}
		*keys = append(*keys, key.Public())
	}
	f.config.Key, f.config.Open, f.config.Clock = key, s.open, clockOf(cmd.Context())
	return nil
}

// recordAttempts hide a stale connection or a moment's overload, and still refuse a call quickly.
const recordAttempts = 3
