// Package tenant keeps the register of an installation's logs, with their tokens
// and limits. It links no database driver, so that package api can use it.
package tenant

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
	"github.com/receiptlog/receiptlog/tlog"
	"github.com/receiptlog/receiptlog/witness/collect"
)

// Default is the name of the log that is served at the root.
const Default = "default"

// A name is a directory's and a URL's, so it has no dot at either end.
var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9_-])?$`)

// CheckName returns an error unless a log may have this name.
func CheckName(name string) error {
	if !namePattern.MatchString(name) || !filepath.IsLocal(name) {
		return fmt.Errorf("a tenant's name is 1 to 64 of A-Z, a-z, 0-9, _, - and ., with no dot at either end, not %.80q", name)
	}
	return nil
}

// Log is an open log, default or tenant.
type Log struct {
	*tlog.Log
	Name string
	// Witnesses is nil if the installation has none.
	Witnesses *collect.Collector
}

// Idle is a log that is not open.
type Idle struct {
	*tlog.Idle
	// Witnessed is its newest checkpoint with the cosignatures that it needs, or empty if it lacks them.
	Witnessed checkpoint.Note
}

// UnlimitedPlan is every new tenant's, since no limit is on by default.
const UnlimitedPlan = "enterprise"

// quotas are agent-custody's plans, in leaves for each UTC month.
var quotas = map[string]uint64{"free": 10_000, "team": 1_000_000, UnlimitedPlan: 0}

// Tenant is one log as the register has it at one moment. It never changes.
type Tenant struct {
	Name, LogID string
	CreatedAt   time.Time
	DisabledAt  *time.Time
	Plan        wire.Plan
	Tokens      []wire.Token
	// HasTree says that the log has signed a head. From then on an empty store is lost data.
	HasTree bool

	bindings []Binding // of revoked tokens too
}

// Quota returns how many leaves the log may gain in a month, or 0 for any number.
func (t *Tenant) Quota() uint64 {
	if t.Plan.Quota != nil {
		return *t.Plan.Quota
	}
	return quotas[t.Plan.Plan]
}

// Accepts reports whether token is one of the tenant's, and not revoked.
func (t *Tenant) Accepts(token string) bool {
	given, matches := sha256.Sum256([]byte(token)), 0
	for i := range t.Tokens {
		if t.Tokens[i].RevokedAt == nil {
			matches |= subtle.ConstantTimeCompare(given[:], t.Tokens[i].TokenHash[:])
		}
	}
	return matches == 1
}

// Describe returns the tenant as the admin API shows it.
func (t *Tenant) Describe() wire.Tenant {
	described := wire.Tenant{ID: t.Name, LogID: t.LogID, Plan: t.Plan.Plan, Rate: t.Plan.Rate, CreatedAt: t.CreatedAt, DisabledAt: t.DisabledAt}
	if quota := t.Quota(); quota > 0 {
		described.Quota = &quota
	}
	for _, token := range t.Tokens {
		if token.RevokedAt == nil {
			described.Tokens++
		}
	}
	return described
}

// after returns the tenant as an entry of the journal leaves it, or false for an unknown action.
func (t Tenant) after(e wire.AuditEntry) (*Tenant, bool) {
	switch hash := e.Detail.TokenHash; {
	case e.Action == actionCreateTree:
		t.HasTree = true
	case e.Action == actionDisable:
		t.DisabledAt = &e.At
	case e.Action == actionEnable:
		t.DisabledAt = nil
	case e.Action == actionPlan:
		t.Plan = e.Detail.Plan
	case e.Action == actionAddToken && hash != nil:
		// Earlier copies never read past their own length.
		t.Tokens = append(t.Tokens, wire.Token{TenantID: t.Name, Label: e.Detail.Label, TokenHash: *hash, CreatedAt: e.At, IssuerKeys: e.Detail.IssuerKeys})
		if len(e.Detail.IssuerKeys) > 0 {
			t.bindings = append(t.bindings, newBinding(*hash, e.Detail.IssuerKeys))
		}
	case e.Action == actionRevokeToken && hash != nil:
		t.Tokens = slices.Clone(t.Tokens)
		for i := range t.Tokens {
			if t.Tokens[i].TokenHash == *hash {
				t.Tokens[i].RevokedAt = &e.At
			}
		}
		if i := slices.IndexFunc(t.bindings, func(b Binding) bool { return b.token == *hash }); i >= 0 {
			t.bindings = slices.Clone(t.bindings)
			t.bindings[i].Revoked = true
		}
	default:
		return nil, false
	}
	return &t, true
}
