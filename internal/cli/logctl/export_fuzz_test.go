package logctl

import (
	"testing"
	"time"
)

func FuzzParseSince(f *testing.F) {
	f.Add("2026-10-01")
	f.Add("2026-10-01t09:00:00.5 +0200")
	f.Fuzz(func(t *testing.T, text string) {
		since, err := parseSince(text)
		if since = since.UTC(); err != nil || since.Year() < 0 || since.Year() > 9999 {
			return
		}
		if again, err := parseSince(since.Format(time.RFC3339Nano)); err != nil || !again.Equal(since) {
			t.Errorf("%q gives %v, which does not read back: %v", text, since, err)
		}
	})
}
