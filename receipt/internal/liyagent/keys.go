package liyagent

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/receiptlog/receiptlog/checkpoint"
	"github.com/receiptlog/receiptlog/internal/base/disk"
	"github.com/receiptlog/receiptlog/receipt/internal/format"
	"github.com/receiptlog/receiptlog/receipt/internal/jsjson"
	"github.com/receiptlog/receiptlog/receipt/internal/unpublished"
)

const maxKeyFileBytes = 1 << 20

// ParseFingerprint reads 64 hex characters in any letter case, with or without colons and "sha256:".
func ParseFingerprint(text string) (checkpoint.Hash, error) {
	text = strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), format.DigestPrefix)
	fingerprint, err := checkpoint.ParseHash(strings.ReplaceAll(text, ":", ""))
	if err != nil {
		return checkpoint.Hash{}, errors.New("a fingerprint must be 64 hex characters, with or without colons: the SHA-256 of the key's 32 bytes")
	}
	return fingerprint, nil
}

// ReadKeys reads a saved /.well-known/liyagent-audit-key.json.
func ReadKeys(path string) ([]format.ListedKey, error) {
	text, err := disk.ReadText(path, maxKeyFileBytes)
	if err != nil {
		return nil, err
	}
	keys, err := parseKeys(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a Liyagent key file (%w): save /.well-known/liyagent-audit-key.json from the instance", path, err)
	}
	return keys, nil
}

// parseKeys takes an object with "keys", a bare list, or one key.
func parseKeys(text string) ([]format.ListedKey, error) {
	root, repeats, err := jsjson.ParseWithRepeats(text)
	if err != nil {
		return nil, err
	}
	if repeats {
		return nil, errors.New("an object has two members of one name")
	}
	if root.Get("keys").Exists() {
		root = root.Get("keys")
	}
	entries := []jsjson.Value{root}
	if root.IsArray() {
		entries = slices.Collect(root.Elements())
	}
	if len(entries) == 0 {
		return nil, errors.New("it lists no key")
	}
	keys := make([]format.ListedKey, len(entries))
	for i, entry := range entries {
		if keys[i], err = parseKey(entry); err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
	}
	return keys, nil
}

func parseKey(entry jsjson.Value) (format.ListedKey, error) {
	fingerprint, err := ParseFingerprint(entry.Get("fingerprint").Text())
	if err != nil {
		return format.ListedKey{}, err
	}
	from, fromErr := validityLimit(entry, "valid_from")
	until, untilErr := validityLimit(entry, "valid_until")
	revoked := strings.EqualFold(strings.TrimSpace(entry.Get("status").Text()), "revoked") || isSet(entry.Get("revoked_at"))
	return format.ListedKey{Fingerprint: fingerprint, Revoked: revoked, ValidFrom: from, ValidUntil: until}, cmp.Or(fromErr, untilErr)
}

func isSet(v jsjson.Value) bool { return v.IsSet() && !v.Equal(jsjson.String("")) }

// validityLimit refuses a time that it cannot read, which would otherwise mean no bound.
func validityLimit(entry jsjson.Value, name string) (time.Time, error) {
	t := unpublished.Time(entry.Get(name))
	if t.IsZero() && isSet(entry.Get(name)) {
		return t, fmt.Errorf("%q is not a time such as 2026-01-02T03:04:05Z", name)
	}
	return t, nil
}
