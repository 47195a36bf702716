package api

import (
	"net/http"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
	"github.com/receiptlog/receiptlog/internal/installation/tenant"
	"github.com/receiptlog/receiptlog/tlog"
)

// bindTrails holds an authorized request's entries to what its token is bound to, and
// gives the token's first trail to those that name none.
func (s *logServer) bindTrails(w http.ResponseWriter, r *http.Request, entries []tlog.Entry) error {
	if s.tenants == nil {
		return nil
	}
	t, err := s.findTenant(r.Context(), s.name)
	if err != nil {
		return err
	}
	token := bearer(r)
	binding := t.BindingOf(token)
	// Another node may just have bound a trail or, if no token had to be checked, minted this one.
	if binding == nil && s.log.Shared() && (token != "" && !s.needsToken(t) || slices.ContainsFunc(entries, namesTrail)) {
		if err := s.register.SyncBindings(r.Context()); err != nil {
			return err
		}
		if t, err = s.findTenant(r.Context(), s.name); err != nil {
			return err
		}
		binding = t.BindingOf(token)
	}
	if binding != nil && binding.Revoked {
		return unauthorized(w)
	}
	var allowed *checkpoint.Hash
	for i := range entries {
		switch trail := entries[i].Trail; {
		case trail == nil && binding != nil:
			entries[i].Trail = &binding.TrailIDs[0]
		case trail != nil && (allowed == nil || *trail != *allowed):
			if err := checkTrail(t, binding, *trail); err != nil {
				return err
			}
			allowed = trail
		}
	}
	return nil
}

func namesTrail(e tlog.Entry) bool { return e.Trail != nil }

func checkTrail(t *tenant.Tenant, binding *tenant.Binding, id checkpoint.Hash) error {
	var why string
	trail := checkpoint.TrailOf(id)
	switch {
	case binding != nil && !binding.Has(trail):
		why = "this token is bound to other issuer keys than that of trail %s"
	case binding == nil && t.IsBound(trail):
		why = "trail %s takes entries only with a token that is bound to its issuer key"
	default:
		return nil
	}
	forbidden := refuse(http.StatusForbidden, why+", so nothing was appended: use such a key's token, "+
		"which the log's operator makes with `logctl admin mint %s --issuer-key FILE`", printable.Short(trail.String()), t.Name)
	forbidden.body.Trail = &id
	return forbidden
}
