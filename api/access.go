package api

import (
	"context"
	"net/http"

	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/internal/wire"
)

// audience is who may use a route.
type audience int

const (
	// anyone includes web pages of any origin.
	anyone audience = iota
	appenders
	// owners hold the log's token, if it has one.
	owners
	admins
	// operators hold the admin token. If there is none, they are those who may append
	// to the default log, though never everyone.
	operators
)

// alone is the default log of a server that has no register.
var alone = &tenant.Tenant{Name: tenant.Default, Plan: wire.Plan{Plan: tenant.UnlimitedPlan}}

func (s *server) findTenant(ctx context.Context, name string) (*tenant.Tenant, error) {
	switch {
	case s.tenants != nil:
		return s.register.Find(ctx, name)
	case name == tenant.Default:
		return alone, nil
	}
	return nil, tenant.ErrUnknown
}

// admit decides on a request before its body is read.
func (s *server) admit(w http.ResponseWriter, r *http.Request, who audience, name string) error {
	if who == anyone {
		w.Header().Set("Access-Control-Allow-Origin", "*")
	} else if s.tenants != nil && who != admins {
		if err := s.register.Freshen(r.Context()); err != nil {
			return err
		}
	}
	t, err := s.findTenant(r.Context(), name)
	switch {
	case err != nil || who == anyone:
		return err
	case who == admins, who == operators && s.adminToken.isSet():
		return s.admitAdmin(w, r)
	case who == operators && s.tenants != nil && s.register.Len() > 0:
		return refuse(http.StatusForbidden, "this server has tenants, so this route needs the admin token: start logd with --admin-token-env NAME")
	case s.needsToken(t):
		err = s.checkToken(w, r, t)
	case who == operators, who == appenders && !s.open:
		err = checkLocal(r, who)
	}
	if err != nil || who != appenders {
		return err
	}
	if t.DisabledAt != nil {
		return refuse(http.StatusForbidden, "this log is disabled, so it takes no appends; its proofs stay readable")
	}
	return s.rates.take(t)
}

// A browser sends a Basic password again by itself, whichever page asks it to.
var sameOrigin = http.NewCrossOriginProtection()

func (s *server) admitAdmin(w http.ResponseWriter, r *http.Request) error {
	if s.tenants == nil || !s.adminToken.isSet() {
		return refuse(http.StatusNotFound, "administration is off: start logd with --admin-token-env NAME")
	}
	if sameOrigin.Check(r) != nil {
		return refuse(http.StatusForbidden, "a web page of another origin cannot administer this log")
	}
	if err := s.checkAdmin(w, r); err != nil {
		return err
	}
	return s.register.Sync(r.Context())
}

func allowCrossOriginPost(_ *logServer, w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Access-Control-Allow-Methods", http.MethodPost)
	w.Header().Set("Access-Control-Allow-Headers", "Content-Type")
	w.Header().Set("Access-Control-Max-Age", "86400")
	w.WriteHeader(http.StatusNoContent)
	return nil
}
