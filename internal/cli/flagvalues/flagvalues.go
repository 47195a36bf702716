// Package flagvalues keeps an unset shell variable from turning off a check, a token
// or a policy, and from choosing a new key or another place.
package flagvalues

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
)

// Require refuses a flag that was given with no value: a blank one, as from
// `--policy "$UNSET"`, or the next flag, as from `--log-id $UNSET --complete`.
func Require(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		if !strings.HasPrefix(flag.Value.Type(), "string") {
			return // the other types parse their values
		}
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
		}
		for _, value := range values {
			next, _, _ := strings.Cut(value, "=")
			if name, dashed := strings.CutPrefix(next, "--"); dashed && flags.Lookup(name) != nil {
				err = fmt.Errorf("--%s has no value before %s: give it one, or leave it out", flag.Name, next)
			} else if strings.TrimSpace(value) == "" {
				err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
			}
		}
	})
	return err
}
