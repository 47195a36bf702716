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
	flags.Func("complete", "ask that nothing is missing: with `WHAT` as issuer, of all that the trusted issuers logged; with true, of all leaves from --from up to --to", f.setComplete)
	flags.Lookup("complete").NoOptDefVal = "true"
	flags.Func("since", "ask for all that the trusted issuers logged from `TIME` on: a date, which begins at 00:00 UTC, or RFC 3339", dateOrTime(&f.given.Since))
	flags.Func("until", "judge as of `TIME`, so a date is itself left out (default: now)", dateOrTime(&f.given.Until))
	flags.Func("except", "accept a known stray at leaf `N` in a complete set (repeatable, or with commas)", decimals(&f.given.Except))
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

func (f *scopeFlags) setComplete(text string) (err error) {
	if f.given.Issuers = strings.EqualFold(text, "issuer"); f.given.Issuers {
		f.given.Complete = false
	} else if f.given.Complete, err = strconv.ParseBool(text); err != nil {
		return errors.New("it must be issuer, true or false")
	}
	return nil
}

// decimals adds the numbers of a list with commas.
func decimals(into *[]uint64) func(string) error {
	return func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			var number *uint64
			if err := decimal(&number)(text); err != nil {
				return err
			}
			*into = append(*into, *number)
		}
		return nil
	}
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

// dateOrTime reads a date or a time as people and `date` write them. A time with no zone is ambiguous.
func dateOrTime(into *time.Time) func(string) error {
	return func(text string) error {
		text = strings.ReplaceAll(strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1), " ", "")
		for _, layout := range []string{"2006-1-2", "2006/1/2", time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700"} {
			if at, err := time.Parse(layout, text); err == nil && at.Year() >= 1970 {
				*into = at.UTC()
				return nil
			}
		}
		if _, err := time.Parse("2006-01-02T15:04", text[:min(len(text), len("2006-01-02T15:04"))]); err == nil {
			return errors.New("a time needs its zone, such as Z or +01:00, right after it")
		}
		return errors.New("it must be a date with the year first, such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z")
	}
}
