package wire

import (
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Tenant is an entry of GET /admin/tenants.
type Tenant struct {
	ID    string `json:"id"`
	LogID string `json:"logId"`
	Plan  string `json:"plan"`
	// Quota is the leaves allowed in a UTC month, or null for any number.
	Quota *uint64 `json:"quota"`
	// Rate is the tenant's own limit of appends a second, or null for the server's.
	Rate       *float64   `json:"rate"`
	CreatedAt  time.Time  `json:"createdAt"`
	DisabledAt *time.Time `json:"disabledAt"`
	// Tokens counts those that are not revoked.
	Tokens int `json:"tokens"`
}

// NewTenant is the body of POST /admin/tenants.
type NewTenant struct {
	ID    string `json:"id"`
	LogID string `json:"logId,omitempty"`
}

// Plan is the body of POST /admin/tenants/<id>/plan. Quota and Rate override the
// plan's and the server's; 0 means no limit.
type Plan struct {
	Plan  string   `json:"plan,omitempty"`
	Quota *uint64  `json:"quota,omitempty"`
	Rate  *float64 `json:"rate,omitempty"`
}

// Token is an entry of GET /admin/tenants/<id>/tokens.
type Token struct {
	TenantID  string          `json:"tenantId"`
	Label     string          `json:"label"`
	TokenHash checkpoint.Hash `json:"tokenHash"`
	CreatedAt time.Time       `json:"createdAt"`
	RevokedAt *time.Time      `json:"revokedAt"`
	// IssuerKeys are those to whose trails the token is bound.
	IssuerKeys []checkpoint.PublicKey `json:"issuerKeys,omitempty"`
}

// NewToken is the body of POST /admin/tenants/<id>/tokens.
type NewToken struct {
	Label      string                 `json:"label"`
	IssuerKeys []checkpoint.PublicKey `json:"issuerKeys,omitempty"`
}

// MintedToken answers it. The token is never shown again.
type MintedToken struct {
	Token      string                 `json:"token"`
	TokenHash  checkpoint.Hash        `json:"tokenHash"`
	Welcome    string                 `json:"welcome"`
	IssuerKeys []checkpoint.PublicKey `json:"issuerKeys,omitempty"`
}

// Revoked answers POST /admin/tenants/<id>/tokens/<prefix>/revoke.
type Revoked struct {
	Revoked int `json:"revoked"`
}

// Usage answers GET usage.
type Usage struct {
	Month       string  `json:"month"`
	Appends     uint64  `json:"appends"`
	TotalLeaves uint64  `json:"totalLeaves"`
	LiveTokens  int     `json:"liveTokens"`
	Plan        string  `json:"plan"`
	Quota       *uint64 `json:"quota"`
}

// TenantUsage is an entry of GET /admin/usage.
type TenantUsage struct {
	ID    string `json:"id"`
	LogID string `json:"logId"`
	Usage
	// Error says that the tenant's store could not be read, so its counts are unknown.
	Error string `json:"error,omitempty"`
}

// UsageReport answers GET /admin/usage.
type UsageReport struct {
	Month   string        `json:"month"`
	Tenants []TenantUsage `json:"tenants"`
}

// AuditEntry is one administrative action.
type AuditEntry struct {
	ID       uint64      `json:"id"`
	At       time.Time   `json:"at"`
	Actor    string      `json:"actor"`
	Action   string      `json:"action"`
	TenantID string      `json:"tenantId"`
	Detail   AuditDetail `json:"detail"`
}

// AuditDetail has the members that its action sets.
type AuditDetail struct {
	LogID string `json:"logId,omitempty"`
	Plan
	Label      string                 `json:"label,omitempty"`
	TokenHash  *checkpoint.Hash       `json:"tokenHash,omitempty"`
	IssuerKeys []checkpoint.PublicKey `json:"issuerKeys,omitempty"`
}

// Audit answers GET audit and GET /admin/audit, newest first.
type Audit struct {
	Entries []AuditEntry `json:"entries"`
}
