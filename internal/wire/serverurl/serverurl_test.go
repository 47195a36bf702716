package serverurl

import (
	"net/url"
	"testing"
)

var spellings = map[string]string{
	"https://log.example":             "https://log.example/",
	" HTTPS://Log.Example.:443//t/A ": "https://log.example/t/A/",
	"http://log.example:0080/a/../b/": "http://log.example/b/",
	"http://log.example:443":          "http://log.example:443/",
	"http://[::1]:80":                 "http://[::1]/",
	"http://[::1]:8787/a b":           "http://[::1]:8787/a%20b/",
}

func TestCanonical(t *testing.T) {
	for text, want := range spellings {
		if got, err := Canonical(text); err != nil || got.String() != want {
			t.Errorf("Canonical(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}

// Messages tell users to forget the canonical URL, so it must name the same record.
func FuzzCanonical(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Add("http://.")
	f.Add("http://log.example..")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Canonical(text)
		if err != nil {
			return
		}
		if second, err := Canonical(first.String()); err != nil || second.String() != first.String() {
			t.Errorf("%q becomes %v, and then %v (%v)", text, first, second, err)
		}
	})
}

func TestOnlyHTTPSAndLoopbackAreAuthentic(t *testing.T) {
	for text, want := range map[string]bool{
		"https://log.example": true, "http://localhost:8787": true, "http://127.0.0.2": true, "http://[::1]:8787": true,
		"http://log.example": false, "http://localhost.example": false, "http://127.0.0.1.example": false,
		"http://localhost@log.example": false, "http://192.0.2.1": false, "ftp://localhost": false,
	} {
		if u, err := url.Parse(text); err != nil || Authentic(u) != want {
			t.Errorf("%s: want %v (%v)", text, want, err)
		}
	}
}
