package tenant

import (
	"crypto/sha256"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
)

// Binding confines a token to some trails, and keeps every token that has no binding out of them for good.
type Binding struct {
	// TrailIDs has at least one. The first is for entries that name no trail.
	TrailIDs []checkpoint.Hash
	Revoked  bool
	token    checkpoint.Hash
}

func newBinding(token checkpoint.Hash, keys []checkpoint.PublicKey) Binding {
	b := Binding{token: token}
	for _, key := range keys {
		b.TrailIDs = append(b.TrailIDs, key.TrailID())
	}
	return b
}

// Has reports whether trail is one of the binding's.
func (b Binding) Has(trail checkpoint.Trail) bool {
	return slices.ContainsFunc(b.TrailIDs, func(id checkpoint.Hash) bool { return checkpoint.TrailOf(id) == trail })
}

// BindingOf returns what a token is bound to, or nil.
func (t *Tenant) BindingOf(token string) *Binding {
	if len(t.bindings) == 0 {
		return nil
	}
	hash := sha256.Sum256([]byte(token))
	for i := range t.bindings {
		if t.bindings[i].token == hash {
			return &t.bindings[i]
		}
	}
	return nil
}

// IsBound reports whether trail has ever had a bound token.
func (t *Tenant) IsBound(trail checkpoint.Trail) bool {
	return slices.ContainsFunc(t.bindings, func(b Binding) bool { return b.Has(trail) })
}
