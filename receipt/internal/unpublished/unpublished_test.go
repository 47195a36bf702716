package unpublished

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
)

func parse(t *testing.T, text string) jsjson.Value {
	t.Helper()
	v, err := jsjson.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

// The expected texts are what Python 3 prints.
func TestPython(t *testing.T) {
	for text, want := range map[string]string{
		`[1, 1.0, 1E2, -0, -0.0, 0.0001, 0.00001, 1e15, 1e16, 1.5e300, 1e400, -1e400, 0.10, 12345678901234567890123]`: `[1,1.0,100.0,0,-0.0,0.0001,1e-05,1000000000000000.0,1e+16,1.5e+300,Infinity,-Infinity,0.1,12345678901234567890123]`,
		`"é😀\ud800\u007f\u0001\"\\\b\t\n\f\r<>&\/"`:                                                                   `"\u00e9\ud83d\ude00\ud800\u007f\u0001\"\\\b\t\n\f\r<>&/"`,
		`{"😀": null, "\uffff": true, "10": [], "9": {}, "hash": false}`:                                               `{"10":[],"9":{},"hash":false,"\uffff":true,"\ud83d\ude00":null}`,
	} {
		if got := string(Python(parse(t, `{"hash": 1, "v": `+text+`}`), "hash")); got != `{"v":`+want+`}` {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTime(t *testing.T) {
	want := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, text := range []string{
		`"2026-01-02T03:04:05Z"`, `"2026-01-02t03:04:05.000z"`, `"2026-01-02 03:04:05+00"`, `"2026-01-02T04:04:05+0100"`,
		`"2026-01-02T03:04:05"`, `1767323045`, `1767323045000`,
	} {
		if got := Time(parse(t, text)); !got.Equal(want) {
			t.Errorf("%s: %v", text, got)
		}
	}
	for _, text := range []string{`"01/02/2026"`, `null`, `1e400`, `-1`} {
		if got := Time(parse(t, text)); !got.IsZero() {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func FuzzExactNumber(f *testing.F) {
	for _, pair := range [][2]string{{"1.50", "0.15E1"}, {"-0.0", "0"}, {"100", "1e+2"}, {"-1", "1"}, {"9007199254740993", "9007199254740992"}} {
		f.Add(pair[0], pair[1])
	}
	value := func(text string) *big.Rat {
		if v, _ := jsjson.Parse(text); v.Numeral() != text || len(text) > 40 {
			return nil
		}
		r, _ := new(big.Rat).SetString(text)
		return r
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		x, y := value(a), value(b)
		if x == nil || y == nil || x.Sign() == 0 && y.Sign() == 0 && len(a+b) > 12 { // big.Rat ignores a zero's exponent, however long
			return
		}
		if exactA, exactB := jsjson.Value.Exact(parse(t, a)), jsjson.Value.Exact(parse(t, b)); (x.Cmp(y) == 0) != (exactA == exactB) {
			t.Errorf("%s is %s, and %s is %s", a, exactA, b, exactB)
		}
	})
}

func FuzzVerbatim(f *testing.F) {
	f.Add(`{"a": [1.0, "é😀\ud800\n", null], "": {}}`)
	f.Fuzz(func(t *testing.T, text string) {
		v, err := jsjson.Parse(text)
		if err != nil || !v.IsObject() {
			return
		}
		written := Verbatim(v)
		if again := parse(t, string(written)); !json.Valid(written) || !again.Equal(v) || HeldLeaf("", again).Hash != HeldLeaf("", v).Hash {
			t.Errorf("%s became %s", text, written)
		}
	})
}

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
