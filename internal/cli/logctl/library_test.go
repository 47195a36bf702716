package logctl

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/receiptlog/receiptlog/internal/test/jstest"
	"github.com/receiptlog/receiptlog/verify"
)

// libraryLacks has all that may make the JavaScript library's verdict differ from logctl's, by what its result then says.
var libraryLacks = map[string]verify.Verdict{
	"Only logctl checks":                verify.PartlyChecked,
	"which only logctl opens":           noVerdict,
	"There is no option":                noVerdict,
	"lists several logs":                noVerdict,
	"only logctl checks how far a copy": verify.PartlyChecked,
}

// askLibrary requires the library to give logctl's verdict. Where it lacks something, it must say so, and be no more favourable.
func askLibrary(t *testing.T, now time.Time, args []string, logctls verify.Verdict) {
	t.Helper()
	verdict, shown := jstest.Verify(t, now, args...)
	got := cmp.Or(verify.Verdict(verdict), noVerdict)
	favour := []verify.Verdict{noVerdict, verify.NotVerified, verify.PartlyChecked, verify.Logged, verify.Verified}
	for phrase, instead := range libraryLacks {
		if got == instead && strings.Contains(shown, phrase) && slices.Index(favour, got) < slices.Index(favour, logctls) {
			return
		}
	}
	if got != logctls {
		t.Errorf("the library, %q: got %q, want %q:\n%s", args, got, logctls, shown)
	}
}
