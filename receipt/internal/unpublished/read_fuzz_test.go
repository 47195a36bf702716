package unpublished

import (
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func FuzzDigestAndTime(f *testing.F) {
	for _, seed := range []string{`"0x` + strings.Repeat("aB", 32) + `"`, `"2026-01-02 03:04:05.6+0100"`, "1767323045600"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if digest, ok := ParseDigest(strings.Trim(text, `"`)); ok && !strings.Contains(strings.ToLower(text), digest.String()) {
			t.Errorf("%q was read as %s", text, digest)
		}
		value, _ := jsjson.Parse(text)
		if at := Time(value).UTC(); at.Year() > 0 && at.Year() < 10_000 && !Time(jsjson.String(at.Format(time.RFC3339Nano))).Equal(at) {
			t.Errorf("%q gives %v, which does not read back", text, at)
		}
	})
}
