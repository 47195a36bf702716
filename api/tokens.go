package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/receiptlog/receiptlog/internal/installation/tenant"
)

// secret is a token's hash, or zero if there is no token.
type secret [sha256.Size]byte

func newSecret(token string) secret {
	if token == "" {
		return secret{}
	}
	return sha256.Sum256([]byte(token))
}

func (s secret) isSet() bool { return s != secret{} }

func (s secret) accepts(token string) bool {
	given := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(given[:], s[:]) == 1
}

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// needsToken stays true once a token was minted, so that revoking the last opens no log.
func (s *server) needsToken(t *tenant.Tenant) bool {
	return t.Name != tenant.Default || s.token.isSet() || (len(t.Tokens) > 0 && !s.open)
}

func (s *server) checkToken(w http.ResponseWriter, r *http.Request, t *tenant.Tenant) error {
	token := bearer(r)
	if t.Name == tenant.Default && s.token.accepts(token) || t.Accepts(token) {
		return nil
	}
	// Another node may just have minted it.
	if s.tenants != nil && token != "" {
		if err := s.register.Sync(r.Context()); err != nil {
			return err
		}
		if t = s.register.Get(t.Name); t != nil && t.Accepts(token) {
			return nil
		}
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	return refuse(http.StatusUnauthorized, "unauthorized")
}

func (s *server) checkAdmin(w http.ResponseWriter, r *http.Request) error {
	token := bearer(r)
	if _, password, basic := r.BasicAuth(); basic {
		token = password
	}
	right := s.adminToken.accepts(token)
	if token != "" && !s.guesses.allow(r, right) {
		return tooMany(guessInterval, "too many wrong admin tokens came from this address: wait a minute")
	}
	if !right {
		w.Header().Set("WWW-Authenticate", `Basic realm="receiptlog"`)
		return refuse(http.StatusUnauthorized, "unauthorized")
	}
	return nil
}
