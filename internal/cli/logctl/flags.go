package logctl

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/client"
	"github.com/receiptlog/receiptlog/internal/files/logstate"
)

// logFlags name a log.
type logFlags struct {
	url, id, pin string
	keys         []string
}

func (f *logFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.url, "log-url", "", "the log's `URL`")
	flags.StringVar(&f.id, "log-id", "", "the `ID` that the log must have")
	flags.StringArrayVar(&f.keys, "log-key", nil, "the log's key: a PEM `FILE`, or a C2SP verifier key or its file (repeatable)")
	flags.StringVar(&f.pin, "pin", "", "the `KEYID` that the log's key must have")
}

func (f *logFlags) config() (config client.Config, err error) {
	config = client.Config{URL: f.url, LogID: f.id, Pin: f.pin}
	for _, value := range f.keys {
		id, key, err := readLogKey(value)
		if err != nil {
			return config, fmt.Errorf("--log-key: %w", err)
		}
		if config.LogID == "" {
			config.LogID = id
		} else if id != "" && id != config.LogID {
			return config, fmt.Errorf("--log-key %s is the key of log %s, but log %s is named too: name one log", value, id, config.LogID)
		}
		config.Keys = append(config.Keys, key)
	}
	// Offline it is only read, for key handovers, so a machine may do without.
	if config.StateDir, err = logstate.DefaultDir(); f.url == "" {
		err = nil
	}
	return config, err
}

// refuseEmptyFlags stops `--log-url "$UNSET"` from quietly turning the log's checks off.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		if strings.HasPrefix(flag.Value.Type(), "string") && slices.ContainsFunc(values, func(v string) bool { return strings.TrimSpace(v) == "" }) {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return err
}
