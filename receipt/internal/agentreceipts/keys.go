package agentreceipts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
)

// key is a public key. A keyring has one for each, so pointers can be compared.
type key struct {
	public      checkpoint.PublicKey
	fingerprint checkpoint.Hash
	// isIssuer marks an issuer key. Any other is trusted only through a rotation.
	isIssuer, isGiven bool
	// index is its place among a keyring's known keys.
	index int32
}

func newKey(public checkpoint.PublicKey) *key {
	return &key{public: public, fingerprint: public.Fingerprint()}
}

// keyring holds the keys that were given, and those that rotations have named.
type keyring struct {
	issuer, earlier []checkpoint.PublicKey
	// given has the issuer keys and the earlier ones. It is empty without an issuer key.
	given []*key
	// known has those and then each successor, trusted or not. It only grows.
	known []*key
	all   map[checkpoint.PublicKey]*key
	// related joins the keys that a rotation connects.
	related keySets
}

func newKeyring(options format.Options) *keyring {
	ring := &keyring{all: map[checkpoint.PublicKey]*key{}, related: keySets{}}
	ring.add(options)
	return ring
}

func (ring *keyring) add(options format.Options) {
	ring.issuer, ring.earlier = append(ring.issuer, options.IssuerKeys...), append(ring.earlier, options.EarlierIssuerKeys...)
	if !ring.hasIssuer() {
		return
	}
	for i, public := range slices.Concat(options.IssuerKeys, options.EarlierIssuerKeys) {
		k := ring.intern(newKey(public))
		if k.isIssuer = k.isIssuer || i < len(options.IssuerKeys); !k.isGiven {
			k.isGiven, ring.given = true, append(ring.given, k)
		}
	}
}

// hasIssuer reports that there are keys to check signatures with.
func (ring *keyring) hasIssuer() bool { return len(ring.issuer) > 0 }

func (ring *keyring) intern(k *key) *key {
	if ring.all[k.public] == nil {
		k.index = int32(len(ring.known))
		ring.all[k.public], ring.known = k, append(ring.known, k)
	}
	return ring.all[k.public]
}

func (ring *keyring) matches(options format.Options) bool {
	return sameKeys(ring.issuer, options.IssuerKeys) && sameKeys(ring.earlier, options.EarlierIssuerKeys)
}

func sameKeys(a, b []checkpoint.PublicKey) bool {
	within := func(these, those []checkpoint.PublicKey) bool {
		return !slices.ContainsFunc(these, func(k checkpoint.PublicKey) bool { return !slices.Contains(those, k) })
	}
	return slices.Equal(a, b) || within(a, b) && within(b, a)
}

// ReadEarlierKeys reads the public keys in <keyFile>.rotated-*.
func ReadEarlierKeys(keyFile string) []checkpoint.PublicKey {
	dir, name := filepath.Split(keyFile)
	entries, _ := os.ReadDir(dir + ".") // a chain that needs a missing key says so
	var keys []checkpoint.PublicKey
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), name+".rotated-") {
			continue
		}
		if info, err := os.Stat(dir + entry.Name()); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if public, err := disk.ReadPublicKey(dir + entry.Name()); err == nil {
			keys = append(keys, public)
		}
	}
	return keys
}
