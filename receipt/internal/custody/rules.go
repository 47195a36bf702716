package custody

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// A rule is an expression that gives nil or an error, built from the functions here.
// Every argument is evaluated, so each must be safe on malformed input.

// all returns the first failure or, if there is none, the first reason why
// something was not checked.
func all(errs ...error) error {
	var first error
	for _, err := range errs {
		if format.Failed(err) {
			return err
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// need returns the described failure unless holds.
func need(holds bool, failure string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(failure, args...)
}

// same fails unless two values are equal, naming where each comes from.
func same(what, here string, a jsjson.Value, there string, b jsjson.Value) error {
	if a.Equal(b) {
		return nil
	}
	return fmt.Errorf("the %s differs: %s has %s, %s has %s", what, here, show(a), there, show(b))
}

// within says what an error, which may be nil, is about.
func within(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// withConsequence adds to a failure what follows from it.
func withConsequence(err error, consequence string) error {
	if !format.Failed(err) {
		return err
	}
	return fmt.Errorf("%w, so %s", err, consequence)
}

// shown puts a value into a message, and costs nothing unless it is printed.
type shown struct{ value jsjson.Value }

func show(v jsjson.Value) shown { return shown{v} }

func (s shown) String() string {
	const most = 100
	if !s.value.Exists() {
		return "nothing"
	}
	text := s.value.String()
	if cut := fmt.Sprintf("%.*s", most, text); cut != text {
		return cut + "..."
	}
	return text
}

// each fails for the first dotted path whose value does not fit.
func each(v jsjson.Value, fits func(jsjson.Value) bool, want string, paths ...string) error {
	for _, dotted := range paths {
		if got := v.Get(strings.Split(dotted, ".")...); !fits(got) {
			return fmt.Errorf("%s holds %s, not %s", dotted, show(got), want)
		}
	}
	return nil
}

func texts(v jsjson.Value, paths ...string) error {
	return each(v, jsjson.Value.IsString, "text", paths...)
}

func objects(v jsjson.Value, paths ...string) error {
	return each(v, jsjson.Value.IsObject, "an object", paths...)
}

func oneOf(v jsjson.Value, dotted string, options ...string) error {
	return each(v, func(got jsjson.Value) bool { return isOneOf(got, options...) }, strings.Join(options, " or "), dotted)
}

func optional(fits func(jsjson.Value) bool) func(jsjson.Value) bool {
	return func(v jsjson.Value) bool { return !v.Exists() || fits(v) }
}

func isName(v jsjson.Value) bool { return v.Text() != "" }

func isStringList(v jsjson.Value) bool {
	_, ok := stringList(v)
	return ok
}

// when keeps an error only if its rule applies.
func when(applies bool, err error) error {
	if !applies {
		return nil
	}
	return err
}

var uuidPattern = regexp.MustCompile(`^(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

func isUUID(v jsjson.Value) bool { return uuidPattern.MatchString(v.Text()) }

func isDigest(v jsjson.Value) bool {
	_, err := checkpoint.ParseHash(v.Text())
	return err == nil
}

func isOneOf(v jsjson.Value, options ...string) bool {
	return v.IsString() && slices.Contains(options, v.Text())
}

// hasLength reports a string of 1 to most characters, counted as JavaScript does.
func hasLength(v jsjson.Value, most int) bool {
	length := 0
	for _, r := range jsjson.WellFormed(v.Text()) {
		length += utf16.RuneLen(r)
	}
	return 1 <= length && length <= most
}

// stringList reads an array that holds only strings.
func stringList(v jsjson.Value) (list []string, ok bool) {
	for element := range v.Elements() {
		if !element.IsString() {
			return nil, false
		}
		list = append(list, element.Text())
	}
	return list, v.IsArray()
}

func setOf(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, s := range list {
		set[s] = true
	}
	return set
}

// parseTime reads an ISO 8601 time with Z or an offset, to the millisecond.
func parseTime(v jsjson.Value) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, v.Text()); err == nil && !strings.Contains(v.Text(), ",") {
			return t.UTC().Truncate(time.Millisecond), true
		}
	}
	return time.Time{}, false
}

func isTime(v jsjson.Value) bool {
	_, ok := parseTime(v)
	return ok
}

// notAfter reports that both are times, and a is at or before b.
func notAfter(a, b jsjson.Value) bool {
	first, firstOK := parseTime(a)
	second, secondOK := parseTime(b)
	return firstOK && secondOK && !first.After(second)
}

// before reports that both are times, and a is earlier.
func before(a, b jsjson.Value) bool { return notAfter(a, b) && !notAfter(b, a) }

// atDotted follows a path such as "data.items.0.id" through objects and arrays.
func atDotted(v jsjson.Value, path string) jsjson.Value {
	for segment := range strings.SplitSeq(path, ".") {
		if index, err := strconv.Atoi(segment); v.IsArray() && err == nil && strconv.Itoa(index) == segment {
			v = v.Index(index)
		} else {
			v = v.Get(segment)
		}
	}
	return v
}

func matching(pattern *regexp.Regexp) func(jsjson.Value) bool {
	return func(v jsjson.Value) bool { return pattern.MatchString(v.Text()) }
}
