package remote

import (
	"testing"
	"time"
)

func FuzzRetryAfter(f *testing.F) {
	f.Add("4294967296")
	f.Add("Fri, 31 Dec 9999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		if wait := retryAfter(header); wait > 365*24*time.Hour {
			t.Errorf("retryAfter(%q) = %v, which may overflow when added to", header, wait)
		}
	})
}
