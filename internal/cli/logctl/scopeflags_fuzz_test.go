package logctl

import (
	"testing"
	"time"
)

func FuzzDateOrTime(f *testing.F) {
	f.Add("2026-10-01")
	f.Add("2026-10-01t09:00:00.5 +0200")
	f.Fuzz(func(t *testing.T, text string) {
		var since, again time.Time
		if err := dateOrTime(&since)(text); err != nil || since.Year() < 1970 || since.Year() > 9999 {
			return
		}
		if err := dateOrTime(&again)(since.Format(time.RFC3339Nano)); err != nil || !again.Equal(since) {
			t.Errorf("%q gives %v, which does not read back: %v", text, since, err)
		}
	})
}
