package logctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
)

// trustWriter has the flags of the command that writes a trust file.
type trustWriter struct {
	log                        logFlags
	urls, issuers, witnessURLs []string
	policy, out                string
	replace                    bool
}

func trustCommand() *cobra.Command {
	var f trustWriter
	cmd := &cobra.Command{
		Use:   "trust --log-url URL --issuer NAME=FILE... --out FILE",
		Short: "Write the one file that says whom to trust",
		Long: `Write the file that --trust and LOGCTL_TRUST name: the log's key, id and URL, its witnesses
and their quorum, and the issuers' keys under your names for them.

What the log says of itself is only its word until you have confirmed it by another way.`,
		Example: `  logctl trust --log-url https://log.example.com --issuer ci=ci.pub --issuer laptop-7=laptop-7.pub --out team.trust
  logctl trust --log-url https://log.example.com --issuer keys/ --out team.trust`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.urls, "log-url", nil, "the log's `URL` (repeatable, for tenants)")
	flags.StringArrayVar(&f.issuers, "issuer", nil, "an issuer's public key as NAME=`FILE`; or NAME.pub, or a directory of such files (repeatable)")
	flags.StringVar(&f.out, "out", "", "the `FILE` to write")
	flags.BoolVar(&f.replace, "replace", false, "replace a trust file that says something else")
	f.log.registerExpected(flags)
	flags.StringArrayVar(&f.witnessURLs, "witness-url", nil, "the `URL` of one of the witnesses, to confirm its key and to list it with (repeatable)")
	flags.StringVar(&f.policy, "policy", "", "take the witnesses, quorum and issuers from this policy or trust `FILE`, and hold the log to it")
	_ = cmd.MarkFlagRequired("log-url") // fails only for an unknown flag
	_ = cmd.MarkFlagRequired("out")
	return cmd
}

func (f *trustWriter) run(cmd *cobra.Command, _ []string) error {
	if len(f.urls) > 1 && f.log.id != "" {
		return usageError(cmd, errors.New("--log-id is the id of one log: give one --log-url with it"))
	}
	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	issuers, err := readNamedIssuers(f.issuers, stderr)
	if err != nil {
		return err
	}
	policy, err := f.ask(cmd.Context(), stderr)
	if err != nil {
		return err
	}
	policy.Issuers = append(policy.Issuers, issuers...)
	// Only what the reader takes is written, so the rules for keys are its alone.
	if policy, err = checkpoint.ParsePolicy([]byte(policy.Text())); err != nil {
		return fmt.Errorf("no trust file was written: %w", cmp.Or(errors.Unwrap(err), err)) // there is no file to find a line in
	}
	outcome, err := f.write(policy.Text(), stdout)
	if err != nil {
		return err
	}
	fmt.Fprintf(stdout, "%s %s\n", outcome, printable.Line(f.out))
	printTrusted(stdout, policy)
	_, err = fmt.Fprintln(stdout, f.caveat())
	return err
}

// ask returns the logs and their witnesses, with the issuers of any --policy.
func (f *trustWriter) ask(ctx context.Context, stderr io.Writer) (policy *checkpoint.Policy, err error) {
	var own *checkpoint.Policy
	if f.policy != "" {
		if own, err = readPolicy("--policy", f.policy); err != nil {
			return nil, err
		}
		policy = own
		for i, witness := range own.Witnesses {
			own.Witnesses[i].URL = serverurl.WithoutUser(witness.URL) // a log's own policy may hold passwords
		}
	}
	var logs []checkpoint.PolicyLog
	for _, url := range f.urls {
		log, line, err := f.identify(ctx, url, own)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(logs, func(other checkpoint.PolicyLog) bool { return other.ID == line.ID }) {
			return nil, fmt.Errorf("two of the URLs are of log %s: give one --log-url for each log", line.ID)
		}
		if logs = append(logs, line); own != nil {
			continue
		}
		told, err := witnessesOf(ctx, log, line.URL, stderr)
		if err != nil {
			return nil, err
		}
		nameByKeys(told.Witnesses)
		if policy = cmp.Or(policy, told); policy.Text() != told.Text() {
			return nil, fmt.Errorf("%s and %s have different witnesses, and a trust file has one quorum: write a file for each, or give --policy", logs[0].URL, line.URL)
		}
	}
	policy.Logs = logs
	return policy, addWitnessURLs(ctx, policy, f.witnessURLs)
}

