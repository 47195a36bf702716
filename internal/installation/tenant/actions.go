package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/wire"
)

const (
	actionAdd         = "tenant.add"
	actionDisable     = "tenant.disable"
	actionEnable      = "tenant.enable"
	actionPlan        = "tenant.plan"
	actionAddToken    = "token.add"
	actionRevokeToken = "token.revoke"
	// actionCreateTree is logd's own, and so is left out of the audit log.
	actionCreateTree = "tree.create"

	maxLabelBytes = 200
	// maxLiveTokens bounds the comparisons for each request.
	maxLiveTokens = 1000
	maxRate       = 1e9
	// MaxIssuerKeys is how many trails one token may be bound to.
	MaxIssuerKeys = 100
)

var (
	// ErrUnknown reports a name that is no tenant's.
	ErrUnknown = errors.New("unknown log")
	// ErrInvalid reports a request that no register would take.
	ErrInvalid = errors.New("invalid request")
	// ErrTaken reports a name or a log id that is in use.
	ErrTaken = errors.New("already in use")
	// ErrUnopened reports a tenant's log that cannot be opened. The cause has been logged.
	ErrUnopened = errors.New("log unavailable")

	hashPrefixPattern = regexp.MustCompile(`^[0-9a-f]{8,64}$`)
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

// Add registers a tenant, whose log id defaults to its name. Adding it again
// changes nothing. Its tree is made at its first use, unless its store has one.
func (r *Register) Add(ctx context.Context, actor, name, logID string) (*Tenant, error) {
	if err := cmp.Or(CheckName(name), checkpoint.CheckLogID(cmp.Or(logID, name))); err != nil {
		return nil, invalid("%v", err)
	}
	err := r.record(ctx, actor, func(c *contents) ([]wire.AuditEntry, error) {
		if t := c.tenants[name]; t != nil {
			if logID != "" && logID != t.LogID {
				return nil, fmt.Errorf("%w: tenant %s has the log id %q, which can never change: add another tenant", ErrTaken, name, t.LogID)
			}
			return nil, nil
		}
		if other, taken := c.byFoldedName[strings.ToLower(name)]; taken {
			return nil, fmt.Errorf("%w: the name differs from tenant %s only in letter case", ErrTaken, other)
		}
		id := cmp.Or(logID, name)
		if other, taken := c.byLogID[id]; taken {
			return nil, fmt.Errorf("%w: %q is the log id of %s, and two trees under one id would be a fork: give another logId", ErrTaken, id, other)
		}
		return []wire.AuditEntry{{Action: actionAdd, TenantID: name, Detail: wire.AuditDetail{LogID: id}}}, nil
	})
	return r.Get(name), err
}

// change journals what decide returns for an existing tenant.
func (r *Register) change(ctx context.Context, actor, name string, decide func(*Tenant) ([]wire.AuditEntry, error)) (*Tenant, error) {
	err := r.record(ctx, actor, func(c *contents) ([]wire.AuditEntry, error) {
		t := c.tenants[name]
		if t == nil {
			return nil, ErrUnknown
		}
		entries, err := decide(t)
		for i := range entries {
			entries[i].TenantID = name
		}
		return entries, err
	})
	return r.Get(name), err
}

// ValidRate reports whether a log can be limited to so many appends a second. 0 means no limit.
func ValidRate(rate float64) bool { return rate >= 0 && rate <= maxRate }

// SetPlan replaces a tenant's limits. A plan with no name keeps the name that it has.
func (r *Register) SetPlan(ctx context.Context, actor, name string, plan wire.Plan) (*Tenant, error) {
	plan.Plan = strings.ToLower(plan.Plan)
	if _, known := quotas[plan.Plan]; !known && (plan.Plan != "" || plan == wire.Plan{}) {
		return nil, invalid("plan must be free, team or enterprise")
	}
	if plan.Rate != nil && !ValidRate(*plan.Rate) {
		return nil, invalid("rate must be a number of appends a second, or 0 for no limit")
	}
	return r.change(ctx, actor, name, func(t *Tenant) ([]wire.AuditEntry, error) {
		plan.Plan = cmp.Or(plan.Plan, t.Plan.Plan)
		return []wire.AuditEntry{{Action: actionPlan, Detail: wire.AuditDetail{Plan: plan}}}, nil
	})
}

// SetDisabled ends or resumes a tenant's appends.
func (r *Register) SetDisabled(ctx context.Context, actor, name string, disabled bool) error {
	_, err := r.change(ctx, actor, name, func(t *Tenant) ([]wire.AuditEntry, error) {
		switch {
		case disabled == (t.DisabledAt != nil):
			return nil, nil
		case disabled:
			return []wire.AuditEntry{{Action: actionDisable}}, nil
		}
		return []wire.AuditEntry{{Action: actionEnable}}, nil
	})
	return err
}

// Mint makes a token, and stores only its hash. If there are issuerKeys, it gets a [Binding] to their trails.
func (r *Register) Mint(ctx context.Context, actor, name, label string, issuerKeys ...checkpoint.PublicKey) (token string, hash checkpoint.Hash, err error) {
	if len(issuerKeys) > MaxIssuerKeys {
		return "", hash, invalid("a token is bound to at most %d issuer keys: mint one for each issuer", MaxIssuerKeys)
	}
	if slices.Contains(issuerKeys, checkpoint.PublicKey{}) {
		return "", hash, invalid("each of issuerKeys must be a public key in PEM")
	}
	if len(label) > maxLabelBytes {
		return "", hash, invalid("a label has at most %d bytes", maxLabelBytes)
	}
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // never fails
	token = hex.EncodeToString(secret[:])
	hash = sha256.Sum256([]byte(token))
	_, err = r.change(ctx, actor, name, func(t *Tenant) ([]wire.AuditEntry, error) {
		if t.Describe().Tokens >= maxLiveTokens {
			return nil, invalid("a tenant has at most %d tokens: revoke one first", maxLiveTokens)
		}
		return []wire.AuditEntry{{Action: actionAddToken, Detail: wire.AuditDetail{Label: label, TokenHash: &hash, IssuerKeys: issuerKeys}}}, nil
	})
	if err == nil && len(issuerKeys) > 0 && r.store.Shared() {
		time.Sleep(bindingLease * 5 / 4) // clocks do not run at quite the same rate
	}
	return token, hash, err
}

// Revoke ends the tokens whose hashes begin with prefix, and counts them.
func (r *Register) Revoke(ctx context.Context, actor, name, prefix string) (revoked int, err error) {
	if prefix = strings.ToLower(prefix); !hashPrefixPattern.MatchString(prefix) {
		return 0, invalid("name a token by at least the first 8 hex digits of its hash")
	}
	_, err = r.change(ctx, actor, name, func(t *Tenant) (entries []wire.AuditEntry, _ error) {
		for _, token := range t.Tokens {
			if token.RevokedAt == nil && strings.HasPrefix(token.TokenHash.String(), prefix) {
				entries = append(entries, wire.AuditEntry{Action: actionRevokeToken, Detail: wire.AuditDetail{Label: token.Label, TokenHash: &token.TokenHash}})
			}
		}
		revoked = len(entries)
		return entries, nil
	})
	return revoked, err
}

// RecordTree sets [Tenant.HasTree].
func (r *Register) RecordTree(ctx context.Context, name string) error {
	_, err := r.change(ctx, "logd", name, func(t *Tenant) ([]wire.AuditEntry, error) {
		if t.HasTree {
			return nil, nil
		}
		return []wire.AuditEntry{{Action: actionCreateTree}}, nil
	})
	return err
}

// Adopt is [Register.Add] for a tenant whose tree began elsewhere. No other is then made for it.
func (r *Register) Adopt(ctx context.Context, actor, name, logID string) error {
	if _, err := r.Add(ctx, actor, name, logID); err != nil {
		return err
	}
	return r.RecordTree(ctx, name)
}
