package receipt

import (
	"maps"
	"slices"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/printable"
)

// WithIssuers returns options that also trust the issuers of a trust file, under their
// names. The keys of one name are one issuer's. policy may be nil.
func WithIssuers(options Options, policy *checkpoint.Policy) Options {
	if policy == nil || len(policy.Issuers) == 0 {
		return options
	}
	names := map[checkpoint.PublicKey]string{}
	maps.Copy(names, options.IssuerNames)
	options.IssuerKeys, options.IssuerLineages = slices.Clone(options.IssuerKeys), slices.Clone(options.IssuerLineages)
	for _, issuer := range policy.Issuers {
		for _, key := range issuer.Keys {
			if names[key] = issuer.Name; !slices.Contains(options.IssuerKeys, key) {
				options.IssuerKeys = append(options.IssuerKeys, key)
			}
		}
		if !slices.ContainsFunc(options.IssuerLineages, func(keys []checkpoint.PublicKey) bool { return slices.Equal(keys, issuer.Keys) }) {
			options.IssuerLineages = append(options.IssuerLineages, issuer.Keys)
		}
	}
	options.IssuerNames = names
	return options
}

// SignerName returns the verifier's name for a key, or else the start of its id. It is safe to print.
func SignerName(options Options, key checkpoint.PublicKey) string {
	if name := options.IssuerNames[key]; name != "" {
		return printable.Line(name)
	}
	return "key " + printable.Short(key.ID())
}