// identify connects to the log at url, which must be the one that the flags, the policy or this machine's memory say.
func (f *trustWriter) identify(ctx context.Context, url string, policy *checkpoint.Policy) (_ *client.Client, line checkpoint.PolicyLog, _ error) {
	config, flagErr := f.log.config()
	address, urlErr := serverurl.Canonical(url)
	config.URL = url
	dir, dirErr := stateDir(config, policy, true)
	if err := cmp.Or(flagErr, urlErr, dirErr); err != nil {
		return nil, line, err
	}
	config.StateDir = dir
	log, err := connect(ctx, config, policy)
	if err != nil {
		return nil, line, err
	}
	identity, err := log.Identity(ctx)
	if err != nil {
		return nil, line, err
	}
	if checkpoint.CheckLogID(identity.LogID) != nil {
		return nil, line, fmt.Errorf("the log at %s has no id that a trust file can hold: name it with --log-url and --log-key instead", address)
	}
	return log, checkpoint.PolicyLog{ID: identity.LogID, Key: &identity.Keys[0], URL: strings.TrimSuffix(address.String(), "/")}, nil
}

// witnessesOf asks a log for its witnesses. Its key does not sign that answer, so a pin is no help over plain HTTP.
func witnessesOf(ctx context.Context, log *client.Client, url string, stderr io.Writer) (*checkpoint.Policy, error) {
	policy, err := log.WitnessPolicy(ctx)
	if address, _ := serverurl.Canonical(url); err != nil || serverurl.Authentic(address) {
		return policy, err
	}
	if len(policy.Witnesses) > 0 {
		return nil, fmt.Errorf("witnesses' keys are not learnt over plain HTTP, where anyone on the way could swap them: use HTTPS for %s, or give them with --policy", url)
	}
	fmt.Fprintf(stderr, "warning: %s lists no witnesses, but over plain HTTP anyone on the way could have removed them\n", printable.Line(url))
	return policy, nil
}

// nameByKeys gives its own name to each witness that the log calls by its address, which would read as its URL.
func nameByKeys(witnesses []checkpoint.PolicyWitness) {
	for i, witness := range witnesses {
		if strings.ContainsAny(witness.Name, ":./") {
			witnesses[i].Name, _, _ = strings.Cut(witness.Key.String(), "+")
		}
	}
}

func addWitnessURLs(ctx context.Context, policy *checkpoint.Policy, urls []string) error {
	for _, url := range urls {
		keys, err := client.PublishedWitnessKeys(ctx, url, nil)
		if errors.Is(err, remedy.NameWitnessKey) {
			err = errors.New("a witness's key is confirmed only if it publishes one, over HTTPS or on loopback: add this URL to its line by hand")
		}
		if err != nil {
			return fmt.Errorf("--witness-url: %w", err)
		}
		address, _ := serverurl.OfWitness(url) // it has just been asked
		at := slices.IndexFunc(policy.Witnesses, func(witness checkpoint.PolicyWitness) bool { return slices.ContainsFunc(keys, witness.Key.Is) })
		if at < 0 {
			return fmt.Errorf("%w: the witness at %s has a key that is not among the log's witnesses", client.ErrCheckFailed, address)
		}
		policy.Witnesses[at].URL = strings.TrimSuffix(address.String(), "/")
	}
	return nil
}

