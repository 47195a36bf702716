package custody

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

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

// instant reads an ISO 8601 time with Z or an offset, to the millisecond.
func instant(v jsjson.Value) (time.Time, bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00"} {
		if t, err := time.Parse(layout, v.Text()); err == nil && !strings.Contains(v.Text(), ",") {
			return t.UTC().Truncate(time.Millisecond), true
		}
	}
	return time.Time{}, false
}

func isTime(v jsjson.Value) bool {
	_, ok := instant(v)
	return ok
}

// notAfter reports that both are times, and a is at or before b.
func notAfter(a, b jsjson.Value) bool {
	first, firstOK := instant(a)
	second, secondOK := instant(b)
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
