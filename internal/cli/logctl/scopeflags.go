package logctl

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/receiptlog/receiptlog/verify"
)

// scopeFlags say which question is asked of a set of receipts.
type scopeFlags struct {
	given verify.Scope
	from  *uint64
}

func (f *scopeFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.given.Slice, "slice", false, "ask only that a chain's receipts are logged, not that it is whole")
	flags.BoolVar(&f.given.Complete, "complete", false, "ask that every leaf from --from up to --to belongs to a given receipt")
	flags.Func("from", "the index `N` of the first leaf that --complete looks at (default 0)", decimal(&f.from))
	flags.Func("to", "judge as of the log's size `N`, so up to leaf N-1 (default: its size now)", decimal(&f.given.To))
	flags.BoolVar(&f.given.Scan, "scan", false, "read all the log's leaves, and trust none of its lookups")
	flags.Func("max-age", "the greatest age, as a `DURATION`, of a head that shows an absence (default 10m); if given, an older pack fails", func(text string) (err error) {
		if f.given.MaxAge, err = time.ParseDuration(text); err != nil || f.given.MaxAge <= 0 {
			return errors.New("it must be a duration of more than 0, such as 10m")
		}
		return nil
	})
}

func (f *scopeFlags) scope() (verify.Scope, error) {
	scope := f.given
	if f.from != nil && !scope.Complete {
		return scope, errors.New("--from says where --complete starts: give both")
	}
	if f.from != nil {
		scope.From = *f.from
	}
	return scope, nil
}

// decimal reads a number in base 10. pflag's own would read 010 as 8.
func decimal(into **uint64) func(string) error {
	return func(text string) error {
		number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return errors.New("it must be a whole number")
		}
		*into = &number
		return nil
	}
}
