package api_test

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

func TestABrowserGetsAPageForAnUnknownTenant(t *testing.T) {
	const browser = "text/html,application/xhtml+xml,*/*;q=0.8"
	s := start(t, logtest.Options{})
	for _, path := range []string{"/t/nobody", "/t/nobody/", "/t/%3Cscript%3Enobody"} {
		a := s.call("GET "+path, "", "Accept", browser)
		_, style, _ := strings.Cut(a.body, "<style>")
		style, _, _ = strings.Cut(style, "</style>")
		hash := sha256.Sum256([]byte(style))
		if a.status != 404 || a.header.Get("Content-Type") != "text/html; charset=utf-8" ||
			!strings.HasPrefix(a.header.Get("Content-Security-Policy"), "default-src 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(hash[:])+"';") ||
			!strings.Contains(a.body, "no log at this address") || strings.Contains(a.body, "nobody") || strings.Contains(a.body, "<script") {
			t.Errorf("%s: %d %v %s", path, a.status, a.header, a.body)
		}
	}
	for _, accept := range []string{"", "*/*", "application/json", "application/json, text/html;q=0"} {
		s.call("GET /t/nobody/", "", "Accept", accept).wantError(404, "unknown log")
	}
	for _, request := range []string{"GET /t/nobody/head", "GET /t/nobody/other", "POST /t/nobody/", "GET /other"} {
		s.call(request, "", "Accept", browser).wantError(404, "")
	}
}
