package logctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/verify"
)

type auditFlags struct {
	trust        trustFlags
	receipts     receiptFlags
	older, newer string
	asJSON       bool

	witnessKeys, witnessURLs []string
}

func auditCommand() *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit {--older FILE --newer FILE | EVIDENCE}",
		Short: "Check that one tree head extends another, or judge the evidence of a fork",
		Long: `Check that one tree head extends another. Each file is a receipt, a saved answer of the log's
head route, a checkpoint or a stored proof. The consistency proof comes from --log-url or --log.

Given the evidence file of a fork instead, judge it offline.

  NEWER LOG EXTENDS OLDER LOG  exit 0
  NOT CONSISTENT               exit 1  a check failed, or the evidence proves the log's fault
  NOT PROVEN                   exit 2  the evidence proves neither`,
		Example: `  logctl audit --older monday.json --newer friday.json --log-url http://127.0.0.1:8787
  logctl audit --older a.json --newer b.json --log log.jsonl --issuer-key issuer.pub
  logctl audit fork-3f9a1c07d2b64e85.json --log-key log.pub`,
		Args: f.checkArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.older, "older", "", "the `FILE` with the older head")
	flags.StringVar(&f.newer, "newer", "", "the `FILE` with the newer head")
	f.trust.register(flags)
	flags.Lookup("policy").Hidden = true // no quorum applies
	flags.StringVar(&f.receipts.logFile, "log", "", "the log.jsonl `FILE` to compute the proof from")
	flags.StringArrayVar(&f.receipts.issuerKeys, "issuer-key", nil, "the public key `FILE` of an issuer, for its local log's heads (repeatable)")
	flags.StringArrayVar(&f.witnessKeys, "witness-key", nil, "a witness, one of which must have signed the newer head: its public key or verifier key, or that key's `FILE` (repeatable)")
	flags.StringArrayVar(&f.witnessURLs, "witness-url", nil, "the `URL` of a witness whose published keys count as --witness-key (repeatable)")
	flags.BoolVar(&f.asJSON, "json", false, "print the result as JSON")
	return cmd
}

func (f *auditFlags) checkArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0 && f.older != "" && f.newer != "":
	case len(args) != 1 || f.older != "" || f.newer != "":
		return usageError(cmd, errors.New("give both --older and --newer, or one evidence file"))
	case f.receipts.logFile != "" || len(f.receipts.issuerKeys) > 0 || len(f.witnessURLs) > 0:
		return usageError(cmd, errors.New("--witness-url, --log and --issuer-key have no bearing on an evidence file"))
	}
	return nil
}

func (f *auditFlags) run(cmd *cobra.Command, args []string) error {
	report, err := f.audit(cmd.Context(), args)
	if err == nil {
		err = printResult(cmd.OutOrStdout(), report, f.asJSON)
	} else if !f.asJSON && !errors.Is(err, client.ErrCheckFailed) {
		fmt.Fprintln(cmd.OutOrStdout(), "NO VERDICT. The two heads could not be compared.")
	}
	switch {
	case err != nil || report.Verdict == verify.Extends:
		return err
	case report.Verdict == verify.NotConsistent:
		return exitCode(exitFailed)
	}
	return exitCode(exitUnchecked)
}

func (f *auditFlags) audit(ctx context.Context, args []string) (verify.AuditReport, error) {
	t, trustErr := f.trust.load(len(args) == 1 || f.receipts.logFile != "")
	options, optionsErr := f.receipts.options()
	if err := cmp.Or(trustErr, optionsErr); err != nil {
		return verify.AuditReport{}, err
	}
	log, err := auditedLog(ctx, t)
	if err != nil {
		return verify.AuditReport{}, err
	}
	config := verify.Config{Receipts: t.withIssuers(options), Log: log, WitnessURLs: f.witnessURLs, Clock: clockOf(ctx), Explain: explain}
	for _, value := range f.witnessKeys {
		keys, err := readKeyFlag(value, parseWitnessKeys)
		if err != nil {
			return verify.AuditReport{}, fmt.Errorf("--witness-key: %w", err)
		}
		config.WitnessKeys = append(config.WitnessKeys, keys...)
	}
	if len(args) == 1 {
		for _, witness := range cmp.Or(t.policy, &checkpoint.Policy{}).Witnesses {
			config.WitnessKeys = append(config.WitnessKeys, witness.Key)
		}
		return verify.AuditEvidence(ctx, config, args[0])
	}
	report, err := verify.Audit(ctx, config, f.older, f.newer)
	// The heads that receipts carry have no cosignatures, and are no less honest for that.
	if t.policy != nil && !t.policy.MetBy("") {
		report.Remarks = append(report.Remarks, "an audit compares two heads, and does not apply the trust file's quorum. To require a witness, give --witness-key")
	}
	return report, err
}

// auditedLog returns the flags' log with the id and keys that the trust file has for it.
func auditedLog(ctx context.Context, t trusted) (client.Config, error) {
	if logs, _ := logsIn(t.log, t.policy); len(logs) > 1 && t.log.URL == "" {
		return t.log, errSeveralLogs(logs)
	}
	return t.log.ForPolicy(ctx, t.policy)
}
