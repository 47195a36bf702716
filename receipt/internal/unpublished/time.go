package unpublished

import (
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

var (
	zonedLayouts    = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07"}
	zonelessLayouts = []string{"2006-01-02T15:04:05", time.DateOnly}
)

// Time reads ISO 8601, in UTC if it names no zone, or seconds or milliseconds
// since 1970. It gives the zero time for anything else.
func Time(v jsjson.Value) time.Time {
	if t := zonedTime(v); !t.IsZero() {
		return t
	}
	return parseTime(v, zonelessLayouts)
}

// StatedTime returns the time in the first of the named members that is set, or says
// why that cannot be used. A time with no zone could be a day off, so it is not guessed.
func StatedTime(receipt jsjson.Value, names ...string) (t time.Time, bad string) {
	for _, name := range names {
		v := receipt.Get(name)
		switch t = zonedTime(v); {
		case !t.IsZero():
			return t, ""
		case !parseTime(v, zonelessLayouts).IsZero():
			return t, name + " has no time zone"
		case v.IsSet():
			return t, name + " is not a time"
		}
	}
	return t, ""
}

func zonedTime(v jsjson.Value) time.Time {
	if v.IsNumber() {
		return epochTime(v.Float())
	}
	return parseTime(v, zonedLayouts)
}

func parseTime(v jsjson.Value, layouts []string) time.Time {
	text := strings.Replace(strings.ToUpper(v.Text()), " ", "T", 1)
	for i := 0; text != "" && i < len(layouts); i++ {
		if t, err := time.Parse(layouts[i], text); err == nil {
			return t
		}
	}
	return time.Time{}
}

func epochTime(n float64) time.Time {
	const latestSecond = 1e11 // in the year 5138; as milliseconds, in 1973
	switch {
	case n <= 0 || n >= latestSecond*1000:
		return time.Time{}
	case n < latestSecond:
		return time.UnixMilli(int64(n * 1000)).UTC()
	default:
		return time.UnixMilli(int64(n)).UTC()
	}
}
