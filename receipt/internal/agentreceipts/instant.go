package agentreceipts

import (
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

// instant is a time in less room than a [time.Time], and with the same zero.
type instant struct {
	seconds int64
	nanos   int32
}

var zeroUnix = time.Time{}.Unix()

func (i instant) time() time.Time { return time.Unix(zeroUnix+i.seconds, int64(i.nanos)).UTC() }

// readTime gives zero for a time that is absent, and a fault too for one that cannot be used.
func readTime(name string, v jsjson.Value) (at instant, fault string) {
	if !v.IsSet() {
		return at, ""
	}
	text := strings.Replace(strings.ToUpper(v.Text()), " ", "T", 1) // RFC 3339 allows both
	stated, err := time.Parse(time.RFC3339, text)
	if err != nil {
		if _, err := time.Parse(time.RFC3339, text+"Z"); err == nil {
			return at, name + " has no time zone"
		}
		return at, name + " is no RFC 3339 time"
	}
	if stated.IsZero() {
		return at, name + " is the zero time"
	}
	return instant{stated.Unix() - zeroUnix, int32(stated.Nanosecond())}, ""
}
