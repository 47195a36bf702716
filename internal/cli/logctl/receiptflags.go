package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/cli/secretenv"
	"github.com/receiptlog/receiptlog/receipt"
	"github.com/receiptlog/receiptlog/receipt/logfile"

	// Agent Receipts are kept in SQLite.
	_ "modernc.org/sqlite"
)

// receiptFlags give what a receipt's own checks need.
type receiptFlags struct {
	issuerKeys, principalKeys, approvalKeys, upstreamKeys []string
	stripeEnv, githubEnv, captureEnv                      string
	logFile, disclosure                                   string
	fingerprints                                          []string
	requireStrict                                         bool
}

func (f *receiptFlags) registerKeys(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.issuerKeys, "issuer-key", nil, "an issuer's public key `FILE` (repeatable; also --gateway-key)")
	flags.StringArrayVar(&f.fingerprints, "issuer-fingerprint", nil, "the `FINGERPRINT` of the key in a Liyagent bundle (repeatable)")
	flags.StringArrayVar(&f.principalKeys, "principal-key", nil, "the public key `FILE` of a principal who signs grants (repeatable)")
	flags.StringArrayVar(&f.approvalKeys, "approval-key", nil, "the public key `FILE` of a person who approves calls (repeatable)")
	flags.StringArrayVar(&f.upstreamKeys, "upstream-key", nil, "the public key `FILE` of a tool that attests results (repeatable)")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "gateway-key" {
			return "issuer-key"
		}
		return pflag.NormalizedName(name)
	})
}

func (f *receiptFlags) register(flags *pflag.FlagSet) {
	f.registerKeys(flags)
	flags.StringVar(&f.logFile, "log", "", "a log.jsonl `FILE` that must have the root of each receipt's tree head")
	flags.BoolVar(&f.requireStrict, "require-strict", false, "require a gateway in strict mode")
	flags.StringVar(&f.stripeEnv, "stripe-secret-env", "", "the variable `NAME` that holds a Stripe webhook secret")
	flags.StringVar(&f.githubEnv, "github-secret-env", "", "the variable `NAME` that holds a GitHub webhook secret")
	flags.StringVar(&f.disclosure, "disclose", "", "a disclosure `FILE` that reveals withheld values")
	flags.StringVar(&f.captureEnv, "capture-key-env", "", "the variable `NAME` that holds the key to encrypted values")
}

func (f *receiptFlags) options() (receipt.Options, error) {
	o := receipt.Options{RequireStrict: f.requireStrict}
	var errs [9]error
	errs[0] = readIssuers(&o, f.issuerKeys, f.fingerprints)
	o.PrincipalKeys, errs[1] = readKeys("principal-key", f.principalKeys)
	o.ApprovalKeys, errs[2] = readKeys("approval-key", f.approvalKeys)
	o.UpstreamKeys, errs[3] = readKeys("upstream-key", f.upstreamKeys)
	o.StripeSecret, errs[4] = secretenv.ReadVerbatim("--stripe-secret-env", f.stripeEnv, "secret")
	o.GitHubSecret, errs[5] = secretenv.ReadVerbatim("--github-secret-env", f.githubEnv, "secret")
	o.CaptureKey, errs[6] = captureKey(f.captureEnv)
	if f.disclosure != "" {
		o.Disclosure, errs[7] = receipt.ReadDisclosure(f.disclosure)
	}
	if f.logFile != "" {
		o.LogFile, errs[8] = logfile.Read(f.logFile)
	}
	return o, cmp.Or(errs[:]...)
}

func captureKey(variable string) (*receipt.CaptureKey, error) {
	text, err := secretenv.Read("--capture-key-env", variable, "key")
	if text == "" {
		return nil, err
	}
	return receipt.ParseCaptureKey(text)
}

// readIssuers fills in the issuers' keys, and the rotated ones that lie beside them.
func readIssuers(o *receipt.Options, paths, fingerprints []string) error {
	for _, path := range paths {
		keys, err := readKeyFlag(path, checkpoint.ImportPublicKeys)
		if err == nil {
			earlier := receipt.ReadEarlierKeys(path)
			o.EarlierIssuerKeys = append(o.EarlierIssuerKeys, earlier...)
			for _, found := range keys {
				o.IssuerKeys, o.IssuerLineages = append(o.IssuerKeys, found.Key), append(o.IssuerLineages, append(slices.Clip(earlier), found.Key))
			}
			continue
		}
		listed, notListed := receipt.ReadLiyagentKeys(path)
		if notListed != nil {
			return fmt.Errorf("--issuer-key: %w", whyNoIssuerKey(path, err, notListed))
		}
		o.ListedIssuerKeys = append(o.ListedIssuerKeys, listed...)
	}
	o.IssuerFingerprints = make([]checkpoint.Hash, len(fingerprints))
	for i, text := range fingerprints {
		var err error
		if o.IssuerFingerprints[i], err = receipt.ParseFingerprint(text); err != nil {
			return fmt.Errorf("--issuer-fingerprint: %w", err)
		}
	}
	return nil
}

func whyNoIssuerKey(path string, asKey, asList error) error {
	if errors.Is(asKey, checkpoint.ErrNoKey) && strings.EqualFold(filepath.Ext(path), ".json") {
		return fmt.Errorf("%w. Nor is it a JWK", asList)
	}
	return asKey
}
