package logctl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/trust"
	"github.com/receiptlog/receiptlog/internal/wire/serverurl"
	"github.com/receiptlog/receiptlog/receipt"
)

const (
	trustFlag     = "trust"
	trustVariable = "LOGCTL_TRUST"
)

// keyFlags name the keys of an issuer, a log or a witness. Any of them replaces LOGCTL_TRUST.
var keyFlags = []string{"issuer-key", "issuer-fingerprint", "log-key", "pin", "policy", "witness-key"}

// trustFlags say which log, witnesses and named issuers a command trusts.
type trustFlags struct {
	log          logFlags
	file, policy string
	issuers      []string
	flags        *pflag.FlagSet
}

func (f *trustFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVar(&f.file, trustFlag, "", "the trust `FILE` that names the issuers, the log and its witnesses (default $"+trustVariable+")")
	flags.StringArrayVar(&f.issuers, "issuer", nil, "trust only the issuer with this `NAME` in the trust file (repeatable)")
	f.log.register(flags)
	flags.StringVar(&f.policy, "policy", "", "the tlog-policy `FILE` that names the log and the witnesses who must have cosigned")
}

// defaultTrust makes LOGCTL_TRUST the value of --trust, for a command that names no keys itself.
func defaultTrust(cmd *cobra.Command) error {
	path, set := os.LookupEnv(trustVariable)
	flag := cmd.Flag(trustFlag)
	if !set || flag == nil || flag.Changed {
		return nil
	}
	blank := strings.TrimSpace(path) == ""
	if at := slices.IndexFunc(keyFlags, cmd.Flags().Changed); at >= 0 {
		if !blank {
			fmt.Fprintf(cmd.ErrOrStderr(), "note: --%s replaces %s, so nothing in that file applies\n", keyFlags[at], trustVariable)
		}
		return nil
	}
	if blank {
		return errors.New(trustVariable + " is empty: set it to a trust file, or unset it")
	}
	return flag.Value.Set(path)
}

// trusted is what the flags come to.
type trusted struct {
	// log has the policy's URL, if the log is to be asked and one is chosen.
	log  client.Config
	file *checkpoint.Policy
	// policy is file, unless that names only issuers. Either may be nil.
	policy *checkpoint.Policy
	// asksAll is set if several logs could be asked, and none is chosen.
	asksAll bool
}

// load reads the files that the flags name. Offline, no URL in them is used.
func (f *trustFlags) load(offline bool) (t trusted, err error) {
	var fileErr error
	t.file, fileErr = f.readFile()
	t.log, err = f.log.config()
	if err = cmp.Or(err, fileErr); err != nil {
		return trusted{}, err
	}
	if t.file != nil && (len(t.file.Issuers) == 0 || len(t.file.Logs)+len(t.file.Witnesses) > 0) {
		t.policy = t.file
	}
	switch {
	case t.policy == nil:
	case t.log.URL != "":
		t.log.LogID = cmp.Or(t.log.LogID, idAt(t.log.URL, t.policy))
	case !offline:
		t.log.URL = t.log.URLIn(t.policy)
		t.asksAll = t.log.URL == "" && t.log.LogID == "" &&
			slices.ContainsFunc(t.policy.Logs, func(log checkpoint.PolicyLog) bool { return log.URL != "" })
	}
	t.log.StateDir, err = stateDir(t.log, t.policy, t.log.URL != "" || t.asksAll)
	return t, err
}

// readFile returns nil if no file is named.
func (f *trustFlags) readFile() (file *checkpoint.Policy, err error) {
	switch {
	case f.file != "" && f.policy != "":
		return nil, errors.New("a trust file is a policy too: give --trust or --policy, not both")
	case f.policy != "":
		file, err = readPolicy("--policy", f.policy)
	case f.file != "" && f.flags.Changed(trustFlag):
		file, err = readPolicy("--trust", f.file)
	case f.file != "":
		file, err = readPolicy(trustVariable, f.file)
	}
	if err != nil || len(f.issuers) == 0 {
		return file, err
	}
	if file == nil {
		return nil, errors.New("--issuer chooses among the issuers of a trust file: give --trust, or a key with --issuer-key")
	}
	return file, keepIssuers(file, f.issuers)
}

func issuerNames(file *checkpoint.Policy) (names []string) {
	for _, issuer := range file.Issuers {
		names = append(names, issuer.Name)
	}
	return names
}

func keepIssuers(file *checkpoint.Policy, names []string) error {
	known := issuerNames(file)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--issuer: the trust file has no issuer called %.100q. It has %.1000s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
	}
	file.Issuers = slices.DeleteFunc(file.Issuers, func(issuer checkpoint.PolicyIssuer) bool { return !slices.Contains(names, issuer.Name) })
	return nil
}

// idAt returns the id of the one log that the policy has at url, so that a server cannot answer there as another tenant.
func idAt(url string, policy *checkpoint.Policy) (id string) {
	given, err := serverurl.Canonical(url)
	if err != nil {
		return ""
	}
	for _, log := range policy.Logs {
		if listed, err := serverurl.Canonical(log.URL); err == nil && listed.String() == given.String() {
			if id != "" && id != log.ID {
				return ""
			}
			id = log.ID
		}
	}
	return id
}

// withIssuers adds the file's issuers to those that flags gave.
func (t trusted) withIssuers(options receipt.Options) receipt.Options {
	return receipt.WithIssuers(options, t.file)
}

// logsIn returns those of the policy's logs that the flags leave to choose from.
func logsIn(log client.Config, policy *checkpoint.Policy) ([]client.Identity, error) {
	if policy == nil {
		return nil, nil
	}
	return trust.Expected{LogID: log.LogID, Keys: log.Keys, Pin: log.Pin}.LogsIn(policy)
}

// needOneLog is for a command that cannot do without one log's URL.
func needOneLog(log client.Config, policy *checkpoint.Policy) error {
	logs, err := logsIn(log, policy)
	switch {
	case log.URL != "" || err != nil:
		return err
	case len(logs) > 1:
		return errSeveralLogs(logs)
	case len(logs) == 1:
		return errors.New("the trust file or policy has no URL for its log: give --log-url")
	}
	return errors.New("name the log: give --log-url, or a --trust file with its URL")
}

func errSeveralLogs(logs []client.Identity) error {
	ids := make([]string, len(logs))
	for i, log := range logs {
		ids[i] = log.LogID
	}
	return fmt.Errorf("the trust file or policy lists %d logs (%.1000s): choose one with --log-id", len(logs), strings.Join(ids, ", "))
}
