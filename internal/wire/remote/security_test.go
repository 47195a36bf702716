package remote_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/receiptlog/receiptlog/internal/base/remedy"
	"github.com/receiptlog/receiptlog/internal/test/errtest"
	"github.com/receiptlog/receiptlog/internal/wire/remote"
)

// tap answers in place of the network, and keeps the URLs that got a token.
type tap struct{ got []string }

func (t *tap) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Authorization") != "" {
		t.got = append(t.got, r.URL.String())
	}
	answer := httptest.NewRecorder()
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(answer, r, to, http.StatusTemporaryRedirect)
	}
	return answer.Result(), nil
}

func TestATokenNeedsHTTPSOrLoopbackOrLeave(t *testing.T) {
	for _, c := range []struct {
		base        string
		allow, sent bool
	}{
		{"https://log.invalid/", false, true},
		{"http://127.0.0.1:8787/", false, true},
		{"http://localhost/", false, true},
		{"http://log.invalid/", false, false},
		{"http://localhost.invalid/", false, false},
		{"http://log.invalid/", true, true},
	} {
		network := new(tap)
		server := remote.Server{Base: errtest.Must(url.Parse(c.base)), Token: "s3cret", AllowHTTP: c.allow, Transport: network, Redirects: remote.WithToken}
		if _, err := server.Fetch(t.Context(), remote.Request{Route: "head"}); err != nil {
			t.Errorf("%+v: a request without the token: %v", c, err)
		}
		// Not even leave lets a redirect take it to plain HTTP.
		_, err := server.Fetch(t.Context(), remote.Request{Route: "?to=http://log.invalid:443/", WithToken: true})
		if errors.Is(err, remedy.AllowHTTP) == c.sent || remote.WorthRetrying(err) || (len(network.got) > 0) != c.sent || len(network.got) > 1 {
			t.Errorf("%+v: the token went to %q: %v", c, network.got, err)
		}
	}
}
