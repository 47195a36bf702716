package api_test

import (
	"strings"
	"testing"

	"github.com/receiptlog/receiptlog/internal/test/logtest"
)

// The tests in internal/page use the page in a browser.
func TestThePageIsServedUnderAStrictPolicy(t *testing.T) {
	s := start(t, logtest.Options{})
	for _, path := range []string{"/", "/t/default", "/t/default/"} {
		page := s.get(path)
		policy := page.header.Get("Content-Security-Policy")
		if page.status != 200 || page.header.Get("Content-Type") != "text/html; charset=utf-8" || strings.Contains(policy, "unsafe") {
			t.Errorf("%s: %d %v", path, page.status, page.header)
		}
		for _, directive := range []string{"default-src 'none';", "script-src 'sha256-", "style-src 'sha256-", "form-action 'none';", "frame-ancestors 'none'"} {
			if !strings.Contains(policy, directive) {
				t.Errorf("%s: %q lacks %q", path, policy, directive)
			}
		}
	}
	s.get("/t/nobody/").wantError(404, "unknown log")
}