func (f *trustWriter) caveat() string {
	switch pinned := f.log.pin != "" || len(f.log.keys) > 0; {
	case f.policy != "" && pinned:
		return "The log's key is the one that was named, and the witnesses and quorum are the policy's."
	case f.policy != "":
		return "A log's key and id that the policy did not name are the log's word until confirmed by another way."
	case pinned:
		return "The log's key is the one that was named. Its witnesses and quorum are the log's word until confirmed by another way."
	}
	return "The log's key and id, its witnesses and their quorum are the log's word until confirmed by another way."
}

// trustComments stand before the first line of their kind.
var trustComments = map[string]string{
	"log":     "log KEY URL. The key begins with the log's id. Compare it with the operator's log.vkey.",
	"witness": "witness NAME KEY [URL]. Compare each key with the witness.vkey of whoever runs that witness.",
	"quorum":  "Who must have cosigned. With \"none\", a verdict rests on the log alone.",
	"issuer":  "issuer NAME KEY. A name may have several keys. Reports call a signer by this name.",
}

func (f *trustWriter) withComments(text string) []byte {
	file := fmt.Appendf(nil, "# A receiptlog trust file, for logctl --trust. Whoever can edit it decides what verifies.\n# %s\n", f.caveat())
	var last string
	for line := range strings.Lines(text) {
		kind, _, _ := strings.Cut(line, " ")
		if kind == "group" {
			kind = "quorum"
		}
		if kind != last {
			file = fmt.Appendf(file, "\n# %s\n", trustComments[kind])
		}
		file, last = append(file, line...), kind
	}
	return file
}

// write leaves alone a file that says the same, with whatever its owner has noted in it.
func (f *trustWriter) write(text string, stdout io.Writer) (outcome string, _ error) {
	old, err := disk.ReadText(f.out, maxPolicyBytes)
	file := f.withComments(text)
	switch {
	case len(file) > maxPolicyBytes:
		return "", fmt.Errorf("a trust file may have at most %d bytes: list fewer issuers in each", maxPolicyBytes)
	case errors.Is(err, fs.ErrNotExist):
		return "wrote", disk.CreateFile(f.out, file, 0o644)
	case err != nil:
		return "", fmt.Errorf("--out: %w", err)
	case len(old) == 0:
		return "wrote", disk.WriteFile(f.out, file, 0o644)
	}
	earlier, err := checkpoint.ParsePolicy(old)
	if err != nil {
		return "", fmt.Errorf("%s exists and is no trust file, so it is not replaced (%w)", f.out, err)
	}
	gone, added := linesOnlyIn(earlier.Text(), text), linesOnlyIn(text, earlier.Text())
	if len(gone)+len(added) == 0 {
		return "unchanged", nil
	}
	for _, line := range gone {
		fmt.Fprintln(stdout, "-", printable.Line(serverurl.WithoutUser(line)))
	}
	for _, line := range added {
		fmt.Fprintln(stdout, "+", printable.Line(line))
	}
	if !f.replace {
		return "", fmt.Errorf("%s exists, and differs in the lines above. Once you have confirmed each change, give --replace", f.out)
	}
	return "replaced", disk.WriteFile(f.out, file, 0o644)
}

func linesOnlyIn(text, other string) []string {
	others := map[string]bool{}
	for line := range strings.SplitSeq(other, "\n") {
		others[line] = true
	}
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return others[line] })
}

// printTrusted shows what there is to confirm.
func printTrusted(stdout io.Writer, policy *checkpoint.Policy) {
	shown := *policy
	shown.Issuers = nil
	for line := range strings.Lines(shown.Text()) {
		fmt.Fprintln(stdout, " ", printable.Line(strings.TrimSuffix(line, "\n")))
	}
	fmt.Fprintf(stdout, "  %s: %s\n", printable.Count(len(policy.Issuers), "issuer", "issuers"),
		cmp.Or(strings.Join(issuerNames(policy), ", "), "add them with --issuer, or no receipt verifies under this file"))
}
