package logctl

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/client"
)

// logFlags name a log.
type logFlags struct {
	url, id, pin string
	keys         []string
	allowHTTP    bool
}

func (f *logFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "log-url", "", "the log's `URL`")
	f.registerExpected(flags)
}

// registerExpected adds the flags that say which log it must be.
func (f *logFlags) registerExpected(flags *pflag.FlagSet) {
	flags.StringVar(&f.id, "log-id", "", "the `ID` that the log must have")
	flags.StringArrayVar(&f.keys, "log-key", nil, "the log's public key or verifier key, or that key's `FILE`, such as log.vkey (repeatable)")
	flags.StringVar(&f.pin, "pin", "", "the `KEYID` that the log's key must have")
	registerAllowHTTP(flags, &f.allowHTTP)
}

const allowHTTPFlag = "allow-http"

func registerAllowHTTP(flags *pflag.FlagSet, allow *bool) {
	flags.BoolVar(allow, allowHTTPFlag, false, "send the token over plain HTTP even to a host that is not loopback")
}

// hideAllowHTTP is for commands that send no token. They take the flag so that a script can name its log one way.
func hideAllowHTTP(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		if flag := cmd.Flag(allowHTTPFlag); flag != nil {
			flag.Hidden = cmd.Flag("token-env") == nil
		}
	}
}

// config has no StateDir yet, since that depends on whether a trust file names the log.
func (f *logFlags) config() (client.Config, error) {
	config := client.Config{URL: f.url, LogID: f.id, Pin: f.pin, AllowHTTP: f.allowHTTP}
	for _, value := range f.keys {
		if err := addLogKeys(&config, value); err != nil {
			return config, fmt.Errorf("--log-key: %w", err)
		}
	}
	return config, nil
}

// addLogKeys also takes the log's id from a verifier key.
func addLogKeys(config *client.Config, value string) error {
	keys, err := readKeyFlag(value, checkpoint.ImportPublicKeys)
	for _, key := range keys {
		config.LogID, config.Keys = cmp.Or(config.LogID, key.LogID), append(config.Keys, key.Key)
		// An origin that could not be a key's name is no second log.
		if key.LogID != "" && key.LogID != config.LogID && checkpoint.CheckLogID(config.LogID) == nil {
			return fmt.Errorf("%s is the key of log %s, but log %s is named too: name one log", value, key.LogID, config.LogID)
		}
	}
	return err
}
